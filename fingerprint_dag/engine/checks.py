"""Checks made while a piece is still in memory. Each is reported as a blocking asset check."""

import polars as pl
import polars.selectors as cs


def unique(table: pl.DataFrame, key: list[str]) -> bool:
    return table.n_unique(key) == table.height


def finite(table: pl.DataFrame) -> bool:
    """Every number is finite or null."""
    return all(table.select(cs.float().is_finite().all()).row(0))
