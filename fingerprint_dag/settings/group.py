"""What all groups of settings share."""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field


def _odd(frames: int) -> int:
    if frames % 2 == 0:
        raise ValueError("must be odd, so that smoothing shifts nothing in time")
    return frames


OddFrames = Annotated[int, Field(ge=3, le=101), AfterValidator(_odd)]


class Group(BaseModel):
    """Settings that one asset depends on. An asset is made again when its group, or one upstream, changes."""

    # Defaults are validated so that 80 and 80.0 give one digest.
    model_config = ConfigDict(
        frozen=True, extra="forbid", use_attribute_docstrings=True, allow_inf_nan=False, validate_default=True
    )

    @classmethod
    def values_in(cls, settings: BaseModel) -> dict[str, Any]:
        return settings.model_dump(include=set(cls.model_fields))
