"""INTERACTION: centres in the plane, at 10 Hz, in SI units, with no lanes."""

import polars as pl

from fingerprint_dag.sources.formats.conversions import TICK_S, class_codes, runs_of, with_speed_along_path, with_ticks
from fingerprint_dag.sources.layout import Layout, MatchedTable
from fingerprint_dag.sources.parts import plain_ids
from fingerprint_dag.sources.report import Conventions

_TYPES: dict[str, type[pl.DataType]] = {
    **dict.fromkeys(("vehicle", "class", "run"), pl.String),
    **dict.fromkeys(("time", "x", "y"), pl.Float64),
    **dict.fromkeys(("vx", "vy", "heading", "length", "width"), pl.Float32),
}


def read(source: MatchedTable) -> None:
    site = source.settings.site
    conventions = Conventions(format="INTERACTION", tick_s=TICK_S, centred=True, stand_in_site=not site)
    table = source.part(site or "interaction", conventions)
    for batch in source.batches(_TYPES):
        rows = source.out.keyed(plain_ids(batch), "vehicle", "time")
        rows = with_ticks(rows.with_columns(pl.col("time") / 1000, class_codes(pl.col("class"), {})), source.out)
        for part, run in runs_of(with_speed_along_path(rows), table):
            source.out.write(part, run)


LAYOUT = Layout(
    "INTERACTION",
    spellings={
        "run": ["case_id"],
        "vehicle": ["track_id"],
        "time": ["timestamp_ms"],
        "class": ["agent_type"],
        "x": ["x"],
        "y": ["y"],
        "vx": ["vx"],
        "vy": ["vy"],
        "heading": ["psi_rad"],
        "length": ["length"],
        "width": ["width"],
    },
    required=[["vehicle"], ["time"], ["class"], ["x"], ["y"]],
    read=read,
)
