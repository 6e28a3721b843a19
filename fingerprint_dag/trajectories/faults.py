"""Counts of what tracking got wrong. These rows are kept: the counts say how far to trust them."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.schema import FRAME_RATE_HZ, METRES_PER_FOOT
from fingerprint_dag.trajectories.quality import Tally
from fingerprint_dag.trajectories.runs import Runs

_NGSIM_CLIP_MPS2 = 11.2 * METRES_PER_FOOT
_TELLING_DISTANCE_M = 20
_IMPOSSIBLE_JERK_MPS3 = 15.0
# Tracking faults overlap far fewer rows. Metres beside sizes in feet overlap far more.
_MOST_OVERLAPPING = 0.05


def count_faults(
    rows: pl.DataFrame, starts_track: NDArray[np.bool_], vehicles: Runs, id_count: int, tally: Tally
) -> None:
    accel = rows["accel"].to_numpy()
    size = np.abs(accel)
    # Only where nothing exceeds the limit is a value at the limit a clipped one.
    at_limit = np.count_nonzero(size > _NGSIM_CLIP_MPS2 - 0.005)
    beyond = np.count_nonzero(size > _NGSIM_CLIP_MPS2 + 0.005)
    tally.add("accel_clipped_rows", at_limit - beyond if at_limit > 2 * beyond else 0)
    jerky = np.abs(np.diff(accel)) > _IMPOSSIBLE_JERK_MPS3 / FRAME_RATE_HZ
    tally.add("impossible_jerk_rows", np.count_nonzero(jerky & ~starts_track[1:]))
    lengths = np.full(id_count, np.nan, dtype=np.float32)
    lengths[rows["vehicle"].to_numpy()[vehicles.starts]] = rows["length"].gather(vehicles.starts).to_numpy()
    overlaps = rows["spacing"] < pl.Series(lengths, nan_to_null=True).gather(rows["leader"])
    overlapping = int(overlaps.sum())
    many = overlapping > _MOST_OVERLAPPING * overlaps.count()
    note = "Many vehicles overlap the one ahead. Check that positions, spacings and sizes are all in one unit."
    tally.add("overlapping_rows", overlapping, note if many else None)


def compare_speed_with_positions(rows: pl.DataFrame, tracks: Runs, tally: Tally) -> None:
    """A wrong unit or frame rate shows as vehicles that cover more or less road than their speed allows."""
    seconds = (tracks.lengths - 1) / FRAME_RATE_HZ
    driven = np.add.reduceat(rows["speed"].to_numpy(), tracks.starts) / tracks.lengths * seconds
    covered = (rows["position"].gather(tracks.ends) - rows["position"].gather(tracks.starts)).to_numpy()
    if (moving := (np.maximum(driven, covered) > _TELLING_DISTANCE_M) & (covered > 0)).any():
        ratio = np.median(covered[moving] / np.maximum(driven[moving], 1))
        note = f"Vehicles cover {ratio:.2f} times the road that their speeds imply. Check the units and the rate."
        tally.add("speed_disagrees_with_position", not 0.8 < ratio < 1.15, note)
