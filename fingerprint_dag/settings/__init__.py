"""Every setting, defined once. `settings.toml`, `--set` and Dagster's launchpad all fill this model."""

from typing import Any

from fingerprint_dag.settings.behaviour import FeatureSettings, LabelSettings, SegmentSettings
from fingerprint_dag.settings.group import Group as Group
from fingerprint_dag.settings.operation import OperationSettings
from fingerprint_dag.settings.profiling import ObservationSettings, ProfileSettings
from fingerprint_dag.settings.reading import CleaningSettings, SourceSettings
from fingerprint_dag.settings.training import BaselineSettings, FoldSettings, NetworkSettings


class Settings(
    OperationSettings,
    ProfileSettings,
    ObservationSettings,
    BaselineSettings,
    NetworkSettings,
    FoldSettings,
    LabelSettings,
    FeatureSettings,
    SegmentSettings,
    CleaningSettings,
    SourceSettings,
):
    """All groups as one flat model."""


def result_values(settings: Settings) -> dict[str, Any]:
    """The settings that results depend on. They hold no address or password, so they can be published."""
    return settings.model_dump(exclude=set(OperationSettings.model_fields))
