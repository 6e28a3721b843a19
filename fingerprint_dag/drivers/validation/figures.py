"""Rows of the validation table: a correlation or a mean, with an interval that counts each person once."""

import numpy as np
import polars as pl
from scipy.special import stdtrit

from fingerprint_dag.drivers.reference.traits import FEWEST_VEHICLES

Z = 1.96
FEWEST_PEOPLE = 4  # for an interval

Figure = tuple[str, float | None, float | None, float | None, int, str]


def persons(vehicles: pl.DataFrame) -> pl.Series:
    """A number for each row, shared by the trips of one `driver`. Any other vehicle is a person of its own."""
    driver = pl.col("driver")
    return vehicles.select(pl.struct(driver, row=pl.when(driver.is_null()).then(pl.int_range(pl.len()))).rank("dense"))[
        :, 0
    ]


def correlation(
    name: str, one: pl.Series, other: pl.Series, person: pl.Series, note: str, ranked: bool = True
) -> Figure:
    """Spearman's, with Bonett and Wright's interval, or Pearson's with Fisher's."""
    pairs = pl.DataFrame({"one": one, "other": other, "person": person}).drop_nulls()
    count, people = pairs.height, pairs.drop_in_place("person").n_unique()
    if count < FEWEST_VEHICLES:
        return _too_few(name, count, note)
    if min(column.n_unique() for column in pairs) == 1:
        return name, None, None, None, count, f"{note}: one of them is the same for every vehicle."
    value = np.corrcoef(pairs.select(pl.all().rank() if ranked else pl.all()).to_numpy().T)[0, 1]
    note += " (rank correlation)." if ranked else " (linear correlation)."
    if people < FEWEST_PEOPLE:
        return name, value, None, None, count, note
    middle = np.arctanh(np.clip(value, -1 + 1e-12, 1 - 1e-12))
    margin = Z * np.sqrt((1 + ranked * value**2 / 2) / (people - 3))
    return name, value, np.tanh(middle - margin), np.tanh(middle + margin), count, note


def mean(name: str, series: pl.Series, person: pl.Series, note: str, highest: float = np.inf) -> Figure:
    """Of values that cannot be negative, with a cluster-robust standard error."""
    rows = pl.DataFrame({"value": series.fill_nan(None), "person": person}).drop_nulls()
    if rows.height < FEWEST_VEHICLES:
        return _too_few(name, rows.height, note)
    values, (_, person_of) = rows["value"].to_numpy(), np.unique(rows["person"], return_inverse=True)
    value = values.mean()
    deviations = np.bincount(person_of, values - value)
    if len(deviations) < FEWEST_PEOPLE:
        return name, value, None, None, rows.height, f"{note}."
    margin = stdtrit(len(deviations) - 1, 0.975) * deviations.std(ddof=1) * np.sqrt(len(deviations)) / rows.height
    return name, value, max(value - margin, 0), min(value + margin, highest), rows.height, f"{note}."


def _too_few(name: str, vehicles: int, note: str) -> Figure:
    return name, None, None, None, vehicles, f"{note}: needs {FEWEST_VEHICLES} vehicles, and the data has {vehicles}."
