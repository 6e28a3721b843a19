"""Known drivers' trips as arrays, and the folds and stretches by which they are held out."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.fingerprints.signals import WINDOW_S
from fingerprint_dag.fingerprints.tables import Matrix, group_means, vectors, vehicle_numbers
from fingerprint_dag.trajectories.runs import Runs, changes

MOST_FOLDS = 6
MOST_STRETCHES = 3000  # of one length, over all the trips that are held out together
MOST_STRETCHES_A_TRIP = 20
MOST_SAMPLED_TRIPS = 500  # of a fold, to calibrate with and to test an adaptation on

Numbers = NDArray[np.intp]


@dataclass(frozen=True)
class Stretches:
    rows: Matrix
    trip: Numbers
    driver: Numbers
    seconds: NDArray[np.float64]

    @property
    def weights(self) -> NDArray[np.float64]:
        """They add up to 1 in each trip."""
        return 1 / np.bincount(self.trip)[self.trip]


@dataclass(frozen=True)
class Trips:
    """Each array has an entry for each window. A part of the trips keeps the numbers of the whole."""

    names: list[str]
    rows: Matrix
    trip: Numbers
    driver: Numbers  # into `names`
    occasion: Numbers  # trips of one recording share their traffic, so they are held out together
    seconds: NDArray[np.float64]

    @classmethod
    def of(cls, windows: pl.DataFrame, column: str = "fingerprint") -> "Trips":
        """From WINDOWS of one set of signals, all with a driver."""
        windows = windows.sort("driver", "site", "recording", "vehicle_id", maintain_order=True)
        repeat = pl.col("vehicle_id").rle_id().over("driver", "site", "recording")
        first_row = pl.col("index").min().over("site", "recording", "repeat")
        occasion = windows.with_row_index().with_columns(repeat=repeat).select(first_row).to_series()
        return cls(
            windows["driver"].unique(maintain_order=True).to_list(),
            vectors(windows, column),
            vehicle_numbers(windows),
            windows["driver"].rle_id().to_numpy().astype(np.intp),
            occasion.to_numpy().astype(np.intp),
            windows["seconds"].to_numpy(),
        )

    @cached_property
    def runs(self) -> Runs:
        return Runs.starting(changes(self.trip))

    @cached_property
    def counts(self) -> Numbers:
        """Each driver's number of trips."""
        return np.bincount(self.driver[self.runs.starts], minlength=len(self.names))

    def means(self) -> Matrix:
        """Each driver's. A trip counts by the root of its length, since its own circumstances never average out."""
        return group_means(self.rows, self.driver, self.runs.spread(self.runs.lengths**-0.5))

    def where(self, kept: NDArray[np.bool_]) -> "Trips":
        return Trips(
            self.names, self.rows[kept], self.trip[kept], self.driver[kept], self.occasion[kept], self.seconds[kept]
        )

    def folds(self) -> Iterator[tuple["Trips", "Trips"]]:
        """Those known and those held out. Every driver stays known, so one with a single trip is never held out."""
        fold = np.unique(self.occasion, return_inverse=True)[1] % MOST_FOLDS
        for number in range(MOST_FOLDS):
            known_otherwise = np.bincount(self.driver, fold != number, len(self.names)) > 0
            if (held_out := (fold == number) & known_otherwise[self.driver]).any():
                yield self.where(~held_out), self.where(held_out)

    def sample(self) -> "Trips":
        """Evenly spaced ones among very many. Each held-out trip is compared with every driver, which adds up."""
        return self.where(self.runs.numbers() % -(-len(self.runs) // MOST_SAMPLED_TRIPS) == 0)

    def halved(self) -> "Trips":
        """Each trip that is long enough as two, less the windows between them, which overlap both."""
        lengths = self.runs.spread(self.runs.lengths)
        middle = np.arange(len(self.trip)) - self.runs.spread(self.runs.starts) - lengths // 2
        long = lengths >= 6
        late = (long & (middle > 0)).astype(np.intp)
        return replace(self, trip=2 * self.trip + late, occasion=late).where(~long | (middle > 0) | (middle < -1))

    def stretches(self, seconds: float, or_whole: bool = False) -> Stretches:
        """Spread evenly over each trip. A shorter trip gives none, or itself with `or_whole`."""
        runs = self.runs
        total = np.add.reduceat(self.seconds, runs.starts)
        hop = np.maximum(total - WINDOW_S, 1) / np.maximum(runs.lengths - 1, 1)
        size = np.minimum((seconds - WINDOW_S + 0.5) // hop + 1, runs.lengths).astype(np.intp)
        most = np.clip(MOST_STRETCHES // len(runs), 1, MOST_STRETCHES_A_TRIP)
        counts = np.minimum(runs.lengths - size + 1, most) * (or_whole | (total >= seconds - 0.5))
        each = Runs(counts.cumsum() - counts, counts)
        place = np.arange(counts.sum()) - each.spread(each.starts)
        first = each.spread(runs.starts) + place * each.spread(runs.lengths - size) // each.spread(counts - 1).clip(1)
        sums, size = np.pad(self.rows.cumsum(axis=0), ((1, 0), (0, 0))), each.spread(size)
        means = (sums[first + size] - sums[first]) / size[:, None]
        return Stretches(means, self.trip[first], self.driver[first], each.spread(np.minimum(total, seconds)))
