"""Reported spacings, gaps and time headways, checked against the positions, sizes and speeds beside them."""

import polars as pl

from fingerprint_dag.sources.parts import BadContentError
from fingerprint_dag.sources.report import Conventions
from fingerprint_dag.trajectories.merging.motion_samples import TELLING_SPEED_MPS
from fingerprint_dag.trajectories.quality import QualityReport, quantity

_CHECKED_FRAMES = 300
_LEAST_ROWS = 20
_TOLERANCE_M = 1.0  # well under a car's length, which is what tells a gap from a spacing
_CAR_LENGTHS_M = (2.5, 7.0)  # from a city car to a van, where the leader's length is unknown
_HEADWAY_ERROR = 0.08  # as a share; km/h taken for ft/s, the nearest mix-up of units, is 0.09 off
# Tracking faults overlap a few vehicles. Metres beside sizes in feet overlap far more.
_MOST_OVERLAPPING = 0.1


def reconcile_headways(
    rows: pl.DataFrame, conventions: Conventions, sound_positions: bool, quality: QualityReport
) -> pl.DataFrame:
    """`sound_positions` says that the speeds bear the positions out, so that these can outvote another column."""
    if not {"spacing_m", "gap_m", "time_headway_s"} & set(rows.columns):
        return rows
    pairs = _followers(rows, conventions)
    if "spacing_m" in rows.columns and (meaning := _meaning(pairs, "spacing_m")) != "spacing_m" and meaning:
        return _corrected(rows, "spacing_m", meaning, sound_positions, quality)
    if "gap_m" in rows.columns and (meaning := _meaning(pairs, "gap_m")) != "gap_m" and meaning:
        return _corrected(rows, "gap_m", meaning, sound_positions, quality)
    if "spacing_m" in rows.columns:
        _refuse_overlaps(pairs)
    if {"spacing_m", "time_headway_s", "speed_mps"} <= set(rows.columns):
        speed = pl.col("speed_mps").abs()
        telling = pairs.filter(pl.col("spacing_m") > 0, pl.col("time_headway_s") > 0, speed > TELLING_SPEED_MPS)
        error = telling.select((pl.col("time_headway_s") * speed / pl.col("spacing_m") - 1).abs().median()).item()
        if telling.height >= _LEAST_ROWS and error > _HEADWAY_ERROR:
            quality.add("time_headway_contradicted", 1, "Time headway is not spacing over speed, so it is not used.")
            return rows.drop("time_headway_s")
    return rows


def _followers(rows: pl.DataFrame, conventions: Conventions) -> pl.DataFrame:
    """The rows of some frames, with the `distance_m` from front to front and the `leader_length_m`, where known."""
    frames = rows["frame"].gather_every(rows.height // _CHECKED_FRAMES + 1)
    sample = rows.filter(pl.col("frame").is_in(frames.implode()))
    axes = ["position_m"] if "position_m" in rows.columns else ["x_m", "y_m"]
    lacking = (name for name in (*axes, "length_m") if name not in rows.columns)
    sample = sample.with_columns(pl.lit(None, pl.Float64).alias(name) for name in lacking)
    if "leader" in rows.columns:
        leaders = sample.select("frame", pl.col(*axes, "length_m").name.prefix("leader_"), leader="vehicle")
        sample = sample.join(leaders, on=["frame", "leader"], how="left")
    else:
        lane = ["frame", "lane"] if "lane" in rows.columns else ["frame"]
        ahead = pl.col(*axes, "length_m").shift(-1).over(lane, order_by=axes[0])
        sample = sample.with_columns(ahead.name.prefix("leader_"))
    squares = ((pl.col(f"leader_{axis}") - pl.col(axis)) ** 2 for axis in axes)
    distance = pl.sum_horizontal(squares, ignore_nulls=False).sqrt()
    if conventions.centred:
        distance += ((pl.col("leader_length_m") - pl.col("length_m")) / 2).fill_null(0)
    return sample.with_columns(distance_m=distance)


def _meaning(pairs: pl.DataFrame, column: str) -> str | None:
    """What the column holds by the positions: "spacing_m", "gap_m" or "neither". None where they cannot tell."""
    known = pairs.filter(pl.col(column) > 0, pl.col("distance_m").is_not_null())
    if known.height < _LEAST_ROWS:
        return None
    shortfall = known["distance_m"] - known[column]
    is_length = (shortfall - known["leader_length_m"]).abs() < _TOLERANCE_M
    fits = {
        "spacing_m": shortfall.abs() < _TOLERANCE_M,
        "gap_m": is_length.fill_null(shortfall.is_between(*_CAR_LENGTHS_M)),
    }
    # Where no leader is named, the next vehicle in the file may be another one, so only a close fit proves anything.
    named = "leader" in pairs.columns
    for meaning, fit in fits.items():
        if fit.sum() > (0.5 if named else 0.8) * known.height:
            return meaning
    far_off = shortfall.abs() > 0.35 * known["distance_m"] + _TOLERANCE_M
    return "neither" if named and 2 * far_off.sum() > known.height else None


def _corrected(
    rows: pl.DataFrame, column: str, meaning: str, sound_positions: bool, quality: QualityReport
) -> pl.DataFrame:
    if meaning == "neither" and not sound_positions:
        raise BadContentError(
            f"its {quantity(column)} contradicts the positions of the leaders that it names. "
            "Give both in one unit, or remove the column that is wrong."
        )
    notes = {
        "gap_m": "The positions show that the spacing is from bumper to bumper, so it is read as the gap.",
        "spacing_m": "The positions show that the gap is from front to front, so it is read as the spacing.",
        "neither": f"The {quantity(column)} contradicts both positions and speeds, so it is not used.",
    }
    quality.add(f"{quantity(column)}_contradicted", 1, notes[meaning])
    if meaning != "neither" and meaning not in rows.columns:
        rows = rows.with_columns(pl.when(pl.col(column) > 0).then(column).alias(meaning))
    return rows.drop(column, "time_headway_s", strict=False)


def _refuse_overlaps(pairs: pl.DataFrame) -> None:
    following = pairs.filter(pl.col("spacing_m") > 0)
    overlapping = following.filter(pl.col("spacing_m") < pl.col("leader_length_m").fill_null(pl.col("length_m").min()))
    if overlapping["vehicle"].n_unique() >= 3 and (share := overlapping.height / following.height) > _MOST_OVERLAPPING:
        raise BadContentError(
            f"its spacings contradict its sizes: {share:.0%} of the followers would be inside the vehicle ahead. "
            "Give positions, spacings and sizes in one unit, with spacing from front to front."
        )
