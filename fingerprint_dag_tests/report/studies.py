"""Made-up tables of people, ratings and experiments, to go with a report's drivers."""

import dataclasses

import polars as pl

from fingerprint_dag.drivers.people import people_table
from fingerprint_dag.study.ratings.agreement import AGREEMENT
from fingerprint_dag_tests.report.pages import MARKUP

PEOPLE = ["Ann", "Bob", MARKUP, "Dee"]


def with_study(data):
    """The first 12 vehicles are four people's trips. The "fast" `fleet` is 5 m/s faster, and every `plate` differs."""
    number = pl.int_range(pl.len())
    facts = {
        "driver": pl.when(number < 12).then(pl.lit(pl.Series(PEOPLE)).gather(number % 4)),
        "fleet": pl.when(number % 3 == 0).then(pl.lit("fast")).otherwise(pl.lit("usual")),
        "plate": number.cast(pl.String),
    }
    drivers = data.drivers.with_columns(**facts).with_columns(pl.col("mean_speed_mps") + 5 * (number % 3 == 0))
    recordings = [dataclasses.replace(one, vehicles=one.vehicles.with_columns(**facts)) for one in data.recordings()]
    scores = pl.col("driver").replace_strict(PEOPLE, [20.0, 80.0, 60.0, 40.0]).alias("aggressiveness_score")
    people = (
        people_table(drivers, None, data.reference)
        .with_columns(scores)
        .with_columns(
            scored_trips=3,
            distance_km=1.5,
            score_spread=12.0,
            score_low=pl.col("aggressiveness_score") - 10,
            score_high=pl.col("aggressiveness_score") + 15,
        )
    )
    identification = pl.DataFrame({"seconds": [30, 60, 300], "accuracy": [0.5, 0.75, 1.0], "trips": [12, 12, 2]})
    named = [("Ann", "Ann", 0.6), ("Ann", "Bob", 0.4), ("Bob", "Bob", 1.0), (MARKUP, MARKUP, 1.0)]
    agreement = [
        ("aggressiveness_score", "auc", "calm", 0.12, 0.05, 0.2, 40),
        ("aggressiveness_score", "auc", "pushy", 0.88, 0.8, 0.95, 40),
        ("label_share", "auc", "pushy", 0.9, 0.82, 0.96, 40),
    ]
    ratings = pl.DataFrame({"model": ["majority", "combined"], "fold": "all", "accuracy": [0.5, 0.8]})
    experiments = pl.DataFrame(
        {
            "experiment": "ablation",
            "same_data": True,
            "variant": ["baseline", "baseline", "folds=3", "folds=3", "folds=99"],
            "model": ["logistic", "forest", "logistic", "forest", "forest"],
            "f1": [0.8, 0.9, 0.79, 0.7, None],
            "difference": [None, None, -0.01, -0.2, None],
        }
    )
    return dataclasses.replace(
        data,
        drivers=drivers,
        recordings=lambda: recordings,
        people=people,
        identification=identification.with_columns(
            low=pl.col("accuracy") - 0.1,
            high=1.0,
            chance=0.25,
            context_accuracy=0.3,
            drivers=4,
            auc=0.9,
            equal_error_rate=0.1,
        ),
        identification_confusion=pl.DataFrame(named, ["driver", "named_as", "share"], orient="row").with_columns(
            seconds=60
        ),
        rating_agreement=pl.DataFrame(agreement, AGREEMENT, orient="row"),
        rating_metrics=with_margins(ratings, "accuracy"),
        experiments=with_margins(experiments, "f1", "difference"),
    )


def with_margins(table, *names):
    return table.with_columns((pl.col(names) - 0.05).name.suffix("_low"), (pl.col(names) + 0.05).name.suffix("_high"))
