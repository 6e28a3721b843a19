"""All that is saved beside a model's weights."""

from typing import Any, Self

from pydantic import BaseModel, field_validator

from fingerprint_dag.behaviour.labels import LabelRule
from fingerprint_dag.extensions import Extension, Requirement, required
from fingerprint_dag.models.dataset import Dataset
from fingerprint_dag.models.names import NETWORKS, own_model
from fingerprint_dag.models.networks.recipe import Recipe
from fingerprint_dag.settings import RENAMED, Settings

CARD_FILE = "classifier.json"
# A released feature's old name, and its new one.
RENAMED_FEATURES: dict[str, str] = {}
# Format 1 did not record its features. They were these, whatever becomes of today's.
FORMAT_1_FEATURES = [
    *("accel_mean", "accel_var", "accel_std", "accel_max", "accel_min", "accel_skew", "hard_accel_pct"),
    *("hard_brake_pct", "speed_mean", "speed_var", "speed_std", "speed_cv", "lane_change_count", "lane_change_rate"),
    *("lateral_std", "space_headway_mean", "space_headway_var", "space_headway_std", "space_headway_min"),
    *("time_headway_mean", "time_headway_var", "time_headway_std", "time_headway_min", "critical_headway_pct"),
    *("vehicle_length", "vehicle_width", "time_of_day"),
]


class Card(BaseModel, frozen=True, validate_default=True):
    """A field's default is what format 1, which lacked it, meant."""

    model: str
    rule: LabelRule
    windows_per_segment: int
    sub_window_frames: int
    fill_missing_headway: bool
    features: list[str] = FORMAT_1_FEATURES  # in the order of the inputs
    needs: list[Requirement] = []  # the user's own features and model
    recipe: Recipe | None = None  # of a network
    rotations: int = 1  # a baseline's answer is the mean over this many rotations of the sub-windows
    device: str | None = None  # where it was trained
    device_note: str | None = None  # why not on the GPU, if there seems to be one

    @classmethod
    def of(cls, model: str, dataset: Dataset, rule: LabelRule, settings: Settings, **details: Any) -> Self:
        return cls(
            model=model,
            rule=rule,
            windows_per_segment=settings.windows_per_segment,
            sub_window_frames=settings.sub_window_frames,
            fill_missing_headway=settings.fill_missing_headway,
            features=dataset.feature_names,
            needs=[*dataset.own_features, *filter(None, [own_model(model)])],
            **details,
        )

    @property
    def is_network(self) -> bool:
        return self.model in NETWORKS or any(need.kind == "encoder" for need in self.needs)

    def extensions(self) -> list[Extension]:
        """What the model needs of the user's code. It is an error if that has not been loaded."""
        return [required(need) for need in self.needs]

    @field_validator("features")
    @classmethod
    def _current_feature_names(cls, names: list[str]) -> list[str]:
        return [RENAMED_FEATURES.get(name, name) for name in names]

    @field_validator("recipe", mode="before")
    @classmethod
    def _current_setting_names(cls, recipe: Any) -> Any:
        """A recipe's fields are named as settings are. Unknown ones are dropped, and missing ones have defaults."""
        return (
            {RENAMED.get(name, name): value for name, value in recipe.items()} if isinstance(recipe, dict) else recipe
        )
