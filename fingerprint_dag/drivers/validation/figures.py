"""Rows of the validation table: a correlation or a mean, with an interval that counts each person once."""

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from fingerprint_dag.drivers.reference.traits import FEWEST_VEHICLES
from fingerprint_dag.stats.clusters import Codes
from fingerprint_dag.stats.intervals import correlation_interval, mean_interval

Figure = tuple[str, float | None, float | None, float | None, int, str]


def correlation(name: str, one: pl.Series, other: pl.Series, person: Codes, note: str, ranked: bool = True) -> Figure:
    """Spearman's, or else Pearson's."""
    pairs = pl.DataFrame({"one": one, "other": other, "person": person}).drop_nulls()
    count, people = pairs.height, pairs.drop_in_place("person").to_numpy()
    if count < FEWEST_VEHICLES:
        return _too_few(name, count, note)
    if min(column.n_unique() for column in pairs) == 1:
        return name, None, None, None, count, f"{note}: one of them is the same for every vehicle."
    value = np.corrcoef(pairs.select(pl.all().rank() if ranked else pl.all()).to_numpy().T)[0, 1]
    kind = "rank" if ranked else "linear"
    return name, *correlation_interval(value, people, ranked), count, f"{note} ({kind} correlation)."


def mean(name: str, values: ArrayLike, person: Codes, note: str, highest: float = np.inf) -> Figure:
    """Of values that cannot be negative."""
    known = ~np.isnan(values := np.asarray(values))
    if (count := int(known.sum())) < FEWEST_VEHICLES:
        return _too_few(name, count, note)
    value, low, high = mean_interval(values[known], person[known])
    return name, value, low and max(low, 0), high and min(high, highest), count, f"{note}."


def _too_few(name: str, vehicles: int, note: str) -> Figure:
    return name, None, None, None, vehicles, f"{note}: needs {FEWEST_VEHICLES} vehicles, and the data has {vehicles}."
