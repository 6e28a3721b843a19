"""A mapped table's columns in SI units, with null where a logger wrote a stand-in for "nothing"."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
import polars as pl

from fingerprint_dag.sources import units
from fingerprint_dag.sources.decoding.numbers import WORD, BadCellError, convert, has_decimal_commas, voters
from fingerprint_dag.sources.formats.conversions import class_codes
from fingerprint_dag.sources.layout import Layout, MatchedTable
from fingerprint_dag.sources.logs.times import TEXT_TIME
from fingerprint_dag.sources.parts import BadContentError, nulled

_PLACES = ("position", "x", "latitude")
_SPEEDS = ("speed", "leader_speed", "range_rate", "speed_limit")
_DISTANCES_AHEAD = ("spacing", "gap")
_UNITS: dict[str, units.Units] = {
    **dict.fromkeys(("time", "time_headway"), units.TIME),
    **dict.fromkeys(("position", "lateral", "x", "y", "length", "width", *_DISTANCES_AHEAD), units.LENGTH),
    **dict.fromkeys(_SPEEDS, units.SPEED),
    **dict.fromkeys(("accel", "lateral_accel"), units.ACCELERATION),
    **dict.fromkeys(("latitude", "longitude"), units.COORDINATE),
    **dict.fromkeys(("heading", "steering"), units.ANGLE),
    **dict.fromkeys(("pedal", "brake"), units.SHARE),
    "yaw_rate": units.TURN_RATE,
}
_TYPES: dict[str, type[pl.DataType]] = {
    **dict.fromkeys(("vehicle", "leader", "class", "recording", "driver", "date"), pl.String),
    **dict.fromkeys(_UNITS, pl.Float32),
    **dict.fromkeys(("time", "latitude", "longitude", "position", "lateral", "x", "y"), pl.Float64),
    "frame": pl.Int32,
    "lane": pl.Int16,
}
_ON_THEIR_OWN_SCALE = ("pedal", "brake")
_HEMISPHERES = {"n": 1, "e": 1, "s": -1, "w": -1, "°/n": 1, "°/e": 1, "°/s": -1, "°/w": -1}
_SWITCH = {"true": "1", "on": "1", "yes": "1", "false": "0", "off": "0", "no": "0"}
_UNIT_OR_SWITCH = re.compile(r"\d ?(?![eE][-+]?\d)[a-zA-Z°%]|^\s*(?i:true|false|on|off|yes|no)\s*$", re.M)
_NUMBER_AND_UNIT = r"^(?<number>[^a-zA-Z°%]*(?:[eE][-+]?\d+)?)(?<unit>.*)$"
_SAMPLE_CELLS = 20
# A sensor that sees no leader writes 0, -1, or a number beyond its range such as 999.
_SENSOR_RANGE_M = 250
_FASTEST_YAW_RADPS = 2  # of a car that is not spinning, so larger numbers are degrees


class Quantities:
    """The columns of one table that a layout names, and the unit of each."""

    def __init__(self, source: MatchedTable, layout: Layout) -> None:
        self._settings, self._out = source.settings, source.out
        found = layout.matches(source.table.columns)
        if "time" in found:
            found.pop("frame", None)
        # A name may stand over several columns, as where a logger has a speed from each of its sensors.
        self._versions = {
            name: [name, *(f"{name} {index}" for index in indices[1:] if name in _UNITS and name != "time")]
            for name, indices in found.items()
        }
        columns = {key: index for name in found for key, index in zip(self._versions[name], found[name], strict=False)}
        self._source = replace(source, columns=columns)
        self._types = {key: _TYPES[name] for name, keys in self._versions.items() for key in keys}
        self._clocks = False
        self._stated: dict[str, float | None] = {}
        for name in found.keys() & _UNITS.keys():
            for key in self._versions[name]:
                self._inspect(name, key)
        self.speed_unit_stated = "speed" not in found or bool(self._stated["speed"] or self._set_size("speed"))
        if not self.speed_unit_stated and not found.keys() & _PLACES:
            raise BadContentError(
                f"nothing states the unit of its column {source.header('speed')[:40]!r}, and no positions confirm it. "
                'Add map_speed_unit = "km/h" to settings.toml, above any [table], or "m/s", "mph", "ft/s" or "knots". '
                "Or put the unit after the column's name, in brackets."
            )

    def batches(self, whole: bool) -> Iterator[pl.DataFrame]:
        """`time` is in seconds, unless it is text. With `whole`, all rows come at once."""
        batches = self._source.batches(self._types)
        motion = [name for name in ("speed", *_PLACES) if name in self._versions]
        for rows in _as_one(batches) if whole else batches:
            columns = rows.to_dict()
            for name in self._versions.keys() & _UNITS.keys() - ({"time"} if self._clocks else set()):
                versions = [self._in_si(name, key, columns.pop(key)) for key in self._versions[name]]
                columns[name] = self._agreed(name, versions).alias(name)
            if whole and rows.height and not any(columns[name].count() for name in motion):
                raise BadContentError(
                    f"its column {self._source.header(motion[0])[:40]!r} holds no number. Map another."
                )
            self._interpret(columns)
            yield pl.DataFrame([columns[name] for name in rows.columns if name in columns])

    def _inspect(self, name: str, key: str) -> None:
        """Notes the unit that a column states, and whether its cells are more than numbers."""
        header = self._source.header(key)
        sample = self._source.table.sample(self._source.columns[key]).to_list()
        cells = "\n".join(islice(filter(None, sample), _SAMPLE_CELLS))
        self._stated[key] = None
        if name == "time" and TEXT_TIME.search(cells):
            self._types[key], self._clocks = pl.String, True
            return
        if _UNIT_OR_SWITCH.search(cells):
            self._types[key] = pl.String
            first = re.search(r"\d ?([a-zA-Z°%].*)", cells)
            self._stated[key] = _UNITS[name].get(units.spelling(first[1])) if first else None
        self._stated[key] = self._stated[key] or units.stated_size(header, _UNITS[name])
        if not self._stated[key] and (unit := units.bracketed_unit(header)) and not self._is_time_gap(name, key):
            self._stated[key] = self._foreign_size(name, header, unit)

    def _is_time_gap(self, name: str, key: str) -> bool:
        in_time = units.stated_size(self._source.header(key), units.TIME) == 1
        return name in _DISTANCES_AHEAD and in_time and "speed" in self._versions

    def _foreign_size(self, name: str, header: str, unit: str) -> float:
        if name in _ON_THEIR_OWN_SCALE:
            return 1
        if name in self._settings.map_units:
            return self._set_size(name) or 1
        raise BadContentError(
            f"its column {header[:40]!r} is in {unit[:20]!r}, which is no known unit of `{name}`. Map another column; "
            f'or, if that is no unit, add map_units = {{ {name} = "{next(iter(_UNITS[name]))}" }} with the right one.'
        )

    def _set_size(self, name: str) -> float | None:
        """The size of the unit that the settings give to this very quantity."""
        unit = self._settings.map_units.get(name)
        if name in _SPEEDS:
            unit = unit or self._settings.map_speed_unit
        if unit and units.spelling(unit) not in _UNITS.get(name, {}):
            raise BadContentError(f"{unit[:20]!r} in map_units is no known unit of `{name}`. Correct that setting.")
        return _UNITS[name][units.spelling(unit)] if unit else None

    def _usual_size(self, name: str) -> float:
        """Where the column states no unit. Other speeds follow the vehicle's own, and so does the other axis."""
        known = _UNITS[name]
        like = "speed" if name in _SPEEDS else "accel" if known is units.ACCELERATION else name
        if size := self._set_size(name) or self._stated.get(like) or self._set_size(like):
            return size
        if name == "time":
            return units.TIME[self._settings.map_time_unit]
        if known is units.LENGTH or known is units.SPEED or known is units.ACCELERATION:
            return units.LENGTH[self._settings.map_length_unit]
        return known.get("deg", 1)

    def _in_si(self, name: str, key: str, cells: pl.Series) -> pl.Series:
        size = 1 if self._is_time_gap(name, key) else self._stated[key] or self._usual_size(name)
        if cells.dtype == pl.String:
            return self._with_units_in_cells(name, cells.alias(self._source.header(key)), size)
        if not (self._stated[key] or name in self._settings.map_units):
            self._require_evident_unit(name, cells, size)
        return cells if size == 1 else cells * size

    def _require_evident_unit(self, name: str, cells: pl.Series, size: float) -> None:
        if name == "speed_limit" and size == 1 and (cells > 0).any() and ((cells % 5 == 0) | (cells < 0)).all():
            raise BadContentError(
                "its speed limits are round numbers, and so not in m/s as its speeds are. "
                'Add map_units = { speed_limit = "km/h" } to the settings, or "mph".'
            )
        if name == "yaw_rate" and not (cells.abs() > _FASTEST_YAW_RADPS).any():
            note = 'The yaw rate was read as deg/s. If it is not, add map_units = { yaw_rate = "rad/s" }.'
            self._out.note("yaw_rate_unit_assumed", note)

    def _with_units_in_cells(self, name: str, cells: pl.Series, usual_size: float) -> pl.Series:
        text = cells.str.strip_chars()
        text = text.str.to_lowercase().replace(_SWITCH) if name in _ON_THEIR_OWN_SCALE else text
        split = text.set(text.str.contains(WORD), None).str.extract_groups(_NUMBER_AND_UNIT).struct.unnest()
        known = {**_UNITS[name], **(_HEMISPHERES if _UNITS[name] is units.COORDINATE else {}), "": usual_size}
        sizes = {
            unit: known.get(units.spelling(unit)) or self._foreign_size(name, cells.name, unit)
            for unit in split["unit"].drop_nulls().unique(maintain_order=True)
        }
        numbers = split["number"].str.strip_chars().alias(cells.name)
        try:
            numbers = convert(numbers, _TYPES[name](), has_decimal_commas(voters([numbers]), in_doubt=False))
        except BadCellError as error:
            raise error.at(f"row {error.row + 1:,}") from None
        return numbers * split["unit"].replace_strict(sizes, default=None, return_dtype=_TYPES[name])

    def _agreed(self, name: str, versions: list[pl.Series]) -> pl.Series:
        """Of the columns of one name, the first that varies, unless another that varies says something else."""
        if len(versions) == 1:
            return versions[0]
        first, *others = [each for each in versions if each.drop_nulls().n_unique() > 1] or versions[:1]
        for other in others:
            if (first - other).abs().sum() * 10 > first.filter(other.is_not_null()).abs().sum():
                raise BadContentError(
                    f"several of its columns are named like {self._source.header(name)[:40]!r}, and they disagree. "
                    "Give the right one a name of its own, and map that in full."
                )
        self._out.note("same_name_twice", "Of several columns with one name, the first that varies was read.")
        return first

    def _interpret(self, columns: dict[str, pl.Series]) -> None:
        """From what loggers write to what `parts` means by each column."""

        def forget(where: pl.Series, *names: str) -> None:
            columns.update({name: nulled(columns[name], where) for name in names if name in columns})

        for name in columns.keys() & _DISTANCES_AHEAD:
            if self._is_time_gap(name, name):
                columns[name] *= columns["speed"].abs().forward_fill()
                self._out.note("gap_in_seconds", "The distance ahead is in seconds, and was multiplied by the speed.")
        if "class" in columns:
            codes = class_codes(pl.col("class"), self._settings.map_classes).alias("class")
            columns["class"] = columns["class"].to_frame().select(codes).to_series()
        if "leader" in columns:
            columns["leader"] = columns["leader"].fill_null("")
        if "latitude" in columns and "longitude" in columns:
            has_fix = (columns["latitude"] != 0) | (columns["longitude"] != 0)
            forget(has_fix.ne_missing(True), "latitude", "longitude")
        if "gap" in columns:
            forget((columns["gap"] <= 0) | (columns["gap"] >= _SENSOR_RANGE_M), "gap", "leader_speed", "range_rate")
        if "heading" in columns:  # from a compass; phones write -1 for none
            forget((columns["heading"] + units.ANGLE["deg"]).abs() <= 1e-6, "heading")
            columns["heading"] = np.pi / 2 - columns["heading"]
        if "speed_limit" in columns:
            forget(columns["speed_limit"] <= 0, "speed_limit")


def _as_one(batches: Iterator[pl.DataFrame]) -> list[pl.DataFrame]:
    return [pl.concat(read)] if (read := list(batches)) else []
