"""TGSIM: positions of vehicles' centres in an aerial picture, at 10 Hz, in SI units."""

import polars as pl

from fingerprint_dag.sources.formats.timed import TICK_S, runs_of, with_ticks
from fingerprint_dag.sources.layout import Layout, MatchedTable
from fingerprint_dag.sources.parts import class_codes
from fingerprint_dag.sources.report import Conventions, Part

FORMAT = "TGSIM"
_TYPES: dict[str, type[pl.DataType]] = {
    **dict.fromkeys(("class", "run"), pl.String),
    "vehicle": pl.Int32,
    **dict.fromkeys(("time", "x", "y"), pl.Float64),
    **dict.fromkeys(("speed", "accel", "length", "width"), pl.Float32),
    "lane": pl.Int16,
}
# The numbers are those of I-395: car, truck, bus and automated car.
_CLASSES = {"small-vehicle": "car", "large-vehicle": "truck", "1": "car", "2": "truck", "3": "truck", "4": "car"}
_FILLER_ACCEL_MPS2 = -20


def read(source: MatchedTable) -> None:
    conventions = Conventions(format=FORMAT, tick_s=TICK_S, centred=True, stand_in_site=not source.settings.site)
    part = Part(name=source.name, site=source.settings.site or "tgsim", conventions=conventions, recording=source.name)
    for batch in source.batches(_TYPES):
        rows = with_ticks(source.out.keyed(batch, "vehicle", "time"))
        if "class" in rows.columns:
            rows = rows.with_columns(class_codes(pl.col("class"), _CLASSES))
        if "accel" in rows.columns:  # I-395 repeats some rows with these values
            real = rows.remove((pl.col("speed") == 0) & (pl.col("accel") == _FILLER_ACCEL_MPS2))
            source.out.count("dropped_filler", rows.height - real.height)
            rows = real
        for run in runs_of(rows, part):
            source.out.write(*run)


LAYOUT = Layout(
    FORMAT,
    spellings={
        "vehicle": ["id"],
        "time": ["time"],
        "x": ["xloc_kf", "xloc"],
        "y": ["yloc_kf", "yloc"],
        "lane": ["lane_kf"],
        "speed": ["speed_kf"],
        "accel": ["acceleration_kf"],
        "length": ["length_smoothed"],
        "width": ["width_smoothed"],
        "class": ["type_most_common"],
        "run": ["run_index"],
    },
    required=[["vehicle"], ["time"], ["x"], ["y"], ["speed"]],
    read=read,
)
