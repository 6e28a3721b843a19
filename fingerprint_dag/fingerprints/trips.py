"""Known drivers' trips as arrays, and the folds and stretches by which they are held out."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.fingerprints.signals import WINDOW_S, Floats
from fingerprint_dag.fingerprints.tables import Matrix, group_means, matrix_of, vehicle_numbers
from fingerprint_dag.schema import VEHICLE_KEY
from fingerprint_dag.trajectories.runs import Runs, changes

FOLDS = 7
# What is held out together: the first of these that leaves the drivers of enough trips known.
OCCASIONS = {"days": ["day"], "files": ["file"], "recordings": ["site", "recording"], "trips": VEHICLE_KEY}
FEWEST_HELD_OUT = 0.25
MOST_STRETCHES = 300  # of one length, over all the trips that are held out together
MOST_STRETCHES_A_TRIP = 20

Numbers = NDArray[np.intp]


@dataclass(frozen=True)
class TripStretches:
    rows: Matrix
    trip: Numbers
    driver: Numbers
    seconds: NDArray[np.float64]

    @property
    def weights(self) -> NDArray[np.float64]:
        """They add up to 1 in each trip."""
        return 1 / np.bincount(self.trip)[self.trip]

    def impostors_beaten(self, nearness: Matrix) -> NDArray:
        """For each trip, the share of other drivers who are further from its stretches than its own driver."""
        beaten = (nearness < np.take_along_axis(nearness, self.driver[:, None], 1)).sum(axis=1) / (
            nearness.shape[1] - 1
        )
        return np.bincount(self.trip, beaten * self.weights)[np.unique(self.trip)]


@dataclass(frozen=True)
class Trips:
    """A part of the trips keeps the names, the windows and the numbers of the whole."""

    names: list[str]
    occasions: str  # what a fold holds out
    windows: Floats  # (window, dimension)
    number: Numbers  # this and the rest have an entry for each trip
    start: Numbers  # its first window
    count: Numbers
    rows: Matrix  # the mean of its windows
    driver: Numbers  # into `names`
    fold: Numbers  # in which it is held out, if any
    seconds: NDArray[np.float64]

    @classmethod
    def of(cls, windows: pl.DataFrame, column: str) -> "Trips":
        """From windows of one basis, all with a driver."""
        runs = Runs.starting(changes(vehicle_numbers(windows)))
        trips = windows.select(*VEHICLE_KEY, "driver", "day", "file")[runs.starts]
        names, driver = np.unique(trips["driver"].to_numpy(), return_inverse=True)
        rows = matrix_of(windows[column])
        occasions, fold = folds_of(trips)
        means, seconds = _means(rows, runs.starts, runs.lengths), runs.sum(windows["seconds"].to_numpy())
        numbers = np.arange(len(runs))
        return cls(names.tolist(), occasions, rows, numbers, runs.starts, runs.lengths, means, driver, fold, seconds)

    def __len__(self) -> int:
        return len(self.number)

    def means(self) -> Matrix:
        """Each driver's. A trip counts by the root of its length, since its own circumstances never average out."""
        return group_means(self.rows, self.driver, self.count**0.5)

    def own_windows(self) -> Floats:
        return self.windows[_ranges(self.start, self.count)]

    def where(self, kept: NDArray[np.bool_] | Numbers) -> Self:
        names = ("number", "start", "count", "rows", "driver", "fold", "seconds")
        return replace(self, **{name: getattr(self, name)[kept] for name in names})

    def folds(self) -> Iterator[tuple[Self, Self]]:
        """Those known and those held out. Every driver stays known, so one with a single day is never held out."""
        for number in range(FOLDS):
            known_otherwise = np.bincount(self.driver, self.fold != number, len(self.names)) > 0
            if (held_out := (self.fold == number) & known_otherwise[self.driver]).any():
                yield self.where(~held_out), self.where(held_out)

    def holding_out(self, chosen: NDArray[np.bool_], singly: bool = False) -> Self:
        """Only these trips are in a fold: their own, or `singly` each in turn."""
        fold = np.argsort(np.argsort(self.driver, kind="stable")) % FOLDS if singly else self.fold
        return replace(self, fold=np.where(chosen, fold, -1))

    def sample(self, most: int) -> Self:
        """Evenly spaced ones, where there are more."""
        return self.where(np.linspace(0, len(self) - 1, min(max(most, 1), len(self))).astype(np.intp))

    def halved(self) -> Self:
        """Each trip that is long enough as two, which are held out in turn."""
        is_long = self.seconds >= 1.8 * WINDOW_S  # or the halves' windows would overlap much
        both = self.where(np.repeat(np.arange(len(self)), 1 + is_long))
        late, is_cut = ~changes(both.number), is_long.repeat(1 + is_long)
        count = np.where(is_cut, both.count // 2, both.count)
        start = both.start + late * (both.count - count)
        rows, seconds = _means(self.windows, start, count), both.seconds * count / both.count
        number, fold = np.arange(len(both)), late.astype(np.intp)
        return replace(both, number=number, start=start, count=count, rows=rows, fold=fold, seconds=seconds)

    def stretches(self, seconds: float, or_whole: bool = False) -> TripStretches:
        """Spread evenly over each trip, or over a sample of them. A shorter trip gives none, or itself `or_whole`."""
        trips = self.where(or_whole | (self.seconds >= seconds - 0.5)).sample(MOST_STRETCHES)
        hop = np.maximum(trips.seconds - WINDOW_S, 1) / np.maximum(trips.count - 1, 1)
        size = np.minimum((seconds - WINDOW_S + 0.5) // hop + 1, trips.count).astype(np.intp)
        counts = np.minimum(trips.count - size + 1, min(MOST_STRETCHES // max(len(trips), 1), MOST_STRETCHES_A_TRIP))
        each, size = trips.where(np.repeat(np.arange(len(trips)), counts)), size.repeat(counts)
        first = each.start + (2 * _ranges(0 * counts, counts) + 1) * (each.count - size + 1) // (
            2 * counts.repeat(counts)
        )
        return TripStretches(
            _means(self.windows, first, size), each.number, each.driver, np.minimum(each.seconds, seconds)
        )


def folds_of(trips: pl.DataFrame) -> tuple[str, Numbers]:
    """A driver's occasions go to the folds in turn. Trips of one recording share their traffic, and so their fold."""
    for name, columns in OCCASIONS.items():
        places = trips.with_columns(place=pl.struct(columns).rank("dense").over("driver") - 1)
        if name == "trips" or places.select(pl.max("place").over("driver").gt(0).mean()).item() >= FEWEST_HELD_OUT:
            break
    place = pl.col("place") if name == "days" else pl.max("place").over(columns)
    return name, places.select(place).to_series().to_numpy().astype(np.intp) % FOLDS


def _ranges(start: Numbers, count: Numbers) -> Numbers:
    """So many numbers from each start on, end to end."""
    return np.arange(count.sum()) + np.repeat(start - count.cumsum() + count, count)


def _means(rows: Floats, start: Numbers, count: Numbers) -> Matrix:
    from scipy.sparse import csr_array

    shares = np.repeat(1 / count, count).astype(rows.dtype), _ranges(start, count), np.append(0, count.cumsum())
    return (csr_array(shares, (len(start), len(rows))) @ rows).astype(np.float64)
