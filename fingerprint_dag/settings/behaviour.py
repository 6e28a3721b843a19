"""The paper's segments, features and labels."""

from typing import Self

from pydantic import Field, model_validator

from fingerprint_dag.settings.group import Group


class SegmentSettings(Group):
    """How tracks are cut."""

    segment_frames: int = Field(300, ge=2, le=6000)
    """The length of a segment, in frames of 0.1 s: a whole number of sub-windows."""
    sub_window_frames: int = Field(25, ge=2)
    """The length of a sub-window."""
    step_frames: int = Field(50, ge=1, le=100_000)
    """From the start of one segment to the next: a whole number of sub-windows."""

    @property
    def windows_per_segment(self) -> int:
        return self.segment_frames // self.sub_window_frames

    @model_validator(mode="after")
    def _whole_sub_windows(self) -> Self:
        for name in ("segment_frames", "step_frames"):
            if getattr(self, name) % self.sub_window_frames:
                raise ValueError(f"{name} must be a multiple of sub_window_frames ({self.sub_window_frames})")
        return self


class FeatureSettings(Group):
    """The limits inside the 27 features."""

    hard_accel_mps2: float = Field(1.524, gt=0)
    """Acceleration beyond this, of either sign, counts in `hard_accel_pct` and `hard_brake_pct` (5 ft/s²)."""
    critical_headway_s: float = Field(1.0, gt=0)
    """A time headway under this counts in `critical_headway_pct`."""


class LabelSettings(Group):
    """The rule that gives the proxy labels."""

    accel_var_percentile: float = Field(80, ge=0, le=100)
    """A segment is aggressive where `accel_var` is above this percentile."""
    lane_change_percentile: float = Field(80, ge=0, le=100)
    """A segment is aggressive where `lane_change_count` is above this percentile."""
    time_headway_percentile: float = Field(20, ge=0, le=100)
    """A segment is aggressive where `time_headway_mean` is below this percentile."""
    accel_var_threshold: float | None = Field(None, ge=0)
    """A fixed threshold in m²/s⁴, in place of the percentile."""
    lane_change_threshold: float | None = Field(None, ge=0)
    """A fixed count, in place of the percentile."""
    time_headway_threshold: float | None = Field(None, ge=0)
    """A fixed threshold in seconds, in place of the percentile."""
    thresholds_per_site: bool = False
    """Take the percentiles within each site, rather than over all sites."""
