"""How well the score and the paper's label agree with the ratings. Nothing is fitted."""

import polars as pl

from fingerprint_dag.schema import VEHICLE_KEY
from fingerprint_dag.stats.clusters import count, person_codes
from fingerprint_dag.stats.intervals import Interval, bootstrap
from fingerprint_dag.study.ratings.statistics import auc, rank_correlation

AGREEMENT = pl.Schema(
    dict.fromkeys(("measure", "statistic", "rating"), pl.String())
    | dict.fromkeys(("value", "low", "high"), pl.Float64())
    | {"units": pl.Int64()}
)
MEASURES = ("aggressiveness_score", "label_share")
FEWEST_PEOPLE = 5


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
        if count(people) < FEWEST_PEOPLE or ratings.n_unique() < 2:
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
