"""Feet or metres, under the same column names. Cars and lanes differ in size far less than the two units do."""

import numpy as np
import polars as pl

from fingerprint_dag.schema import METRES_PER_FOOT
from fingerprint_dag.sources.layout import MatchedTable, stated_unit
from fingerprint_dag.sources.parts import BadContentError

_SAMPLE_ROWS = 20_000
# By class code: unknown, motorcycle, car, truck.
_TYPICAL_SIZE_M = {"width": (1.9, 0.8, 1.9, 2.5), "length": (4.6, 2.2, 4.6, 10.0)}
_PLAUSIBLE_LANE_M = (3.0, 4.3)  # 10 to 14 ft
_THROUGH_LANES = (1, 6)
LENGTHS = ("position", "lateral", "speed", "accel", "length", "width", "spacing")
# By what stands before the slash of `m/s`.
_STATED_UNITS = {
    **dict.fromkeys(("m", "meter", "meters", "metre", "metres"), "metres"),
    **dict.fromkeys(("ft", "foot", "feet"), "feet"),
    **dict.fromkeys(("km", "kmh", "kph"), "kilometres"),
    **dict.fromkeys(("mi", "mph"), "miles"),
}


def unit_m(rows: pl.DataFrame, source: MatchedTable) -> float:
    """Metres in the file's unit of length."""
    units = source.settings.ngsim_units
    if units == "auto":
        sample = rows.gather_every(rows.height // _SAMPLE_ROWS + 1)
        signs = {
            "its vehicle sizes are in": _by_vehicle_size(sample),
            "its lanes are as wide as they would be in": _by_lane_width(sample),
            **_by_header(source),
        }
        found = {unit: f"{sign} {unit}" for sign, unit in signs.items() if unit}
        if len(found) > 1 or found.keys() - {"feet", "metres"}:
            raise BadContentError(
                f"{', but '.join(found.values())}. Convert all lengths alike to feet or metres, or remove the columns "
                "that differ and name the unit in the ngsim_units setting, or describe the file in column_map."
            )
        if not found:
            source.out.note("units_assumed", "No vehicle sizes confirm the unit; read as feet (see ngsim_units).")
        in_metres = "metres" in found
    else:
        in_metres = units == "metres"
    if in_metres:
        source.out.note("read_as_metres", "Read as metres, not NGSIM's usual feet.")
    return 1.0 if in_metres else METRES_PER_FOOT


def _by_header(source: MatchedTable) -> dict[str, str | None]:
    names = (source.header(quantity) for quantity in LENGTHS if quantity in source.columns)
    return {f"its column {name[:40]!r} is in": _STATED_UNITS.get(stated_unit(name).split("/")[0]) for name in names}


def _by_vehicle_size(rows: pl.DataFrame) -> str | None:
    kind = rows["class"].fill_null(0).clip(0, 3).to_numpy() if "class" in rows.columns else 0
    for name, typical in _TYPICAL_SIZE_M.items():
        if name in rows.columns:
            ratios = rows[name].to_numpy() / np.take(typical, kind)
            if (ratios > 0).any():
                return "metres" if np.median(ratios[ratios > 0]) < METRES_PER_FOOT**-0.5 else "feet"
    return None


def _by_lane_width(rows: pl.DataFrame) -> str | None:
    """From the distance between the middles of neighbouring lanes that several vehicles use."""
    if not {"lane", "lateral"} <= set(rows.columns) or rows["vehicle"].n_unique() < 6:
        return None
    lanes = (
        rows.filter(pl.col("lane").is_between(*_THROUGH_LANES))
        .group_by("lane")
        .agg(pl.col("lateral").abs().median(), pl.col("vehicle").n_unique())
        .filter(pl.col("vehicle") >= 3)
        .sort("lane")
    )
    width = lanes.select((pl.col("lateral").diff() / pl.col("lane").diff()).median()).item() or 0
    units = {"metres": 1, "feet": METRES_PER_FOOT}
    return next(
        (name for name, size in units.items() if _PLAUSIBLE_LANE_M[0] < width * size < _PLAUSIBLE_LANE_M[1]), None
    )
