"""One vehicle's log as trips, each in order of time and with one row for each time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.schema import DAY_S
from fingerprint_dag.sources.logs.times import Seconds
from fingerprint_dag.sources.parts import TRIP_PAUSE_S, BadContentError, PartWriter

Rows = NDArray[np.intp]

# Sensors that share a log are written up to this much out of turn.
_OUT_OF_TURN_S = 2
# Fewer rows than this are a glitch of the clock, or a parked logger's sign of life.
_FEWEST_ROWS = 5
# A log in which over this share of steps go back is in no order, so its order says nothing of its clock.
_UNORDERED_SHARE = 0.1
_ODD_EXTRAS = 1.03  # with more rows than this for each stamp, the rows come faster than the clock ticks
_STEADY_STAMPS = 10  # a logger keeps its pace for so many stamps before a row and after it
_MOST_TURNS = 8  # of signals or vehicles that a logger polls one after the other
# No vehicle's speed changes by this much more than an emergency stop on the best tyres allows.
_LEAP_MPS = 5
_HARDEST_STOP_MPS2 = 12
_SAMPLE_ROWS = 5_000
_LONGEST_TRIP_S = 20 * DAY_S  # frames are milliseconds in 32 bits
# Two vehicles differ by more than this in speed or in place; noise does not.
_APART = {"speed": 0.5, "position": 2, "x": 2, "y": 2, "latitude": 2e-5, "longitude": 2e-5}


@dataclass(frozen=True)
class Trip:
    rows: pl.DataFrame
    seconds: Seconds


def split_trips(rows: pl.DataFrame, seconds: Seconds, on_dial: bool, out: PartWriter) -> list[Trip]:
    """Cut where the clock restarts or pauses for long."""
    steps = np.diff(seconds)
    if ((steps > 0) & (steps <= TRIP_PAUSE_S)).all() and seconds[-1] - seconds[0] <= _LONGEST_TRIP_S:
        return [_of_one_quantity(Trip(rows, seconds))]
    if np.count_nonzero(steps < 0) > 10 * np.count_nonzero(steps > 0):  # the latest row comes first
        rows, seconds, steps = rows.reverse(), seconds[::-1], -steps[::-1]
    runs = [np.arange(len(seconds))]
    if np.mean(steps < -_OUT_OF_TURN_S) <= _UNORDERED_SHARE:
        seconds = _unwrapped(seconds, on_dial)
        runs = _between_restarts(seconds, rows)
    in_order = (run[np.argsort(seconds[run], kind="stable")] for run in runs)
    stretches = [stretch for run in in_order for stretch in _between_pauses(run, seconds, rows)]
    kept = [stretch for stretch in stretches if len(stretch) >= _FEWEST_ROWS] or [max(stretches, key=len)]
    if len(stretches) > _FEWEST_ROWS and len(kept[0]) < _FEWEST_ROWS:
        raise BadContentError("its rows are minutes apart or more. Check the unit of time (map_time_unit).")
    trips = [_of_one_quantity(_with_distinct_times(Trip(rows[each], seconds[each]), out)) for each in kept]
    note = "A few rows whose time lies far from all others were dropped."
    out.count("dropped_stray_time", len(seconds) - sum(map(len, kept)), note)
    return trips


def _unwrapped(seconds: Seconds, on_dial: bool) -> Seconds:
    """Counting on where the clock starts again at midnight; or, on a dial, after 12 hours or after one."""
    steps, turns = np.diff(seconds, prepend=seconds[0]), np.zeros(len(seconds))
    longest_steps = {DAY_S: TRIP_PAUSE_S} | ({DAY_S / 2: TRIP_PAUSE_S, DAY_S / 24: _OUT_OF_TURN_S} if on_dial else {})
    for period, longest in longest_steps.items():
        turns[(steps >= -period) & (steps <= longest - period)] = period
    return seconds + turns.cumsum()


def _between_restarts(seconds: Seconds, rows: pl.DataFrame) -> list[Rows]:
    """A step back is no restart if it is one of a few rows, or leads to rows that repeat or adjoin the earlier ones."""
    steps_back = np.flatnonzero(np.diff(seconds) < -_OUT_OF_TURN_S) + 1
    content = rows.with_columns(pl.Series("seconds", seconds)).hash_rows().to_numpy() if len(steps_back) else seconds
    starts = [0]
    for step, end in pairwise([*steps_back, len(seconds)]):
        before, after = seconds[starts[-1] : step], seconds[step:end]
        earlier = content[step:end][after < before[-_FEWEST_ROWS:].min()]
        if len(earlier) < _FEWEST_ROWS or 0 < before.min() - after.max() <= _OUT_OF_TURN_S:
            continue
        if np.isin(earlier, content[starts[-1] : step]).mean() < 0.9:
            starts.append(step)
    return np.split(np.arange(len(seconds)), starts[1:])


def _between_pauses(run: Rows, seconds: Seconds, rows: pl.DataFrame) -> Iterator[Rows]:
    for stretch in np.split(run, np.flatnonzero(np.diff(seconds[run]) > TRIP_PAUSE_S) + 1):
        # A logger that never pauses is cut where the vehicle last stood.
        while (end := np.searchsorted(seconds[stretch], seconds[stretch[0]] + _LONGEST_TRIP_S)) < len(stretch):
            stands = rows["speed"].to_numpy()[stretch[:end]] == 0 if "speed" in rows else False
            head, stretch = np.split(stretch, [np.flatnonzero(stands).max(initial=0) or end])
            yield head
        yield stretch


def _with_distinct_times(trip: Trip, out: PartWriter) -> Trip:
    """Rows share a time where they are copies, where the clock is coarser than the rows, or by an odd extra fix."""
    rows, seconds = trip.rows, trip.seconds
    stamps, counts = np.unique(seconds, return_counts=True)
    if len(stamps) == len(seconds):
        return trip
    is_first = rows.select(pl.struct(pl.all(), pl.Series("seconds", seconds)).is_first_distinct()).to_series()
    if is_first.sum() == len(stamps):
        out.count("dropped_duplicate", len(seconds) - len(stamps))
        return Trip(rows.filter(is_first), stamps)
    tick = float(np.median(np.diff(stamps))) if len(stamps) > 1 else np.inf
    # A stamp that comes early or late leaves its own second empty, and adds no row to the log.
    slots = len(stamps) + np.count_nonzero(np.round(np.diff(stamps) / tick) == 2)
    if max(column.count() for column in rows if column.dtype.is_float()) < max(_ODD_EXTRAS * slots, slots + 3):
        return _without_extra_rows(trip, tick, out)
    usual = round(np.median(counts))
    _require_one_vehicle(rows, max(usual, 2))
    if tick > _OUT_OF_TURN_S:
        raise BadContentError("its times are too coarse for its rows, as a spreadsheet rounds them. Give the original.")
    out.note("times_spread", "Several rows share each time, so they were spread at a steady pace.")
    return Trip(rows, _spread(stamps, counts, tick, usual))


def _spread(stamps: Seconds, counts: Rows, tick: float, usual: int) -> Seconds:
    """Beside a pause, a stamp has fewer rows because the logger ran for only a part of it."""
    gaps = np.diff(stamps, prepend=-np.inf, append=np.inf)
    resumes, pauses = gaps[:-1] > 1.5 * tick, gaps[1:] > 1.5 * tick
    slots = np.where(resumes | pauses, np.maximum(counts, usual), counts)
    slot = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts - (slots - counts) * resumes, counts)
    stamp = np.repeat(stamps, counts)
    even = stamp + slot * np.repeat(np.minimum(gaps[1:], tick) / slots, counts)
    # At 2.5 Hz, stamps have two rows and three in turn, though the rows come steadily.
    stretches = np.split(even, (counts.cumsum() - counts)[resumes][1:])
    steady = np.concatenate([_moving_average(each, _STEADY_STAMPS * usual) for each in stretches])
    return np.sort(np.where((steady > stamp - tick / 2) & (steady < stamp + tick), steady, even))


def _moving_average(seconds: Seconds, reach: int) -> Seconds:
    """Triangular, and mirrored at the ends so that a steady pace stays as it is."""
    weights = np.bartlett(2 * reach + 1)
    padded = np.pad(seconds - seconds[0], reach, mode="reflect", reflect_type="odd")
    return seconds[0] + np.convolve(padded, weights / weights.sum(), mode="valid")


def _without_extra_rows(trip: Trip, tick: float, out: PartWriter) -> Trip:
    """Of two rows, one belongs to a neighbouring time that has none. Otherwise the first value of each column holds."""
    seconds = trip.seconds.copy()
    gaps = np.diff(seconds, prepend=seconds[0], append=seconds[-1]) / tick
    second = np.flatnonzero(gaps[1:-1] == 0) + 1
    is_early, is_late = gaps[second + 1].round() == 2, gaps[second - 1].round() == 2
    seconds[second[is_early]] += tick
    seconds[second[is_late & ~is_early] - 1] -= tick
    by_time = trip.rows.group_by(pl.Series("seconds", seconds), maintain_order=True)
    rows = by_time.agg(pl.all().drop_nulls().first())
    out.count("dropped_duplicate", len(seconds) - rows.height)
    return Trip(rows.drop("seconds"), rows["seconds"].to_numpy())


def _require_one_vehicle(rows: pl.DataFrame, rows_a_stamp: int) -> None:
    """One vehicle's row is more like the next row than like the one a whole stamp later."""
    for name in _APART.keys() & rows.columns:
        values = rows[name].filter(rows[name] > 0) if name == "speed" else rows[name].drop_nulls()
        to_next, to_later = (values.diff(lag).abs().median() for lag in (1, rows_a_stamp))
        if isinstance(to_next, float) and isinstance(to_later, float) and to_next > max(1.3 * to_later, _APART[name]):
            raise BadContentError(
                "rows of one time contradict each other: one vehicle is in two states at once. "
                "If it holds several vehicles, trips or signals, map the column that tells them apart as `vehicle`."
            )


