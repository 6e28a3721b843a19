"""Runs of adjacent rows, such as a vehicle's or a track's. Working on these is far cheaper than grouping."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl
from numpy.typing import NDArray

# Work that needs many temporary columns takes this many rows at a time, which bounds its memory.
BLOCK_ROWS = 250_000
_COLUMNS_AT_ONCE = 4

Rows = NDArray[np.signedinteger]  # their numbers in a table
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Runs:
    starts: NDArray[np.intp]
    lengths: NDArray[np.intp]

    @classmethod
    def starting(cls, is_first: NDArray[np.bool_]) -> "Runs":
        starts = np.flatnonzero(is_first)
        return cls(starts, np.append(starts[1:], len(is_first))[: len(starts)] - starts)

    @classmethod
    def of(cls, values: pl.Series) -> "Runs":
        if values.dtype.is_integer() and not values.has_nulls():
            return cls.starting(changes(values.to_numpy()))
        lengths = values.rle().struct.field("len").to_numpy().astype(np.intp)
        return cls(lengths.cumsum() - lengths, lengths)

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def ends(self) -> NDArray[np.intp]:
        """The last row of each run."""
        return self.starts + self.lengths - 1

    def spread(self, values: NDArray) -> NDArray:
        """One value a run, repeated for each of its rows."""
        return np.repeat(values, self.lengths)

    def numbers(self) -> NDArray[np.uint32]:
        return self.spread(np.arange(len(self), dtype=np.uint32))

    def count(self, flags: NDArray[np.bool_]) -> NDArray[np.intp]:
        return np.add.reduceat(flags, self.starts, dtype=np.intp)

    def sum(self, values: NDArray[np.floating]) -> NDArray[np.float64]:
        """Each run's sum, in which NaN counts as 0."""
        return np.add.reduceat(np.where(np.isnan(values), 0, values), self.starts, dtype=np.float64)

    def filled(self, values: NDArray[np.floating], known: NDArray[np.bool_]) -> NDArray[np.floating]:
        """The known values, carried forward and then backward within each run. NaN in a run that has none."""
        row = np.arange(len(values))
        last = np.maximum.accumulate(np.where(known, row, -1))
        first = self.spread(np.minimum.reduceat(np.where(known, row, len(row)), self.starts))
        return np.append(values, np.array(np.nan, values.dtype))[np.maximum(last, first)]

    def holding(self, rows: NDArray[np.integer]) -> NDArray[np.intp]:
        """The number of the run in which each of these rows lies."""
        return np.searchsorted(self.starts, rows, side="right") - 1

    def blocks(self, size: int | None = None) -> list[slice]:
        """Whole runs, about `size` or `BLOCK_ROWS` rows at a time. With no rows there is one empty block."""
        total, size = int(self.lengths.sum()), size or BLOCK_ROWS
        cuts = [0, *np.unique(self.starts[self.holding(np.arange(size, total, size))]).tolist()]
        return [slice(start, stop) for start, stop in pairwise([*dict.fromkeys(cuts), total])]


def changes(values: NDArray) -> NDArray[np.bool_]:
    """True on the first row, and wherever a value differs from the one above it."""
    result = np.ones(len(values), dtype=bool)
    np.not_equal(values[1:], values[:-1], out=result[1:])
    return result


def by_vehicles(rows: pl.DataFrame, columns: Callable[[pl.DataFrame, Runs], pl.DataFrame]) -> pl.DataFrame:
    """With the columns that are made from the rows and tracks of a block of whole vehicles at a time."""
    blocks = (rows[block] for block in Runs.of(rows["vehicle"]).blocks())
    return rows.with_columns(*pl.concat((columns(block, Runs.of(block["track"])) for block in blocks), rechunk=True))


def periods(frame: NDArray[np.integer], size: int) -> list[tuple[int, int]]:
    """Ranges of frames, from one up to the other, that hold about `size` rows each."""
    every = size // 1000 + 1
    cuts = np.sort(frame[::every])[:: size // every][1:].tolist()
    return list(pairwise(sorted({int(frame.min()), *cuts, int(frame.max()) + 1})))


def take(rows: pl.DataFrame, wanted: pl.Series) -> pl.DataFrame:
    """The rows of these numbers, or of this mask. It empties `rows` as it goes, so that no table is held twice."""
    taken = []
    while rows.width:
        few = pl.DataFrame([rows.drop_in_place(name) for name in rows.columns[:_COLUMNS_AT_ONCE]])
        taken += (few.filter(wanted) if wanted.dtype == pl.Boolean else few[wanted]).get_columns()
    return pl.DataFrame(taken)


def row_keys(vehicle: NDArray[np.integer], frame: NDArray[np.integer]) -> NDArray[np.int64]:
    """One integer that orders rows by vehicle, then by frame."""
    return (vehicle.astype(np.int64) << 32) + frame
