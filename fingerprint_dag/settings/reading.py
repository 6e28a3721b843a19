"""How files are read."""

from typing import Literal
from zoneinfo import ZoneInfo

from pydantic import Field, field_validator

from fingerprint_dag.settings.group import Group

MAPPABLE = (
    *("vehicle", "frame", "time", "recording", "position", "lateral", "x", "y", "speed", "accel", "lane"),
    *("class", "length", "width", "leader", "spacing", "time_headway"),
)


class SourceSettings(Group):
    """How files are read."""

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
