"""The tables of fingerprints: of windows, of vehicles and of people."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.fingerprints.signals import DIMENSIONS
from fingerprint_dag.schema import VEHICLE_KEY

VECTOR = pl.Array(pl.Float32, DIMENSIONS)
_KEY = dict.fromkeys(VEHICLE_KEY, pl.String())

# One row is a vehicle. With under 10 s of driving, `signals` and `fingerprint` are null.
FINGERPRINTS = pl.Schema({**_KEY, "seconds": pl.Float64(), "signals": pl.String(), "fingerprint": VECTOR})

# One row is up to 30 s of a vehicle's driving. A vehicle's rows are adjacent and in order of time; one with too little
# driving has one row with no fingerprint. Windows overlap, and `seconds` is each one's share of the vehicle's.
_WINDOW = {
    **_KEY,
    "driver": pl.String(),
    "day": pl.Int64(),  # since 1970, where the source has dates
    "file": pl.String(),
    "seconds": pl.Float64(),
    "signals": pl.String(),
    "rate_hz": pl.Int64(),
    "context": pl.Array(pl.Float32, 3),  # mean speed, and how much the leader's speed and acceleration vary
}
WINDOWS = pl.Schema({**_WINDOW, "fingerprint": VECTOR})
# The same with what drivers are told apart by, whose number depends on the signals.
COMPARED = pl.Schema({**_WINDOW, "features": pl.List(pl.Float16)})

Matrix = NDArray[np.floating]


def vectors(table: pl.DataFrame, column: str = "fingerprint") -> Matrix:
    """A row for each of the table's; NaN where it has none."""
    return table[column].to_numpy().astype(np.float64)


def matrix_of(column: pl.Series) -> Matrix:
    """Of lists or arrays that are all there, and of one length. Chunk by chunk, it takes one copy and not several."""
    chunks = [chunk.explode().to_numpy().reshape(len(chunk), -1) for chunk in column.get_chunks() if len(chunk)]
    return np.concatenate(chunks, dtype=np.promote_types(chunks[0].dtype, np.float32))


def vector_column(rows: NDArray) -> pl.Series:
    """The reverse of `vectors`."""
    column = pl.Series("fingerprint", rows.astype(np.float32), VECTOR)
    return pl.select(pl.when(pl.Series(~np.isnan(rows[:, 0]))).then(column)).to_series()


def group_means(rows: Matrix, group: NDArray[np.integer], weights: NDArray | None = None) -> Matrix:
    """The mean row of groups 0, 1, 2 and so on."""
    from scipy.sparse import csr_array

    weights = np.ones(len(rows)) if weights is None else weights
    totals = np.bincount(group, weights)
    sums = csr_array((weights, (group, np.arange(len(rows)))), (len(totals), len(rows))) @ rows
    return sums / np.where(totals > 0, totals, np.nan)[:, None]


def vehicle_numbers(windows: pl.DataFrame) -> NDArray[np.intp]:
    return windows[VEHICLE_KEY].select(pl.struct(VEHICLE_KEY).rle_id()).to_series().to_numpy().astype(np.intp)


def fingerprint_table(windows: pl.DataFrame, matrix: Matrix | None = None) -> pl.DataFrame:
    """Each vehicle's fingerprint is the mean of its windows', times an adaptation's matrix if there is one."""
    means = group_means(vectors(windows), vehicle_numbers(windows))
    vehicles = windows.group_by(VEHICLE_KEY, maintain_order=True).agg(
        pl.col("seconds").sum().round(1), pl.col("signals").first()
    )
    return vehicles.with_columns(vector_column(means if matrix is None else means @ matrix))


def pool_fingerprints(trips: pl.DataFrame) -> pl.DataFrame:
    """A row for each `driver` with a `fingerprint`: the mean of their trips', weighted by `seconds`.

    `fingerprint_spread` is the standard deviation of their trips around it, as a distance, and `fingerprint_error`
    its standard error. Both need two trips. Only the trips with the driver's most usual `signals` count.
    """
    trips = trips.drop_nulls(["driver", "fingerprint"])
    if "signals" in trips.columns:
        trips = trips.with_columns(seen=pl.col("seconds").sum().over("driver", "signals"))
        trips = trips.filter(pl.col("signals") == pl.col("signals").sort_by("seen", "signals").last().over("driver"))
    names, driver = np.unique(trips["driver"].to_numpy(), return_inverse=True)
    rows, seconds = vectors(trips), trips["seconds"].to_numpy()
    share = seconds / np.bincount(driver, seconds)[driver]
    means = group_means(rows, driver, share)
    one_over_trips = np.bincount(driver, share**2)  # Kish's effective number
    squares = np.bincount(driver, share * ((rows - means[driver]) ** 2).sum(axis=1))
    variance = squares / np.where(np.bincount(driver) > 1, 1 - one_over_trips, np.nan)
    return pl.DataFrame(
        {
            "driver": pl.Series(names.tolist(), dtype=pl.String),
            "fingerprint": vector_column(means),
            "fingerprint_spread": np.sqrt(variance),
            "fingerprint_error": np.sqrt(variance * one_over_trips),
        },
        nan_to_null=True,
    )


def squared_distances(rows: Matrix, others: Matrix, matrix: Matrix | None = None) -> Matrix:
    """(row, other), after both are multiplied by the matrix."""
    if matrix is not None:
        rows, others = rows @ matrix, others @ matrix
    squares = -2 * rows @ others.T  # the rest is done in place, since it can be large
    squares += (rows**2).sum(axis=1)[:, None]
    squares += (others**2).sum(axis=1)
    return squares.clip(0, out=squares)
