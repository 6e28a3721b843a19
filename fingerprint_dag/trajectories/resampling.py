"""From a source's own rate to 10 Hz."""

import numpy as np
import polars as pl

from fingerprint_dag.schema import FRAME_RATE_HZ
from fingerprint_dag.sources.parts import BadContentError, require_rate
from fingerprint_dag.trajectories.quality import Tally
from fingerprint_dag.trajectories.runs import Runs, changes, track_starts

# In frames. Times written to the millisecond lie this close to the frame they mean.
_ON_TIME = 0.011
_OF_THE_LEADER = ("spacing", "gap", "time_headway")


def resample(rows: pl.DataFrame, tick_s: float, tally: Tally) -> pl.DataFrame:
    """The rows with `frame` in tenths of a second. Quantities are interpolated, but never across a missing sample."""
    in_frames = tick_s * FRAME_RATE_HZ == 1
    if in_frames and 2 * np.count_nonzero(track_starts(rows)) < rows.height:
        return rows
    time = rows["frame"].to_numpy() * (tick_s * FRAME_RATE_HZ)
    is_first = changes(rows["vehicle"].to_numpy())
    pauses = np.diff(time, prepend=time[0])
    steps = pauses[~is_first]
    step = float(np.median(steps)) if len(steps) else 1.0
    if in_frames and (len(steps) < 10 or step == 1 or step > steps.min()):
        return rows  # scattered frames, rather than a lower rate
    require_rate(round(step / FRAME_RATE_HZ, 3))

    spans = Runs.starting(is_first | (pauses > 1.5 * step))
    first, last = np.ceil(time[spans.starts] - _ON_TIME), np.floor(time[spans.ends] + _ON_TIME)
    counts = (last - first + 1).astype(np.intp)
    if not counts.any():
        raise BadContentError("no vehicle is seen for a tenth of a second. Check the rate and the unit of time.")
    frames = Runs(counts.cumsum() - counts, counts)
    frame = np.arange(counts.sum()) + frames.spread(first - frames.starts)
    # With the spans laid end to end, one interpolation finds every frame's place among the rows.
    shift = np.cumsum(counts + 4) - last
    place = np.interp(frame + frames.spread(shift), time + spans.spread(shift), np.arange(rows.height))
    place = np.clip(place, frames.spread(spans.starts), frames.spread(spans.ends)).round(3)
    before, after, nearest = (rows[pick(place).astype(np.uint32)] for pick in (np.floor, np.ceil, np.round))
    weight = pl.Series(place % 1)

    def between(name: str) -> pl.Expr:
        low, high = before[name], after[name]
        value = pl.lit((low + weight * (high - low)).cast(low.dtype))
        if name in _OF_THE_LEADER:
            same_leader = before["leader"].eq_missing(after["leader"]) if "leader" in rows.columns else True
            value = pl.when((low > 0) & (high > 0) & (high < 2 * low) & (low < 2 * high) & same_leader).then(value)
        return value.fill_null(pl.col(name)).alias(name)

    note = f"Resampled from {FRAME_RATE_HZ / step:.3g} Hz to 10 Hz." if abs(step - 1) > 0.05 else None
    tally.add("dropped_by_resampling", rows.height - len(frame), note)
    quantities = (name for name, dtype in rows.schema.items() if dtype.is_float())
    return nearest.with_columns(*map(between, quantities), frame=pl.Series(frame).cast(pl.Int32))
