from typing import Literal, Self
from zoneinfo import ZoneInfo

from pydantic import Field, field_validator, model_validator

from fingerprint_dag.settings.group import Group

MAPPABLE = (
    *("vehicle", "frame", "time", "recording", "position", "lateral", "x", "y", "speed", "accel", "lane"),
    *("class", "length", "width", "leader", "spacing", "time_headway"),
)
TIME_OF_DAY = r"^([01]?\d|2[0-4]):[0-5]\d(:[0-5]\d)?$"


class SourceSettings(Group):
    site: str | None = Field(None, min_length=1)
    """The site of files that name none and whose date gives none."""
    time_zone: str | None = None
    """The zone of clocks at sites other than NGSIM's four, such as `Europe/Berlin`. It gives `time_of_day`."""
    ngsim_units: Literal["auto", "feet", "metres"] = "auto"
    """The unit of files with NGSIM's column names. `auto` tells by the vehicles' sizes, and takes feet without any."""
    column_map: dict[str, str] = Field({})
    """For a table in no known format: our name for each quantity, and the column that holds it."""
    map_length_unit: Literal["metres", "feet"] = "metres"
    """The unit of the mapped lengths. Acceleration is in that unit per second squared."""
    map_speed_unit: Literal["m/s", "km/h", "ft/s", "mph"] | None = None
    """The unit of the mapped speed, if it is not the length unit per second."""
    map_time_unit: Literal["s", "ms"] = "s"
    """The unit of the mapped time."""
    map_rate_hz: float = Field(10, gt=0, le=1000)
    """Frames a second, where `frame` is mapped and `time` is not."""
    map_reference: Literal["front", "centre"] = "front"
    """The point of the vehicle that mapped positions refer to."""
    map_classes: dict[str, str] = Field({})
    """The values of the mapped class column, each with `motorcycle`, `car` or `truck`."""

    @field_validator("time_zone")
    @classmethod
    def _known_zone(cls, zone: str | None) -> str | None:
        try:
            return zone and ZoneInfo(zone).key
        except (KeyError, OSError, ValueError):
            raise ValueError(f"{zone!r} is no time zone; write it like Europe/Berlin") from None

    @field_validator("column_map")
    @classmethod
    def _complete_map(cls, columns: dict[str, str]) -> dict[str, str]:
        if unknown := sorted(set(columns) - set(MAPPABLE)):
            raise ValueError(f"{unknown[0]!r} cannot be mapped; the names are {', '.join(MAPPABLE)}")
        timed, moving = {"frame", "time"} & set(columns), {"position", "x", "speed"} & set(columns)
        if columns and not ("vehicle" in columns and timed and moving):
            raise ValueError("map vehicle, then frame or time, then position, x and y, or speed")
        if ("x" in columns) != ("y" in columns) or {"x", "position"} <= set(columns):
            raise ValueError("map either position (along the road) or both x and y (in the plane)")
        return columns

    @field_validator("map_classes")
    @classmethod
    def _known_classes(cls, classes: dict[str, str]) -> dict[str, str]:
        if unknown := sorted(set(classes.values()) - {"motorcycle", "car", "truck"}):
            raise ValueError(f"{unknown[0]!r} is not motorcycle, car or truck")
        return classes


class CleaningSettings(Group):
    max_accel_mps2: float = Field(10.668, gt=0)
    """Rows with a larger acceleration, of either sign, are dropped (35 ft/s²)."""
    max_speed_mps: float = Field(42.672, gt=0)
    """Rows with a higher speed are dropped (140 ft/s)."""
    min_lane_stay_frames: int = Field(10, ge=1, le=1000)
    """A shorter stay in a lane is tracking flicker. 1 keeps every stay."""
    smoothing_frames: int = Field(21, ge=3, le=301)
    """The odd length of the Savitzky-Golay window that derives speed and acceleration where a source has none."""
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
    def _sound_window_and_stretch(self) -> Self:
        if self.smoothing_frames % 2 == 0:
            raise ValueError("smoothing_frames must be odd")
        start, end = self.start_position_m, self.end_position_m
        if start is not None and end is not None and start >= end:
            raise ValueError("start_position_m must be below end_position_m")
        return self
