"""Where a log's tracks and trips begin and end. Parked time belongs to none."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fingerprint_dag.schema import FRAME_RATE_HZ
from fingerprint_dag.sources.parts import TRIP_PAUSE_S
from fingerprint_dag.trajectories.logs.signals import DROP_OUT_S, ON_TIME_S, Flags, Floats, Signal, travelled
from fingerprint_dag.trajectories.merging.motion_samples import TELLING_SPEED_MPS
from fingerprint_dag.trajectories.runs import Runs, changes

# The shortest stop that travel surveys take for parking. Waits at signals and in jams are shorter.
PARKED_S = 120
_PARKED_AT_AN_END_S = 20  # of a log, where standing is no wait in traffic
_MARGIN_S = 2  # of a stop that is kept, which shows the vehicle come to rest and set off
# A parked receiver's speed flickers, but never adds up to a car's length at a stretch.
_FLICKER_MPS = 0.4
_SHORTEST_MOVE_M = 5


@dataclass(frozen=True)
class DrivenFrames:
    """The frames of one log in which it was not parked."""

    frame: NDArray[np.int64]
    tracks: Runs
    trip: NDArray[np.intp]  # of each track, counted from 0
    parked_rows: int

    @classmethod
    def of(cls, speed: Signal, jumps_s: Floats, row_time: Floats) -> "DrivenFrames":
        """`speed` is a result of `with_standstills`. A track also ends at each of the moments `jumps_s`."""
        time, moving = speed.time, _moving(speed)
        stopped = np.maximum.accumulate(np.where(moving, time, -np.inf))
        sets_off = np.minimum.accumulate(np.where(moving, time, np.inf)[::-1])[::-1]
        stop_s = np.minimum(sets_off, time[-1]) - np.maximum(stopped, time[0])
        parked = stop_s >= np.where(np.isinf(sets_off - stopped), _PARKED_AT_AN_END_S, PARKED_S)
        kept = ~parked | (np.minimum(time - stopped, sets_off - time) <= _MARGIN_S)
        parked_rows = 0 if kept.all() else np.count_nonzero(np.interp(row_time, time, kept) == 0)
        waiting = ((speed.values == 0) & ~parked)[kept]
        time, stop_s = time[kept], stop_s[kept]
        pause_s = np.diff(time, prepend=-np.inf)
        lost = (pause_s > DROP_OUT_S) & ~(waiting & np.roll(waiting, 1))
        spans = Runs.starting(lost | changes(np.searchsorted(jumps_s, time)))
        first = np.ceil((np.maximum(time[spans.starts], row_time[0]) - ON_TIME_S) * FRAME_RATE_HZ).astype(np.int64)
        counts = np.floor((time[spans.ends] + ON_TIME_S) * FRAME_RATE_HZ).astype(np.int64) - first + 1
        trip = np.cumsum((lost & (np.maximum(pause_s, stop_s) >= TRIP_PAUSE_S))[spans.starts])
        seen = (counts > 0) & (spans.lengths > 1)
        tracks = Runs(counts[seen].cumsum() - counts[seen], counts[seen])
        frame = np.arange(counts[seen].sum()) + tracks.spread(first[seen] - tracks.starts)
        return cls(frame, tracks, changes(trip[seen]).cumsum() - 1, int(parked_rows))


def with_standstills(speed: Signal) -> Signal:
    """Many loggers write no rows while the vehicle stands. A long pause between two low speeds is such a standstill."""
    slow = speed.values < TELLING_SPEED_MPS
    pauses = np.flatnonzero((np.diff(speed.time) > DROP_OUT_S) & slow[:-1] & slow[1:])
    if not len(pauses):
        return speed
    places, moments = np.repeat(pauses + 1, 2), np.c_[speed.time[pauses] + 1, speed.time[pauses + 1] - 1].ravel()
    time, values = np.insert(speed.time, places, moments), np.insert(speed.values, places, 0)
    return Signal(time, values, np.insert(speed.rows, places, speed.rows[places]), speed.period_s)


def _moving(speed: Signal) -> Flags:
    rolling, distance = speed.values > _FLICKER_MPS, travelled(speed)
    spells = Runs.starting(changes(rolling))
    return rolling & spells.spread(distance[spells.ends] - distance[spells.starts] > _SHORTEST_MOVE_M)
