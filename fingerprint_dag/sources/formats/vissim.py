"""Vissim's vehicle record (.fzp): front bumpers on links, in the columns and units that the user chose."""

import polars as pl

from fingerprint_dag.schema import SIMULATED_SITE
from fingerprint_dag.sources import units
from fingerprint_dag.sources.formats.conversions import TICK_S, class_codes, runs_of, with_ticks
from fingerprint_dag.sources.layout import Layout, MatchedTable, plain_name
from fingerprint_dag.sources.parts import plain_ids, plain_text
from fingerprint_dag.sources.report import Conventions

_TYPES: dict[str, type[pl.DataType]] = {
    **dict.fromkeys(("vehicle", "edge", "link_and_lane", "front", "rear", "class", "run"), pl.String),
    **dict.fromkeys(("time", "x", "y", "rear_x", "rear_y", "edge_position"), pl.Float64),
    **dict.fromkeys(("speed", "accel", "length", "width"), pl.Float32),
    "lane": pl.Int16,
}
# Each quantity's units, and Vissim's default among them. Coordinates are always metres.
_UNITS = {
    "speed": (units.SPEED, "km/h"),
    "accel": (units.ACCELERATION, "m/s2"),
    **dict.fromkeys(("edge_position", "length", "width"), (units.LENGTH, "m")),
}
# The vehicle types of a new network, and the names that they and their categories have beside the usual ones.
_CLASSES = {
    "100": "car",
    **dict.fromkeys(("190", "200", "300", "400", "lgv"), "truck"),
    **dict.fromkeys(("500", "510", "520", "600", "610", "620"), "other"),
    **dict.fromkeys(("man", "woman", "bike", "bike man", "bike woman"), "other"),
}
_NAMES = {
    "run": ["SIMRUN"],
    "time": ["SIMSEC"],
    "vehicle": ["NO"],
    "edge": [r"LANE\LINK\NO", r"LANE\LINK", "LINK"],
    "lane": [r"LANE\INDEX"],
    "link_and_lane": ["LANE"],
    "edge_position": ["POS"],
    "front": ["COORDFRONT"],
    "x": ["COORDFRONTX"],
    "y": ["COORDFRONTY"],
    "rear": ["COORDREAR"],
    "rear_x": ["COORDREARX"],
    "rear_y": ["COORDREARY"],
    "speed": ["SPEED"],
    "accel": ["ACCELERATION"],
    "length": ["LENGTH"],
    "width": ["WIDTH"],
    "class": [r"VEHTYPE\CATEGORY", "VEHTYPE", r"VEHTYPE\NO", r"VEHTYPE\NAME"],
}


def read(source: MatchedTable) -> None:
    site, has_links = source.settings.site, _names_links(source)
    conventions = Conventions(
        format="Vissim",
        simulated=True,
        exact=True,
        tick_s=TICK_S,
        stand_in_site=not site,
        # With neither links nor coordinates, nothing says which vehicles share a road.
        whole_traffic=None if has_links or {"front", "x"} & {*source.columns} else False,
    )
    table, factors = source.part(site or SIMULATED_SITE, conventions), _factors(source)
    for batch in source.batches(_TYPES):
        rows = with_ticks(source.out.keyed(plain_ids(batch), "vehicle", "time"), source.out)
        rows = _with_coordinates(rows.with_columns(pl.col(name) * size for name, size in factors.items()))
        rows = _with_links(rows, has_links)
        if "class" in rows.columns:
            kind = pl.col("class").str.replace(":.*", "")  # a type may be written as `100: Car`
            rows = rows.with_columns(class_codes(kind, _CLASSES | source.settings.map_classes))
        for part, run in runs_of(rows, table):
            source.out.write(part, run)


def _factors(source: MatchedTable) -> dict[str, float]:
    """What turns each column into SI units, by comments such as `* SPEED: Speed, Speed (...) [mph]`."""
    comments = {plain_name(text.partition(":")[0]): text for text in map(" ".join, source.table.above)}
    return {
        name: units.stated_size(comments.get(plain_name(_NAMES[name][0]), ""), known) or known[default]
        for name, (known, default) in _UNITS.items()
        if name in source.columns
    }


def _with_coordinates(rows: pl.DataFrame) -> pl.DataFrame:
    """With `x` and `y` of the front. The rear gives the heading, and the length where no column does."""
    for end, prefix in (("front", ""), ("rear", "rear_")):
        if end in rows.columns:  # three numbers in one cell
            cell = pl.col(end).str.replace_all(",", ".", literal=True)
            point = cell.str.extract_groups(rf"(?<{prefix}x>\S+) +(?<{prefix}y>\S+)").struct.unnest()
            rows = rows.with_columns(point.cast(pl.Float64, strict=False)).drop(end)
    if {"x", "y", "rear_x", "rear_y"} <= {*rows.columns}:
        east, north = pl.col("x") - pl.col("rear_x"), pl.col("y") - pl.col("rear_y")
        length = (east**2 + north**2).sqrt().cast(pl.Float32)
        rows = rows.with_columns(
            heading=pl.when(length > 0).then(pl.arctan2(north, east)).cast(pl.Float32),
            length=pl.coalesce("length", length) if "length" in rows.columns else length,
        )
    return rows.drop("rear_x", "rear_y", strict=False)


def _names_links(source: MatchedTable) -> bool:
    """`LANE` may hold the link too, as in `12-1`."""
    patterns = {"edge": r"\S", "link_and_lane": r"\d\D+\d"}
    return any(
        source.table.sample(source.columns[name]).str.contains(pattern).any()
        for name, pattern in patterns.items()
        if name in source.columns
    )


def _with_links(rows: pl.DataFrame, named: bool) -> pl.DataFrame:
    """With `edge`, and `lane` counted from 0 on the right. Lanes and `POS` start anew on each link."""
    if not named and "x" in rows.columns:
        return rows.drop("edge", "lane", "link_and_lane", "edge_position", strict=False)
    if "link_and_lane" in rows.columns:  # such as `12-1`
        both = pl.col("link_and_lane").str.extract_groups(r"(?:(?<edge>\d+)\D+)?(?<lane>\d{1,3})\s*$").struct
        found = {"edge": both.field("edge"), "lane": both.field("lane").cast(pl.Int16)}
        rows = rows.with_columns(value for name, value in found.items() if name not in rows.columns)
    if not named:
        rows = rows.with_columns(edge=pl.lit("1"))
    lane = [pl.col("lane") - 1] if "lane" in rows.columns else []
    return rows.with_columns(plain_text(pl.col("edge")), *lane).drop("link_and_lane", strict=False)


LAYOUT = Layout(
    "Vissim",
    # The name of the table stands before that of its first column.
    {quantity: [each for name in names for each in (name, f"$VEHICLE:{name}")] for quantity, names in _NAMES.items()},
    required=[["time"], ["vehicle"], ["speed", "edge_position", "front", "x"]],
    read=read,
    comment="*",
)
