"""How files are read."""

import re
from typing import Literal
from zoneinfo import ZoneInfo

from pydantic import Field, field_validator

from fingerprint_dag.settings.group import Group

MAPPABLE = (
    *("vehicle", "frame", "time", "recording", "position", "lateral", "x", "y", "speed", "accel", "lane"),
    *("class", "length", "width", "leader", "spacing", "time_headway"),
    *("driver", "gap", "leader_speed", "latitude", "longitude"),
    *("date", "heading", "speed_limit", "lateral_accel", "yaw_rate", "range_rate", "pedal", "brake", "steering"),
)
NAME_FIELD = re.compile(r"\{([^{}/]+)\}")
_TAKEN_NAMES = {"site", "recording", "vehicle_id", "file", "vehicle_class", "main_lane", "score", "style"}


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
    map_speed_unit: Literal["m/s", "km/h", "ft/s", "mph", "knots"] | None = None
    """The unit of the mapped speeds. Without one, positions must confirm that it is the length unit per second."""
    map_time_unit: Literal["s", "ms", "us", "ns"] = "s"
    """The unit of the mapped time. In all unit settings, a unit in a column's name, under it or in its cells wins."""
    map_units: dict[str, str] = Field({})
    """The unit of single mapped quantities, such as `{ accel = "g", yaw_rate = "rad/s", speed_limit = "mph" }`."""
    map_date_order: Literal["day_first", "month_first", "year_first"] | None = None
    """How to read a date such as `05/06/24`, where the file's other dates do not settle it."""
    map_rate_hz: float = Field(10, gt=0, le=1000)
    """Frames a second, where `frame` is mapped and `time` is not."""
    map_reference: Literal["front", "centre"] = "front"
    """The point of the vehicle that mapped positions refer to."""
    map_classes: dict[str, str] = Field({})
    """The values of the mapped class column, each with `motorcycle`, `car`, `truck` or `other` (no motor vehicle).
    They may also be SUMO's or Vissim's vehicle types."""
    attributes: list[str] = Field([])
    """Columns of the input that are carried to `drivers` as text, with one value for each vehicle."""
    name_pattern: str | None = None
    """How the names of folders and files give the `driver` and attributes, such as `{driver}/{condition}_*`."""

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
        timed, moving = {"frame", "time"} & set(columns), {"position", "x", "latitude", "speed"} & set(columns)
        if columns and not (timed and moving):
            raise ValueError("map frame or time, and one of position, x and y, latitude and longitude, or speed")
        places = {"position", "x", "y", "latitude", "longitude"} & set(columns)
        if places not in (set(), {"position"}, {"x", "y"}, {"latitude", "longitude"}):
            raise ValueError("map only one of position (along the road), both x and y, or both latitude and longitude")
        return columns

    @field_validator("map_units")
    @classmethod
    def _of_mapped_names(cls, units: dict[str, str]) -> dict[str, str]:
        if unknown := sorted(set(units) - set(MAPPABLE)):
            raise ValueError(f"{unknown[0]!r} is none of our names for a quantity, which column_map has on its left")
        return units

    @field_validator("map_classes")
    @classmethod
    def _known_classes(cls, classes: dict[str, str]) -> dict[str, str]:
        if unknown := sorted(set(classes.values()) - {"motorcycle", "car", "truck", "other"}):
            raise ValueError(f"{unknown[0]!r} is not motorcycle, car, truck or other")
        return classes

    @field_validator("attributes")
    @classmethod
    def _free_attributes(cls, names: list[str]) -> list[str]:
        _require_free(names)
        return names

    @field_validator("name_pattern")
    @classmethod
    def _sound_pattern(cls, pattern: str | None) -> str | None:
        if pattern is not None:
            if not (names := NAME_FIELD.findall(pattern)) or set("{}") & set(NAME_FIELD.sub("", pattern)):
                raise ValueError("put each name in braces, like {driver}/{condition}_*")
            _require_free(names)
        return pattern


def _require_free(names: list[str]) -> None:
    if taken := sorted(_TAKEN_NAMES & set(names)):
        raise ValueError(f"{taken[0]!r} is a column of `drivers` already; spell it otherwise, as in capitals")
    if len(set(names)) < len(names) or not all(map(str.strip, names)):
        raise ValueError("give each name once, and none that is empty")
