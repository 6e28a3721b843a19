from typing import Any

from pydantic import BaseModel, ConfigDict


class Group(BaseModel):
    """Settings that one stage depends on. A stage is redone when its group, or one upstream, changes."""

    # Defaults are validated so that 80 and 80.0 give one digest.
    model_config = ConfigDict(
        frozen=True, extra="forbid", use_attribute_docstrings=True, allow_inf_nan=False, validate_default=True
    )

    @classmethod
    def values_in(cls, settings: BaseModel) -> dict[str, Any]:
        return settings.model_dump(include=set(cls.model_fields))
