"""One sensor's readings, at the times at which it took them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from fingerprint_dag.trajectories.runs import Runs, changes
from fingerprint_dag.trajectories.tracks.steps import UNDONE_SHARE, odd_steps

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

# A drop-out up to this long is bridged. In a longer one, a car can stop and set off again.
DROP_OUT_S = 10.0
# Loggers that poll "once a second" take up to this long. A slower sensor misses a whole emergency stop.
SLOWEST_PERIOD_S = 1.5
MISSED_UPDATE = 2.5  # periods between two readings, if one between them was missed
ON_TIME_S = 0.0011  # times written to the millisecond lie this close to the moment that they mean
# How far a trend bends within a step of one second: that of 0.4 g.
_BEND_M = 2.0
_HELD = 1.2  # rows to an update, from which on a sensor has a clock of its own
_PROMPT_S = 0.15  # rows that are closer than this show an update when it happens
_STRAY_START_S = 5.0  # a sensor has settled by then
_PASSES = 4  # of a repair that can uncover more to repair
_FEWEST_FOR_NOISE = 10
_ROUGHNESS_OF_NOISE = 1.65  # the median size of white noise's second difference, 0.6745 √6 deviations


@dataclass(frozen=True)
class Signal:
    time: Floats
    values: NDArray  # points in the plane are complex
    rows: NDArray[np.intp]  # of the log, where each reading was first seen
    period_s: float  # the usual time from one update to the next

    @classmethod
    def of(cls, time: Floats, cells: NDArray, resolution: float) -> "Signal":
        """The readings in a column, whose cells between updates are empty or repeat the last (sample and hold).

        A value that lies on the way between two others was passed, so it lasts as long as the sensor takes to update.
        Steps of the smallest size, up to `resolution`, do not show that: rounding holds a value too.
        """
        rows = np.flatnonzero(~np.isnan(cells))
        time, cells = time[rows], cells[rows]
        if len(rows) < 2:
            return cls(time, cells, rows, np.inf)
        row_s, is_new = median(np.diff(time)), changes(cells)
        if is_new.all():
            return cls(time, cells, rows, row_s)
        holds = Runs.starting(is_new)
        since, steps = time[holds.starts], np.diff(cells[holds.starts])
        until = np.append(since[1:], np.inf)
        clear = np.abs(steps) > min(1.5 * np.abs(steps).min(initial=np.inf), resolution)
        passed = np.zeros(len(holds), dtype=bool)
        passed[1:-1] = clear[:-1] & clear[1:] & ((steps[:-1] * steps[1:].conj()).real > 0)
        passed &= until - since < DROP_OUT_S
        period_s = _period_s((until - since)[passed], row_s)
        # A repeat is a reading too, if the sensor has had time to update and did not merely miss one update.
        steady = ~passed | (until - since > MISSED_UPDATE * period_s)
        margin = np.minimum(time - holds.spread(since), holds.spread(until) - time)
        kept = is_new | (holds.spread(steady) & (margin > 0.9 * period_s))
        kept[-1] = True
        # A logger that comes back from a pause repeats its last value until the sensor answers again.
        pauses = np.cumsum(np.diff(time, prepend=time[0]) > DROP_OUT_S)
        kept &= (pauses == holds.spread(pauses[holds.starts])) | (cells == 0)
        if period_s > _HELD * row_s:  # a value came at some time since the row before, and a period before the next
            unseen_s = np.diff(time, prepend=-np.inf)[holds.starts]
            earliest = since - np.where(unseen_s > _PROMPT_S, 0.99 * unseen_s, 0)
            for _ in range(_PASSES):
                since = np.clip(np.append(since[1:], np.inf) - period_s, earliest, since)
            time = np.where(is_new, holds.spread(since), time)
        return cls(time[kept], cells[kept], rows[kept], period_s)

    def __len__(self) -> int:
        return len(self.time)

    def noise(self, above: float = -np.inf) -> float:
        """The standard deviation of white noise that is as rough as the readings above this value."""
        rough = np.abs(np.diff(self.values, 2))[self.values[1:-1] > above]
        return median(rough) / _ROUGHNESS_OF_NOISE if len(rough) >= _FEWEST_FOR_NOISE else 0.0

    def only(self, kept: Flags) -> "Signal":
        return Signal(self.time[kept], self.values[kept], self.rows[kept], self.period_s)

    def with_values(self, values: NDArray) -> "Signal":
        return replace(self, values=values)

    def at(self, time: Floats, reach_s: float, jumps: Flags | None = None) -> NDArray:
        """Linear interpolation. NaN beyond the ends, and between readings that are more than `reach_s` apart.

        Across a step that `jumps`, the nearer reading serves if no update is missing.
        """
        if len(self) < 2:
            return np.full(len(time), np.nan, self.values.dtype)
        values = np.interp(time, self.time, self.values)
        values[(time < self.time[0] - ON_TIME_S) | (time > self.time[-1] + ON_TIME_S)] = np.nan
        seconds = np.diff(self.time)
        jumps = np.zeros(len(seconds), dtype=bool) if jumps is None else jumps
        unknown = (seconds > reach_s + ON_TIME_S) | (jumps & (seconds >= 1.5 * self.period_s))
        if not (jumps | unknown).any():
            return values
        step = np.searchsorted(self.time[1:-1], time)
        after, before = time - self.time[step], self.time[step + 1] - time
        if jumps.any():
            values = np.where(jumps[step] & ~np.isnan(values), self.values[step + (before <= after)], values)
        return np.where(unknown[step] & (np.minimum(after, before) > ON_TIME_S), np.nan, values)

    def without_glitches(self, jumps_of: Callable[["Signal"], NDArray], longest_s: float) -> tuple["Signal", NDArray]:
        """Without the readings between a jump and its return, and the jumps that remain, as `jumps_of` gives them.

        `jumps_of` has each step's jump, or 0. Of two stretches that contradict each other, the shorter goes.
        """
        signal, jumps = self, jumps_of(self)
        for _ in range(_PASSES):
            if not jumps.any():
                break
            stretches, sizes = Runs.starting(np.append(True, jumps != 0)), jumps[jumps != 0]
            into, out = np.append(np.nan, sizes), np.append(sizes, np.nan)
            returns = np.abs(into + out) < 2 * UNDONE_SHARE * np.maximum(np.abs(into), np.abs(out))
            counts = np.pad(stretches.lengths, 1, constant_values=len(signal))
            shortest = (counts[1:-1] <= counts[:-2]) & (counts[1:-1] <= counts[2:])
            glitch = returns & shortest & (signal.time[stretches.ends] - signal.time[stretches.starts] <= longest_s)
            if not glitch.any():
                break
            signal = signal.only(~stretches.spread(glitch))
            jumps = jumps_of(signal)
        return signal, jumps

    def stray_ends(self, jumps: Flags) -> Flags:
        """The readings that a jump cuts off for a moment at either end, as when a sensor starts up."""
        stray, cuts = np.zeros(len(self), dtype=bool), np.flatnonzero(jumps) + 1
        first = cuts[(self.time[cuts - 1] - self.time[0] < _STRAY_START_S) & (2 * cuts < len(self))]
        last = cuts[(self.time[-1] - self.time[cuts] < _STRAY_START_S) & (2 * cuts > len(self))]
        stray[: first.max(initial=0)] = stray[last.min(initial=len(self)) :] = True
        return stray

    def jumps_from_trend(self, tolerance: float) -> NDArray:
        """For a distance or a place: each step's excess over the trend around it, if no vehicle's bends that much."""
        jumps = np.zeros(max(len(self) - 1, 0), self.values.dtype)
        odd = odd_steps(self.values, self.time, Runs(np.array([0]), np.array([len(self)])), tolerance)
        seconds = self.time[odd.rows] - self.time[odd.rows - 1]
        jumps[odd.rows - 1] = np.where(np.abs(odd.excess) > tolerance + _BEND_M * seconds**2, odd.excess, 0)
        return jumps

    def sudden_changes(self, rate: float, tolerance: float, least_s: float = 0) -> NDArray:
        """Each step, or 0 unless it is more than this rate allows in the time since the last reading, or `least_s`."""
        steps = np.diff(self.values)
        return steps * (np.abs(steps) > rate * np.maximum(np.diff(self.time), least_s) + tolerance)


def _period_s(holds_s: Floats, row_s: float) -> float:
    """From how long values last. Slow rows round that to whole rows, and then only the mean shows a 1 Hz sensor."""
    if not len(holds_s):
        return row_s
    usual_s = max(median(holds_s), row_s)
    return usual_s if row_s < _PROMPT_S else max(usual_s, min(float(holds_s.mean()), 1.0))


def median(values: NDArray) -> float:
    """The upper of the two middle values. `np.median` takes ten times as long on a short log."""
    return float(np.partition(values, len(values) // 2)[len(values) // 2])


def moving_mean(time: Floats, values: Floats, width_s: float) -> Floats:
    """The mean of the known values in a centred window of time; NaN where it has none."""
    first, stop = np.searchsorted(time, time - width_s / 2), np.searchsorted(time, time + width_s / 2, "right")
    counts, sums = np.append(0, np.cumsum(~np.isnan(values))), np.append(0, np.nancumsum(values))
    count = counts[stop] - counts[first]
    return (sums[stop] - sums[first]) / np.where(count, count, np.nan)


def travelled(speed: Signal) -> Floats:
    """The distance at each reading, by the trapezoid rule."""
    return np.append(0, np.cumsum(np.diff(speed.time) * (speed.values[1:] + speed.values[:-1]) / 2))
