"""Direction, reference point, speed and acceleration, brought to our definitions."""

import numpy as np
import polars as pl

from fingerprint_dag.schema import FRAME_RATE_HZ
from fingerprint_dag.sources.report import Conventions
from fingerprint_dag.trajectories.quality import Tally
from fingerprint_dag.trajectories.runs import Runs, track_starts
from fingerprint_dag.trajectories.smoothing import smooth

# A standing vehicle's position jitters. It has to move further back than this to count as driving the other way.
_JITTER_M = 2.0
_PLACES = ("position", "lateral")
_VEHICLE_FACTS = ("class", "length", "width")


def fill_vehicle_facts(rows: pl.DataFrame, vehicles: Runs) -> pl.DataFrame:
    """A class or size that only some of a vehicle's rows give holds for the others."""
    partial = [name for name in _VEHICLE_FACTS if name in rows.columns and rows[name].has_nulls()]
    if not partial:
        return rows
    known = rows.group_by("vehicle", maintain_order=True).agg(pl.col(partial).first(ignore_nulls=True))
    return rows.with_columns(pl.col(name).fill_null(known[name].gather(vehicles.numbers())) for name in partial)


def orient(rows: pl.DataFrame, vehicles: Runs, conventions: Conventions) -> pl.DataFrame:
    """With `direction`, and with `position` that of the front and rising in the direction of travel."""
    sign = np.ones(len(vehicles), dtype=np.int8)
    if "position" in rows.columns:
        position = rows["position"]
        moved = position.forward_fill().gather(vehicles.ends) - position.backward_fill().gather(vehicles.starts)
        sign[(moved < -_JITTER_M).fill_null(False).to_numpy()] = -1
    if conventions.signed and "speed" in rows.columns:
        against = np.add.reduceat(rows["speed"].fill_null(0).to_numpy(), vehicles.starts) < 0
        sign[against] = -1
        rows = rows.with_columns(pl.col("speed").abs())
        if "accel" in rows.columns:
            reversed_rows = pl.Series(vehicles.spread(against))  # `when` would take an array one element at a time
            rows = rows.with_columns(pl.when(reversed_rows).then(-pl.col("accel")).otherwise("accel"))
    rows = rows.with_columns(direction=vehicles.spread(sign))
    if (sign < 0).any():
        rows = rows.with_columns(pl.col(name) * pl.col("direction") for name in _PLACES if name in rows.columns)
    if conventions.centred and {"position", "length"} <= set(rows.columns):
        rows = rows.with_columns(pl.col("position") + pl.col("length").fill_null(0) / 2)
    return rows


def derive_motion(rows: pl.DataFrame, window: int, tally: Tally) -> tuple[pl.DataFrame, bool]:
    """With speed and acceleration for the tracks that lack them, and whether any acceleration was derived."""
    accel_derived = False
    for name, order, title in (("speed", 1, "Speed"), ("accel", 2, "Acceleration")):
        if name not in rows.columns:
            rows = rows.with_columns(pl.lit(None, pl.Float32).alias(name))
        if not rows[name].has_nulls():
            continue
        basis, order = ("position", order) if "position" in rows.columns else ("speed", order - 1)
        tracks = Runs.starting(track_starts(rows))
        # A few empty cells stay empty: smoothed values among reported ones would be of another kind.
        lacking = tracks.spread(2 * tracks.count(rows[name].is_null().to_numpy()) > tracks.lengths)
        if not lacking.any() or basis == name:
            continue
        values = smooth(rows[basis].to_numpy(), tracks.numbers(), window, order) * FRAME_RATE_HZ**order
        values = np.where(lacking, np.maximum(values, 0) if name == "speed" else values, np.nan)
        filled = rows[name].fill_null(pl.Series(values, nan_to_null=True).cast(pl.Float32))
        derived = rows[name].null_count() - filled.null_count()
        tally.add(f"{name}_derived_rows", derived, f"{title} is not reported, and was derived from {basis}.")
        accel_derived = name == "accel" and derived > 0
        rows = rows.with_columns(filled)
    return rows, accel_derived
