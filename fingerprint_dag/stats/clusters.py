"""What counts as one independent observation."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

Codes = NDArray[np.intp]  # for each row, the number of the cluster that it belongs to, counted from 0


def codes(*columns: NDArray | pl.Series) -> Codes:
    """One number for each distinct combination of values."""
    table = pl.DataFrame({str(place): column for place, column in enumerate(columns)})
    return table.select(pl.struct(pl.all()).rank("dense") - 1).to_series().to_numpy().astype(np.intp)


def count(clusters: Codes) -> int:
    return len(np.unique(clusters))


def person_codes(rows: pl.DataFrame, vehicle: NDArray | pl.Series | None = None) -> Codes:
    """Trips with the same `driver` are one person's. Any other vehicle, by default each row, is a person of its own."""
    driver = rows.get_column("driver", default=pl.repeat(None, rows.height, dtype=pl.String, eager=True))
    return codes(driver, np.where(driver.is_null(), np.arange(rows.height) if vehicle is None else vehicle, -1))


def equal_shares(clusters: Codes) -> NDArray[np.float64]:
    """Weights under which each cluster counts once, however many rows it has."""
    return 1 / np.bincount(clusters)[clusters]
