"""TGSIM: positions of vehicles' centres in an aerial picture, at 10 Hz, in SI units."""

import polars as pl

from fingerprint_dag.sources.formats.conversions import TICK_S, class_codes, runs_of, with_speed_along_path, with_ticks
from fingerprint_dag.sources.formats.tgsim_ramps import CentreLines
from fingerprint_dag.sources.layout import Layout, MatchedTable
from fingerprint_dag.sources.parts import ATTRIBUTE, plain_text
from fingerprint_dag.sources.report import Conventions

_TYPES: dict[str, type[pl.DataType]] = {
    **dict.fromkeys(("class", "run", "automated"), pl.String),
    "vehicle": pl.Int32,
    **dict.fromkeys(("time", "x", "y"), pl.Float64),
    **dict.fromkeys(("speed", "accel", "vx", "vy", "ax", "ay", "length", "width"), pl.Float32),
    "lane": pl.Int16,
}
_NAMED_CLASSES = {"small-vehicle": "car", "large-vehicle": "truck"}
# Two sites number their classes, each in its own way. Only Foggy Bottom gives speeds by axis.
_I395_CLASSES = {"1": "car", "2": "truck", "3": "truck", "4": "car"}
_FOGGY_BOTTOM_CLASSES = dict(
    zip("01234567", ("other", "other", "other", "car", "car", "motorcycle", "truck", "truck"), strict=True)
)
# Its `lane_kf` numbers polygons. These are lanes from one junction to the next, and the rest junctions or crosswalks.
_FOGGY_BOTTOM_LANELETS = (5, 34)
_AUTOMATED_CLASS = "4"
_FLAGS = {"yes": "yes", "true": "yes", "1": "yes", "no": "no", "false": "no", "0": "no"}
_FILLER_ACCEL_MPS2 = -20


def read(source: MatchedTable) -> None:
    conventions = Conventions(format="TGSIM", tick_s=TICK_S, centred=True, stand_in_site=not source.settings.site)
    lines = CentreLines(source.companions())
    table = source.part(source.settings.site or "tgsim", conventions, lines.version)
    is_foggy_bottom = "vx" in source.columns
    classes = _NAMED_CLASSES | (_FOGGY_BOTTOM_CLASSES if is_foggy_bottom else _I395_CLASSES)
    for batch in source.batches(_TYPES):
        rows = _with_automation(
            with_speed_along_path(with_ticks(source.out.keyed(batch, "vehicle", "time"), source.out))
        )
        if "class" in rows.columns:
            rows = rows.with_columns(class_codes(pl.col("class"), classes))
        if is_foggy_bottom and "lane" in rows.columns:
            in_lane = pl.col("lane").is_between(*_FOGGY_BOTTOM_LANELETS).fill_null(False)
            rows = rows.with_columns(lanelet=pl.when(in_lane).then("lane").cast(pl.Int32), junction=~in_lane)
            rows = rows.drop("lane")
        if "accel" in rows.columns:  # I-395 repeats some rows with these values
            real = rows.remove((pl.col("speed") == 0) & (pl.col("accel") == _FILLER_ACCEL_MPS2))
            source.out.count("dropped_filler", rows.height - real.height)
            rows = real
        for part, run in runs_of(rows, table):
            source.out.write(part, lines.with_ramps(run, part.run))


def _with_automation(rows: pl.DataFrame) -> pl.DataFrame:
    """With the attribute `automated`, from the file's flag or else from a numbered class."""
    if "automated" in rows.columns:
        flag = plain_text(pl.col("automated")).str.to_lowercase().replace_strict(_FLAGS, default=None)
    elif "class" in rows.columns:
        flags = dict.fromkeys(_FOGGY_BOTTOM_CLASSES, "no") | {_AUTOMATED_CLASS: "yes"}
        flag = plain_text(pl.col("class")).replace_strict(flags, default=None)
    else:
        return rows
    return rows.with_columns(flag.alias(f"{ATTRIBUTE}automated")).drop("automated", strict=False)


LAYOUT = Layout(
    "TGSIM",
    spellings={
        "vehicle": ["id"],
        "time": ["time"],
        "x": ["xloc_kf", "xloc"],
        "y": ["yloc_kf", "yloc"],
        "lane": ["lane_kf"],
        "speed": ["speed_kf"],
        "accel": ["acceleration_kf"],
        "vx": ["speed_kf_x"],
        "vy": ["speed_kf_y"],
        "ax": ["acceleration_kf_x"],
        "ay": ["acceleration_kf_y"],
        "length": ["length_smoothed"],
        "width": ["width_smoothed"],
        "class": ["type_most_common"],
        "automated": ["av", "acc"],
        "run": ["run_index"],
    },
    required=[["vehicle"], ["time"], ["x"], ["y"], ["speed", "vx"], ["speed", "vy"]],
    read=read,
)
