"""How rows are cleaned and selected."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from fingerprint_dag.settings.group import Group, OddFrames

TIME_OF_DAY = r"^([01]?\d|2[0-4]):[0-5]\d(:[0-5]\d)?$"


class CleaningSettings(Group):
    """How rows are cleaned, and which are studied."""

    max_accel_mps2: float = Field(10.668, gt=0)
    """Rows with a larger acceleration, of either sign, are dropped (35 ft/s²). In a log, only that reading is."""
    max_speed_mps: float | None = Field(None, gt=0)
    """Higher speeds are dropped in the same way. Unset, it is 42.672 (140 ft/s) for NGSIM and 100 for other formats."""
    min_lane_stay_frames: int = Field(10, ge=1, le=1000)
    """A shorter stay in a lane is tracking flicker. 1 keeps every stay, as is done for a simulator's output."""
    ramp_lanes: list[Annotated[str, BeforeValidator(str)]] = Field([])
    """Ramps beside those that the format shows: lane numbers, or a simulator's edges (`E3`) or their lanes (`E3_0`)."""
    derivation_frames: OddFrames = 21
    """The odd length of the Savitzky-Golay window that derives speed and acceleration where traffic has none."""
    traffic: Literal["auto", "complete", "subset"] = "auto"
    """Whether the files hold every vehicle on the road. Leaders are derived only where they do."""
    vehicle_classes: list[Literal["motorcycle", "car", "truck"]] = Field(["car"], min_length=1)
    """The classes to study. A vehicle of unknown class is taken for a car."""
    sites: list[str] = Field([])
    """The sites to study; empty for all."""
    lanes: list[int] = Field([])
    """The lanes to study; empty for all."""
    start_time: str | None = Field(None, pattern=TIME_OF_DAY)
    """Study frames from this local time on, as `07:55` or `07:55:30`. With no clock, frame 0 is at 00:00."""
    end_time: str | None = Field(None, pattern=TIME_OF_DAY)
    """Study frames before this local time."""
    start_position_m: float | None = None
    """Study the road from this position on, in the source's own direction (`Local_Y`, in metres)."""
    end_position_m: float | None = None
    """Study the road up to this position."""

    @model_validator(mode="after")
    def _sound_stretch(self) -> Self:
        start, end = self.start_position_m, self.end_position_m
        if start is not None and end is not None and start >= end:
            raise ValueError("start_position_m must be below end_position_m")
        return self
