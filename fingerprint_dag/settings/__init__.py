"""Every setting, defined once. `settings.toml`, `--set` and Dagster's launchpad all fill this model."""

from collections.abc import Mapping
from pathlib import PurePath
from typing import Any, Self

from fingerprint_dag.settings.behaviour import FeatureSettings, LabelSettings, SegmentSettings
from fingerprint_dag.settings.cleaning import CleaningSettings
from fingerprint_dag.settings.observation import ObservationSettings, ScorecardSettings
from fingerprint_dag.settings.operation import ModelSettings, OperationSettings
from fingerprint_dag.settings.profiles import FingerprintSettings, ProfileSettings, RatingSettings
from fingerprint_dag.settings.reading import SourceSettings
from fingerprint_dag.settings.training import BaselineSettings, FoldSettings, NetworkSettings


class Settings(
    OperationSettings,
    RatingSettings,
    FingerprintSettings,
    ScorecardSettings,
    ProfileSettings,
    ObservationSettings,
    BaselineSettings,
    NetworkSettings,
    FoldSettings,
    ModelSettings,
    LabelSettings,
    FeatureSettings,
    SegmentSettings,
    CleaningSettings,
    SourceSettings,
):
    """All groups as one flat model."""

    @classmethod
    def from_stored(cls, values: Mapping[str, Any]) -> Self:
        """The settings of a manifest or a saved model, which another release may have written."""
        known = {name: value for name, value in values.items() if name in cls.model_fields}
        if "models" not in values and values.get("max_speed_mps") == 42.672:
            del known["max_speed_mps"]  # format 1 stored NGSIM's bound, which was its default for every format
        return cls(**known)


def result_values(settings: Settings) -> dict[str, Any]:
    """The settings that results depend on. They hold no address, folder or password, so they can be published."""
    values = settings.model_dump(exclude=set(OperationSettings.model_fields))
    return values | {"ratings_file": settings.ratings_file and PurePath(settings.ratings_file).name}
