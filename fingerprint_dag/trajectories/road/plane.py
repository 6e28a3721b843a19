"""Each vehicle's own course through the plane: where it heads, and how far it has come."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.schema import FRAME_RATE_HZ
from fingerprint_dag.trajectories.runs import Runs
from fingerprint_dag.trajectories.smoothing import smooth
from fingerprint_dag.trajectories.tracks.steps import JUMP_M, odd_steps

_HEADING_FRAMES = 11
_SHOWS_HEADING_MPS = 0.5  # slower than this, jitter decides where a vehicle seems to head
SIDESTEP_M = 2.6  # narrower than a lane, and wider than the kinks where a simulator's edges meet
# A vehicle that goes this far aside within three seconds, and steeply, leaves the road that `position_m` runs along.
_TURNING_M = 5
_TURNING_FRAMES = 30

Points = NDArray[np.complex128]


def points(rows: pl.DataFrame) -> Points:
    return rows["x_m"].to_numpy() + 1j * rows["y_m"].to_numpy()


def headings(rows: pl.DataFrame) -> Points:
    """Unit vectors, NaN for a vehicle that never shows its heading."""
    angle = rows["heading_rad"].to_numpy()
    return (np.cos(angle) + 1j * np.sin(angle)).astype(np.complex128)


def in_plane(rows: pl.DataFrame, tracks: Runs) -> pl.DataFrame:
    """With both `x_m` and `y_m` or neither. A source that measures along one road has them if vehicles leave it."""
    if "x_m" in rows and "y_m" in rows:
        return rows.drop("position_m", "lateral_m", strict=False)
    rows = rows.drop("x_m", "y_m", "heading_rad", strict=False)
    if "lateral_m" in rows and "lane" in rows and _is_constant(rows["lateral_m"]) and not _is_constant(rows["lane"]):
        return rows.drop("lateral_m")  # one value for all lanes only fills the column
    if "position_m" in rows and "lateral_m" in rows:
        looks = np.union1d(np.arange(0, rows.height, _TURNING_FRAMES), np.append(tracks.starts, tracks.ends))
        along, aside, track = (
            np.abs(np.diff(rows[name][looks].to_numpy())) for name in ("position_m", "lateral_m", "track")
        )
        if ((aside > np.maximum(along / 2, _TURNING_M)) & (track == 0)).any():
            return rows.with_columns(
                x_m=pl.col("position_m").cast(pl.Float64), y_m=pl.col("lateral_m").cast(pl.Float64)
            )
    return rows


def _is_constant(values: pl.Series) -> bool:
    return values.min() == values.max()


def course(rows: pl.DataFrame, tracks: Runs) -> pl.DataFrame:
    """`heading_rad`, `distance_m` (driven since the vehicle's first row) and `sidestep` (a lane's width in one frame).

    Distance is taken along the heading, so that neither jitter nor a jump sideways adds to it.
    """
    point, track = points(rows), rows["track"].to_numpy()
    speed = np.abs(rows["speed_mps"].to_numpy()) if "speed_mps" in rows else np.full(rows.height, np.nan)
    odd = odd_steps(point, rows["frame"].to_numpy(), tracks, JUMP_M)
    steps = np.diff(point, prepend=point[0])
    steps[odd.rows], steps[tracks.starts] = odd.expected, 0
    path = np.where(np.isnan(point), np.nan, np.nancumsum(steps))
    east, north = (smooth(axis, track, _HEADING_FRAMES, 1) * FRAME_RATE_HZ for axis in (path.real, path.imag))
    moving = (np.hypot(east, north) > _SHOWS_HEADING_MPS) & ~(speed < _SHOWS_HEADING_MPS / 2)
    heading = tracks.filled(np.arctan2(north, east).astype(np.float32), moving)
    if "heading_rad" in rows:
        heading = np.where(np.isnan(heading), rows["heading_rad"].to_numpy(), heading)
    forward = (steps * np.exp(-1j * heading)).real
    forward = np.where(np.isnan(forward), speed / FRAME_RATE_HZ, forward)
    sidestep = np.zeros(rows.height, dtype=bool)
    sidestep[odd.rows] = np.abs((odd.excess * np.exp(-1j * heading[odd.rows])).imag) > SIDESTEP_M
    distance, vehicles = np.nancumsum(forward), Runs.of(rows["vehicle"])
    distance -= vehicles.spread(distance[vehicles.starts])
    return pl.DataFrame({"heading_rad": heading, "distance_m": distance, "sidestep": sidestep}, nan_to_null=True)
