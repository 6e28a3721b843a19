"""Measures of agreement as functions of the rows' weights, and their bootstrap intervals over people."""

from collections.abc import Callable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.study.units import Codes, codes

DRAWS = 1000
_CELLS_AT_ONCE = 2_000_000

Weights = NDArray[np.float64]  # [draws, rows]
Statistic = Callable[[Weights], NDArray[np.float64]]  # a value for each draw; NaN where it has none


def mean(values: NDArray) -> Statistic:
    return lambda weights: weights @ values / weights.sum(axis=1)


def balanced_accuracy(ratings: pl.Series, right: NDArray[np.bool_]) -> Statistic:
    """The mean over classes of the share that is right."""
    member = np.eye(ratings.n_unique())[codes(ratings)]

    def statistic(weights: Weights) -> NDArray[np.float64]:
        present = weights @ member
        return np.nansum(weights @ (member * right[:, None]) / present, axis=1) / (present > 0).sum(axis=1)

    return statistic


def rank_correlation(first: pl.Series, second: pl.Series) -> Statistic:
    """Spearman's."""
    rankers = _ranker(first), _ranker(second)

    def statistic(weights: Weights) -> NDArray[np.float64]:
        a, b = (rank(weights) - 0.5 for rank in rankers)
        return (weights * a * b).sum(axis=1) / np.sqrt((weights * a * a).sum(axis=1) * (weights * b * b).sum(axis=1))

    return statistic


def auc(values: pl.Series, member: NDArray[np.bool_]) -> Statistic:
    """The chance that a member has a higher value than a row that is none, with ties counted as half."""
    rank = _ranker(values)

    def statistic(weights: Weights) -> NDArray[np.float64]:
        ranked = weights * rank(weights)
        return 0.5 + ranked @ member / (weights @ member) - ranked @ ~member / (weights @ ~member)

    return statistic


def value_of(statistic: Statistic, rows: int) -> float:
    with np.errstate(all="ignore"):
        return float(statistic(np.ones((1, rows)))[0])


def interval(statistic: Statistic, people: Codes, seed: int) -> tuple[float, float]:
    """The 95% percentile interval, from resampling whole people."""
    person, random = codes(people), np.random.default_rng(seed)
    size, step = person.max() + 1, max(1, min(DRAWS, _CELLS_AT_ONCE // len(person)))
    times_drawn = (random.multinomial(size, np.full(size, 1 / size), step) for _ in range(0, DRAWS, step))
    with np.errstate(all="ignore"):
        values = np.concatenate([statistic(times[:, person].astype(np.float64)) for times in times_drawn])
    values = values[np.isfinite(values)]
    # Where every draw agrees, as with a few people who are all called right, resampling shows nothing.
    low, high = np.quantile(values, [0.025, 0.975]) if len(values) and np.ptp(values) > 1e-12 else (np.nan, np.nan)
    return float(low), float(high)


def _ranker(values: pl.Series) -> Callable[[Weights], Weights]:
    """A function that gives each row's mid-rank, from 0 to 1, when rows are repeated by their weights."""
    level = codes(values)
    order = np.argsort(level, kind="stable")
    starts = np.flatnonzero(np.diff(level[order], prepend=-1))

    def rank(weights: Weights) -> Weights:
        tied = np.add.reduceat(weights[:, order], starts, axis=1)
        return ((tied.cumsum(axis=1) - tied / 2) / tied.sum(axis=1, keepdims=True))[:, level]

    return rank
