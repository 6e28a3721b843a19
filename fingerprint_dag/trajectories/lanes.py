"""Lane changes, told from tracking flicker."""

from collections import defaultdict

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.trajectories.quality import Tally
from fingerprint_dag.trajectories.runs import Runs, changes, track_starts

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


def number_lanes(rows: pl.DataFrame) -> pl.DataFrame:
    """SUMO counts lanes from the right, anew on each edge. This gives a lane one number along the road, 1 leftmost.

    `new_edge` marks the rows that enter an edge, where no lane change is counted.
    """
    if "edge" not in rows.columns:
        return rows
    edge, lane = pl.col("edge"), pl.col("lane")
    rows = rows.with_columns(new_edge=(edge != edge.shift()).fill_null(False) & ~pl.Series(track_starts(rows)))
    crossings = (
        rows.select("edge", "new_edge", previous=edge.shift(), step=lane.shift() - lane)
        .filter("new_edge")
        .group_by("previous", "edge", "step")
        .len()
        .sort("len", "previous", "edge", "step", descending=True)
    )
    neighbours = defaultdict(list)
    for previous, entered, step, _ in crossings.iter_rows():
        neighbours[previous].append((entered, step))
        neighbours[entered].append((previous, -step))
    highest = dict(rows.group_by("edge").agg(lane.max()).drop_nulls().sort("edge").iter_rows())
    leftmost: dict[str, int] = {}  # for each edge, the index that lane 1 has or would have on it
    for start in highest:
        if start not in leftmost:
            offsets = _offsets(start, neighbours)
            top = max(highest[name] + offset for name, offset in offsets.items())
            leftmost |= {name: top - offset for name, offset in offsets.items()}
    return rows.with_columns(lane=edge.replace_strict(leftmost, default=None, return_dtype=pl.Int16) - lane + 1).drop(
        "edge"
    )


def _offsets(start: str, neighbours: dict[str, list[tuple[str, int]]]) -> dict[str, int]:
    """For each edge connected to `start`, what turns its lane indices into those of `start`."""
    offsets, queue = {start: 0}, [start]
    for edge in queue:
        for other, step in neighbours[edge]:
            if other not in offsets:
                offsets[other] = offsets[edge] + step
                queue.append(other)
    return offsets
