"""One row for each person, from the rows of their trips."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.drivers.reference.comparison import Estimate
from fingerprint_dag.drivers.reference.expectation import Column
from fingerprint_dag.drivers.reference.population import SCORE, Reference
from fingerprint_dag.drivers.reference.traits import TRAIT_NAMES
from fingerprint_dag.fingerprints.tables import pool_fingerprints
from fingerprint_dag.schema import VEHICLE_KEY

LEAST_TRIP_ERROR = 1e-3  # as a variance, so that no trip has all the weight


def people_table(drivers: pl.DataFrame, fingerprints: pl.DataFrame | None, reference: Reference) -> pl.DataFrame:
    """Pool the trips of each `driver`. `reference` is the one that scored them; vehicles of nobody known are left out.

    A `_spread` is the standard deviation between a person's trips, and needs two.
    """
    trips = drivers.drop_nulls("driver").sort("driver", maintain_order=True)
    seconds, score = pl.col("duration_s"), pl.col(SCORE)
    people = trips.group_by("driver", maintain_order=True).agg(
        pl.len().alias("trips"),
        score.count().alias("scored_trips"),
        pl.col("duration_s", "distance_km", "following_s").sum(),
        pl.when(score.count() == 0).then(pl.col("unscored_reason").get(seconds.arg_max())),
        score.std().alias("score_spread"),
        *(
            ((pl.col(name) * seconds).sum() / seconds.filter(pl.col(name).is_not_null()).sum()).fill_nan(None)
            for name in TRAIT_NAMES
        ),
        pl.col(TRAIT_NAMES).std().name.suffix("_spread"),
    )
    scored = trips.with_columns(person=pl.col("driver").rle_id()).drop_nulls(SCORE)
    shown = {name: people[name].is_not_null().to_numpy() for name in TRAIT_NAMES}
    ceiling = reference.factor.ceiling(shown, people.height)
    pooled = _pool(reference.aggressiveness(scored), scored["person"].to_numpy(), ceiling)
    place = people.get_column_index("unscored_reason")
    people = people[:, :place].hstack([*reference.percentiles(pooled), *people[:, place:]])
    if fingerprints is None:
        return people
    learnt = trips.select(*VEHICLE_KEY, "driver").join(fingerprints, on=VEHICLE_KEY, maintain_order="left")
    return people.join(pool_fingerprints(learnt), on="driver", how="left", maintain_order="left")


def _pool(trips: Estimate, person: NDArray[np.integer], ceiling: Column) -> Estimate:
    """A random-effects meta-analysis of each person's trips.

    More trips average out what a trip missed and how one day differs from another. They do not show what the traits
    themselves miss of aggressiveness, so a person's certainty stays under the `ceiling`.
    """
    lasting = 1 / np.maximum(ceiling, 1e-9) - 1
    measured = trips.level / trips.certainty  # without its shrinkage
    error = np.maximum(1 / trips.certainty - 1 - lasting[person], LEAST_TRIP_ERROR)
    weight = 1 / (error + _between_trips(measured, 1 / error, person))
    precision, total = (np.bincount(person, part, len(ceiling)) for part in (weight, weight * measured))
    precision = np.where(precision > 0, precision, np.nan)
    certainty = 1 / (1 + lasting + 1 / precision)
    return Estimate(certainty * total / precision, certainty)


def _between_trips(measured: Column, weight: Column, person: NDArray[np.integer]) -> float:
    """DerSimonian and Laird's variance between one person's trips, beyond their errors, over all people."""
    people, person = np.unique(person, return_inverse=True)
    if len(people) == len(person):
        return 0
    sums = np.bincount(person, weight)
    deviations = measured - (np.bincount(person, weight * measured) / sums)[person]
    excess = weight @ deviations**2 - (len(person) - len(people))
    return max(excess / (sums - np.bincount(person, weight**2) / sums).sum(), 0)
