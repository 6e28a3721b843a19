"""Class, size, direction, reference point, speed and acceleration, brought to our definitions."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.schema import FRAME_RATE_HZ
from fingerprint_dag.sources.report import Conventions
from fingerprint_dag.trajectories.quality import QualityReport, quantity
from fingerprint_dag.trajectories.runs import Runs, changes
from fingerprint_dag.trajectories.tracks.bounds import DIP_MPS
from fingerprint_dag.trajectories.tracks.travel import smoothed_motion

# A standing vehicle's position jitters. It has to move further than this to show its direction.
_JITTER_M = 2.0
# A track that goes this far has a direction of its own, whatever the vehicle's other tracks do.
_OWN_DIRECTION_M = 20.0
_PLACES = ("position_m", "lateral_m")
_LARGEST = {"class": 100, "length_m": 100, "width_m": 10}  # a larger value is a code for "unknown"
_LOOKS = np.linspace(0, 1, 5)


def with_steady_facts(rows: pl.DataFrame) -> pl.DataFrame:
    """With one class and size for each vehicle: the median of five of its rows, which no stray cell sways."""
    vehicles = Runs.of(rows["vehicle"])
    for name in _LARGEST.keys() & rows.columns:
        column, runs = rows[name], vehicles
        if column.has_nulls():
            counts = vehicles.count(column.is_not_null().to_numpy())
            column, runs = column.drop_nulls(), Runs(counts.cumsum() - counts, counts)
        looks = runs.starts[:, None] + (_LOOKS * (runs.lengths[:, None] - 1)).round().astype(np.intp)
        seen = np.append(column.to_numpy(), 0) if rows[name].has_nulls() else column.to_numpy()
        usual = np.median(seen[looks], axis=1)
        usual = np.where((runs.lengths > 0) & (usual > 0) & (usual <= _LARGEST[name]), usual, np.nan)
        steady = pl.Series(name, usual, nan_to_null=True).cast(column.dtype)
        spread = pl.Series(name, vehicles.spread(steady.fill_null(0).to_numpy()))
        rows = rows.with_columns(spread.replace(0, None) if steady.has_nulls() else spread)
    return rows


def orient(rows: pl.DataFrame, tracks: Runs, conventions: Conventions) -> pl.DataFrame:
    """With `direction`, with `position_m` that of the front and rising in that direction, and no speed below 0."""
    sign = _displacement_signs(rows, tracks)
    if conventions.signed and "speed_mps" in rows:
        vehicles = Runs.of(rows["vehicle"])
        against = vehicles.sum(rows["speed_mps"].to_numpy()) < -_JITTER_M * FRAME_RATE_HZ
        sign[(sign == 0) & against[vehicles.holding(tracks.starts)]] = -1
        if against.any():
            forward = pl.Series(vehicles.spread(np.where(against, -1, 1).astype(np.int8)))
            rows = rows.with_columns(rows[name] * forward for name in ("speed_mps", "accel_mps2") if name in rows)
    if "speed_mps" in rows and (rows["speed_mps"] < 0).any():
        speed = pl.col("speed_mps")
        rows = rows.with_columns(pl.when(speed > -DIP_MPS).then(speed.clip(0)).otherwise(-speed))
    sign = _with_standing_tracks(sign, rows, tracks)
    rows = rows.with_columns(direction=tracks.spread(sign))
    if (sign < 0).any():
        rows = rows.with_columns(pl.col(name) * pl.col("direction") for name in _PLACES if name in rows)
    if conventions.centred and "position_m" in rows and "length_m" in rows:
        half = pl.col("length_m").fill_null(0) / 2
        rows = rows.with_columns(pl.col("position_m") + half)
        if "x_m" in rows:
            heading = pl.col("heading_rad")
            rows = rows.with_columns(
                pl.col("x_m") + (half * heading.cos()).fill_null(0), pl.col("y_m") + (half * heading.sin()).fill_null(0)
            )
    return rows


def _displacement_signs(rows: pl.DataFrame, tracks: Runs) -> NDArray[np.int8]:
    """For each track, which way its position goes; 0 where neither it nor the vehicle's other tracks show that."""
    if "position_m" not in rows:
        return np.zeros(len(tracks), dtype=np.int8)
    position = rows["position_m"].to_numpy()
    if rows["position_m"].has_nulls():
        position = tracks.filled(position, ~np.isnan(position))
    moved = np.nan_to_num(position[tracks.ends] - position[tracks.starts])
    if "speed_mps" in rows:
        moved[np.abs(np.add.reduceat(rows["speed_mps"].to_numpy(), tracks.starts)) < _JITTER_M * FRAME_RATE_HZ] = 0
    vehicles = Runs.starting(changes(rows["vehicle"].to_numpy()[tracks.starts]))
    moved = np.where(np.abs(moved) > _OWN_DIRECTION_M, moved, vehicles.spread(vehicles.sum(moved)))
    return (np.sign(moved) * (np.abs(moved) > _JITTER_M)).astype(np.int8)


def _with_standing_tracks(sign: NDArray[np.int8], rows: pl.DataFrame, tracks: Runs) -> NDArray[np.int8]:
    """A track that never moves faces the way of those that drive nearest to it across the road."""
    across = next((name for name in ("lateral_m", "lane") if name in rows and rows[name].count()), None)
    if across and (sign == 0).any() and (sign < 0).any():
        places = pl.DataFrame(
            {"across": rows[across].cast(pl.Float64)[tracks.starts + tracks.lengths // 2], "sign": sign}
        )
        known = places.with_row_index().drop_nulls().sort("across", "index")
        found = known.filter(sign=0).join_asof(known.filter(pl.col("sign") != 0), on="across", strategy="nearest")
        sign[found["index"].to_numpy()] = found["sign_right"].fill_null(0).to_numpy()
    return np.where(sign == 0, np.int8(1), sign)


def derive_motion(
    rows: pl.DataFrame, tracks: Runs, window: int, quality: QualityReport
) -> tuple[pl.DataFrame, list[str]]:
    """With speed and acceleration for the tracks that lack them, and which of the two were derived anywhere."""
    names = {"speed_mps": "Speed", "accel_mps2": "Acceleration"}
    rows = rows.with_columns(pl.lit(None, pl.Float32).alias(name) for name in names if name not in rows)
    # A few empty cells stay empty: smoothed values among reported ones would be of another kind.
    lacking = {
        name: tracks.spread(2 * tracks.count(rows[name].is_null().to_numpy()) > tracks.lengths)
        for name in names
        if rows[name].has_nulls()
    }
    if not any(flags.any() for flags in lacking.values()):
        return rows, []
    position = rows["position_m"].to_numpy() if "position_m" in rows else np.full(rows.height, np.nan, np.float32)
    speed, track, motion = (
        rows["speed_mps"].to_numpy(),
        rows["track"].to_numpy(),
        np.empty((2, rows.height), np.float32),
    )
    for block in tracks.blocks():
        motion[:, block] = smoothed_motion(position[block], speed[block], track[block], window)
    derived = []
    for (name, title), values in zip(names.items(), motion, strict=True):
        filled = rows[name].fill_null(pl.Series(np.where(lacking.get(name, False), values, np.nan), nan_to_null=True))
        if count := rows[name].null_count() - filled.null_count():
            quality.add(
                f"{quantity(name)}_derived_rows", count, f"{title} is not reported, and was derived from the motion."
            )
            derived.append(name)
        rows = rows.with_columns(filled)
    return rows, derived
