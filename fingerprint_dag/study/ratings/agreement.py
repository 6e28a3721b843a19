"""How well the score and the paper's label agree with the ratings, by statistics in the form that a bootstrap takes."""

from collections.abc import Callable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.schema import VEHICLE_KEY
from fingerprint_dag.stats.clusters import codes, count, person_codes
from fingerprint_dag.stats.intervals import Interval, Repeats, Statistic, bootstrap

AGREEMENT = pl.Schema(
    dict.fromkeys(("measure", "statistic", "rating"), pl.String())
    | dict.fromkeys(("value", "low", "high"), pl.Float64())
    | {"units": pl.Int64()}
)
MEASURES = ("aggressiveness_score", "label_share")
FEWEST_RATED = 5  # people; fewer have too few orders for a rank statistic to be beyond chance


def agreement_with(rated: pl.DataFrame, drivers: pl.DataFrame, labels: pl.DataFrame, seed: int) -> pl.DataFrame:
    """For numbers a rank correlation, and for each class its AUC against the others."""
    shares = labels.group_by(VEHICLE_KEY).agg(label_share=pl.col("aggressive").mean())
    for part in (drivers.select(*VEHICLE_KEY, "aggressiveness_score"), shares):
        rated = rated.join(part, VEHICLE_KEY, "left", maintain_order="left")
    # A person's rating is set against the mean of their trips.
    subject = pl.when(~pl.col("of_person")).then(pl.struct(VEHICLE_KEY)).alias("vehicle")
    subjects = rated.group_by("driver", subject, "rating", maintain_order=True).agg(pl.col(MEASURES).mean())
    rows = []
    for measure in MEASURES:
        known = subjects.drop_nulls(measure)
        values, ratings, people = known[measure], known["rating"], person_codes(known)
        if count(people) < FEWEST_RATED or ratings.n_unique() < 2:
            continue
        statistics = (
            [("rank_correlation", None, rank_correlation(values, ratings))]
            if ratings.dtype.is_numeric()
            else [("auc", name, auc(values, (ratings == name).to_numpy())) for name in ratings.unique().sort()]
        )
        rows += [
            (measure, kind, name, *Interval.of_draws(bootstrap(statistic, people, seed)), count(people))
            for kind, name, statistic in statistics
        ]
    return pl.DataFrame(rows, AGREEMENT, orient="row")


def mean(values: NDArray) -> Statistic:
    return lambda weights: weights @ values / weights.sum(axis=1)


def balanced_accuracy(ratings: pl.Series, right: NDArray[np.bool_]) -> Statistic:
    """The mean over classes of the share that is right."""
    member = np.eye(ratings.n_unique())[codes(ratings)]

    def statistic(weights: Repeats) -> NDArray[np.float64]:
        present = weights @ member
        return np.nansum(weights @ (member * right[:, None]) / present, axis=1) / (present > 0).sum(axis=1)

    return statistic


def rank_correlation(first: pl.Series, second: pl.Series) -> Statistic:
    """Spearman's."""
    rankers = _ranker(first), _ranker(second)

    def statistic(weights: Repeats) -> NDArray[np.float64]:
        a, b = (rank(weights) - 0.5 for rank in rankers)
        return (weights * a * b).sum(axis=1) / np.sqrt((weights * a * a).sum(axis=1) * (weights * b * b).sum(axis=1))

    return statistic


def auc(values: pl.Series, member: NDArray[np.bool_]) -> Statistic:
    """The chance that a member has a higher value than a row that is none, with ties counted as half."""
    rank = _ranker(values)

    def statistic(weights: Repeats) -> NDArray[np.float64]:
        ranked = weights * rank(weights)
        return 0.5 + ranked @ member / (weights @ member) - ranked @ ~member / (weights @ ~member)

    return statistic


def _ranker(values: pl.Series) -> Callable[[Repeats], Repeats]:
    """A function that gives each row's mid-rank, from 0 to 1, when rows are repeated by their weights."""
    level = codes(values)
    order = np.argsort(level, kind="stable")
    starts = np.flatnonzero(np.diff(level[order], prepend=-1))

    def rank(weights: Repeats) -> Repeats:
        tied = np.add.reduceat(weights[:, order], starts, axis=1)
        return ((tied.cumsum(axis=1) - tied / 2) / tied.sum(axis=1, keepdims=True))[:, level]

    return rank
