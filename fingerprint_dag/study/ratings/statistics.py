"""Measures of agreement as functions of the rows' weights, which is how a bootstrap takes them."""

from collections.abc import Callable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.stats.clusters import codes
from fingerprint_dag.stats.intervals import Statistic, Weights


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


def _ranker(values: pl.Series) -> Callable[[Weights], Weights]:
    """A function that gives each row's mid-rank, from 0 to 1, when rows are repeated by their weights."""
    level = codes(values)
    order = np.argsort(level, kind="stable")
    starts = np.flatnonzero(np.diff(level[order], prepend=-1))

    def rank(weights: Weights) -> Weights:
        tied = np.add.reduceat(weights[:, order], starts, axis=1)
        return ((tied.cumsum(axis=1) - tied / 2) / tied.sum(axis=1, keepdims=True))[:, level]

    return rank
