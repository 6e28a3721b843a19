from pydantic import Field

from fingerprint_dag.settings.group import Group


class SourceSettings(Group):
    site: str | None = None
    """The site of files that name none and whose date gives none."""


class CleaningSettings(Group):
    max_accel_mps2: float = Field(10.668, gt=0)
    """Rows with a larger acceleration, of either sign, are dropped (35 ft/s²)."""
    max_speed_mps: float = Field(42.672, gt=0)
    """Rows with a higher speed are dropped (140 ft/s)."""