def _of_one_quantity(trip: Trip) -> Trip:
    """Refuses a log in which each row holds another signal or vehicle. Its speed shows that, or else its places."""
    if "speed" in trip.rows.columns:
        speed = trip.rows["speed"].to_numpy()
        speed, seconds = speed[speed > 0], trip.seconds[speed > 0]
        impossible = np.abs(np.diff(speed)) > _LEAP_MPS + _HARDEST_STOP_MPS2 * np.diff(seconds)
        leaps = np.count_nonzero(impossible) > max(len(impossible) / 3, _FEWEST_ROWS)
        mixed = ["speed"] if leaps or _takes_turns(speed, _APART["speed"]) else []
    else:
        places = (name for name in _APART if name in trip.rows.columns)
        mixed = [name for name in places if _takes_turns(trip.rows[name].drop_nulls().to_numpy(), _APART[name])]
    if mixed:
        raise BadContentError(
            f"its {mixed[0]} leaps from row to row, as if each row held another signal or vehicle. Export it with one "
            "column for each signal, or keep only the rows of the speed; or map `vehicle`."
        )
    return trip


def _takes_turns(values: NDArray[np.floating], apart: float) -> bool:
    """Whether a row is far less like the next than like one a few rows on, as when sources are polled in turn."""
    if len(values) < 10 * _MOST_TURNS:
        return False
    sample = values[:_SAMPLE_ROWS]
    to_next, *to_later = (np.abs(sample[lag:] - sample[:-lag]).mean() for lag in range(1, _MOST_TURNS))
    return bool(to_next > 5 * max(min(to_later), apart))


def follow_each_other(trips: Sequence[Trip]) -> bool:
    return all(earlier.seconds[-1] < later.seconds[0] for earlier, later in pairwise(trips))
