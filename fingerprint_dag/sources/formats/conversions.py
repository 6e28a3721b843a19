"""What several formats give in another form than parts have: times, runs, classes, and motion by axis."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from fingerprint_dag.sources.parts import CLASS_CODES, BadContentError, PartWriter, require_rate
from fingerprint_dag.sources.report import Part

TICK_S = 0.001
STRAY_SHARE = 0.02  # of the rows may have a bad time, such as a logger's first ones, before its clock is set
# Slower than this, the direction of the velocity is noise.
_DIRECTED_MPS = 0.1
_USUAL_NAMES = {
    "car": ("car", "passenger"),
    "motorcycle": ("motorcycle", "motorbike", "moped"),
    "truck": ("truck", "hgv", "bus", "coach", "truck_bus", "trailer", "van", "delivery", "tram"),
    "other": ("other", "pedestrian", "person", "bicycle", "cyclist", "scooter", "pedestrian/bicycle", "animal"),
}
USUAL_CLASSES = {name: kind for kind, names in _USUAL_NAMES.items() for name in names}


def with_ticks(rows: pl.DataFrame, out: PartWriter) -> pl.DataFrame:
    """With `frame` in milliseconds in place of `time` in seconds. Cleaning resamples it."""
    rows = rows.clone()
    ticks = pl.Series("frame", np.round(rows.drop_in_place("time").to_numpy() / TICK_S)).cast(pl.Int32, strict=False)
    if ticks.null_count() > 1 + STRAY_SHARE * rows.height:
        raise BadContentError("its times span more than 24 days. Check the unit of time, or split the file.")
    out.count("dropped_stray_time", ticks.null_count(), "Rows whose time lies weeks from the others were dropped.")
    rows = rows.hstack([ticks])
    return rows.drop_nulls("frame") if ticks.has_nulls() else rows


def clock_seconds(time: pl.Expr) -> pl.Expr:
    """From `[days:]hours:minutes:seconds`."""
    fields = time.str.strip_chars().str.replace(",", ".").str.split(":").cast(pl.List(pl.Float64), strict=False).list
    days = pl.when(fields.len() > 3).then(fields.first()).otherwise(0)
    hours, minutes, seconds = (fields.get(place, null_on_oob=True) for place in (-3, -2, -1))
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds


def require_fine_steps(rows: pl.DataFrame) -> None:
    """Refuses coarse data at its first batch, where every time lies on one coarse grid."""
    steps = rows["frame"].unique().sort().diff().drop_nulls()
    if steps.len() >= 3 and steps.min() == steps.median():
        require_rate(steps.sort()[0] * TICK_S)


def runs_of(rows: pl.DataFrame, part: Part) -> list[tuple[Part, pl.DataFrame]]:
    """The rows, split by their `run` column into recordings named after it."""
    if "run" not in rows.columns:
        return [(part, rows)]
    runs = rows.with_columns(pl.col("run").str.strip_chars().str.strip_suffix(".0").fill_null(""))
    groups = runs.partition_by("run", as_dict=True, include_key=False)
    return [(of_run(part, run), group) for (run,), group in groups.items()]


def of_run(part: Part, run: str) -> Part:
    return part.model_copy(update={"name": f"{part.name} run {run}", "run": run}) if run else part


def class_codes(values: pl.Expr, classes: Mapping[str, str]) -> pl.Expr:
    """A source's class names as codes. Those that are neither in `classes` nor usual are unknown."""
    known = USUAL_CLASSES | {value.strip().lower().removesuffix(".0"): name for value, name in classes.items()}
    codes = {value: CLASS_CODES[name] for value, name in known.items()}
    plain = values.str.strip_chars().str.strip_suffix(".0").str.to_lowercase()
    return plain.replace_strict(codes, default=None, return_dtype=pl.Int8)


def with_speed_along_path(rows: pl.DataFrame) -> pl.DataFrame:
    """With `speed` and `accel`, unless the file gives them too, in place of `vx`, `vy`, `ax` and `ay`."""
    vx, vy = pl.col("vx"), pl.col("vy")
    speed = (vx**2 + vy**2).sqrt()
    along = pl.when(speed > _DIRECTED_MPS).then((pl.col("ax") * vx + pl.col("ay") * vy) / speed)
    derived = {"speed": (speed, {"vx", "vy"}), "accel": (along.when(speed >= 0).then(0), {"vx", "vy", "ax", "ay"})}
    wanted = {name: value for name, (value, needs) in derived.items() if needs <= {*rows.columns} and name not in rows}
    return rows.with_columns(**wanted).drop("vx", "vy", "ax", "ay", strict=False)
