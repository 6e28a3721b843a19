"""Every setting, defined once. `settings.toml`, `--set` and Dagster's launchpad all fill this model."""

from fingerprint_dag.settings.behaviour import FeatureSettings, LabelSettings, SegmentSettings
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
