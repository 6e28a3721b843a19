"""Lane changes, told from tracking flicker."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.trajectories.quality import Tally
from fingerprint_dag.trajectories.runs import Runs, changes

_UNKNOWN = np.iinfo(np.int16).min


def settle_lanes(rows: pl.DataFrame, starts_track: NDArray[np.bool_], min_stay: int, tally: Tally) -> pl.DataFrame:
    """With `lane_change`, and with each short stay in a lane, other than a track's first, given to the lane before."""
    if "lane" not in rows.columns:
        return rows
    lane = rows["lane"].fill_null(_UNKNOWN).to_numpy()
    if rows["lane"].has_nulls():  # an empty cell continues the lane before it
        lane = lane[np.maximum.accumulate(np.where(starts_track | (lane != _UNKNOWN), np.arange(len(lane)), 0))]
    stays = Runs.starting(starts_track | changes(lane))
    entered = lane[stays.starts]
    is_first = starts_track[stays.starts] | np.roll(entered == _UNKNOWN, 1)
    is_real = is_first | (stays.lengths >= min_stay)
    settled = entered[np.maximum.accumulate(np.where(is_real, np.arange(len(stays)), 0))]
    change = np.zeros(len(lane), dtype=bool)
    change[stays.starts] = changes(settled) & ~is_first
    if "new_edge" in rows.columns:
        change &= ~rows["new_edge"].to_numpy()
    tally.add("lane_flickers", (settled != entered).sum())
    tally.add("lane_changes", change.sum())
    rows = rows.with_columns(lane=stays.spread(settled), lane_change=change)
    if (settled == _UNKNOWN).any():
        rows = rows.with_columns(pl.when(pl.col("lane") != _UNKNOWN).then(pl.col("lane", "lane_change")))
    return rows
