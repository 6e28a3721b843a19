"""One row for each person, from the rows of their trips."""

import numpy as np
import polars as pl

from fingerprint_dag.drivers.observation.events import EVENT_KINDS
from fingerprint_dag.drivers.reference.scores import SCORE, Reference, trait_columns
from fingerprint_dag.drivers.reference.trait_model import Estimate, heterogeneity
from fingerprint_dag.drivers.reference.traits import TRAIT_ERRORS, TRAIT_NAMES
from fingerprint_dag.fingerprints.tables import pool_fingerprints
from fingerprint_dag.schema import VEHICLE_KEY
from fingerprint_dag.settings.observation import ScorecardSettings
from fingerprint_dag.stats.clusters import Codes
from fingerprint_dag.stats.rates import shrunk_rates

LEAST_TRIP_ERROR = 1e-3  # as a variance, so that no trip has all the weight


def people_table(drivers: pl.DataFrame, fingerprints: pl.DataFrame | None, reference: Reference) -> pl.DataFrame:
    """Pool the trips of each `driver`. Vehicles of nobody known are left out."""
    trips = drivers.drop_nulls("driver").sort("driver", maintain_order=True)
    people = pool_trips(trips, ["driver"], reference)
    if fingerprints is None:
        return people
    learnt = trips.select(*VEHICLE_KEY, "driver").join(fingerprints, on=VEHICLE_KEY, maintain_order="left")
    return people.join(pool_fingerprints(learnt), on="driver", how="left", maintain_order="left")


def pool_trips(drivers: pl.DataFrame, by: list[str], reference: Reference) -> pl.DataFrame:
    """One row for each group of rows of `drivers`, in order of `by`. `reference` is the one that scored them.

    Each trait is pooled, and the score is made from those as a trip's is. Trips that were scored on
    another basis than most of the group's time are left out.
    A `_spread` is the standard deviation between trips, and needs two.
    """
    seconds, score, basis = pl.col("duration_s"), pl.col(SCORE), pl.col("score_basis")
    trips = (
        drivers.sort(by, maintain_order=True)
        .with_columns(group=pl.struct(by).rle_id())
        .with_columns(basis_s=(seconds * basis.is_not_null()).sum().over("group", basis))
        .with_columns(counted=basis.eq_missing(basis.get(pl.col("basis_s").arg_max()).over("group")))
        .with_columns(
            pl.when("counted").then(pl.col(SCORE, "score_basis", "score_signals")),
            pl.when(pl.col("counted") | basis.is_null()).then(pl.col(TRAIT_NAMES)),
        )
    )
    signals = pl.col("score_signals").drop_nulls().unique().str.split(", ").explode().drop_nulls().unique()
    groups = trips.group_by(by, maintain_order=True).agg(
        pl.len().alias("trips"),
        score.count().alias("scored_trips"),
        pl.col("duration_s", "distance_km", "following_s").sum(),
        basis.drop_nulls().first(),
        signals.sort_by(signals != "speed", signals).str.join(", ").replace("", None),
        pl.when(score.count() == 0).then(pl.col("unscored_reason").get(seconds.arg_max())),
        score.std().alias("score_spread"),
        pl.col(TRAIT_NAMES).std().name.suffix("_spread"),
    )
    group = trips["group"].to_numpy().astype(np.intp)
    traits = {
        name: _pool(Estimate(trips[name].to_numpy(), 1 - trips[error].to_numpy() ** 2), group, groups.height)
        for name, error in zip(TRAIT_NAMES, TRAIT_ERRORS, strict=True)
    }
    pooled = np.full((2, groups.height), np.nan)
    for name in groups["score_basis"].drop_nulls().unique():
        own = groups["score_basis"].eq_missing(name).to_numpy()
        pooled = np.where(own, reference.peers_of(name).aggressiveness(traits, groups.height), pooled)
    scores, spreads = map(groups.get_column_index, ("score_basis", f"{TRAIT_NAMES[0]}_spread"))
    groups = groups[:, :scores].hstack(
        [
            *reference.percentiles(Estimate(*pooled)),
            *groups[:, scores:spreads],
            *trait_columns(traits, groups.height),
            *groups[:, spreads:],
        ]
    )
    return with_event_rates(groups, drivers, by, reference.interval)


def _pool(trips: Estimate, group: Codes, groups: int) -> Estimate:
    """A random-effects meta-analysis (DerSimonian and Laird) of one trait, for trips that differ more than expected."""
    seen = ~np.isnan(trips.level) & (trips.certainty > 0)
    group, level, certainty = group[seen], trips.level[seen], trips.certainty[seen]
    measured, error = level / certainty, np.maximum(1 / certainty - 1, LEAST_TRIP_ERROR)  # without its shrinkage
    q, repeats, rise = heterogeneity(measured, error, group)
    weight = 1 / (error + (max(q - repeats, 0) / rise if repeats else 0))
    precision, total = (np.bincount(group, part, groups) for part in (weight, weight * measured))
    return Estimate(np.where(precision > 0, total, np.nan) / (1 + precision), precision / (1 + precision))


def with_event_rates(groups: pl.DataFrame, drivers: pl.DataFrame, by: list[str], level: float) -> pl.DataFrame:
    """Add each kind's count, rate and interval, over those of a group's rows of `drivers` that could show it."""
    trips = drivers.join(groups.select(by), by, "semi", nulls_equal=True, maintain_order="left")
    for kind in (kind for kind in EVENT_KINDS if kind.rate in drivers):
        seen = trips.drop_nulls(kind.rate).select(*by, km=kind.exposure, events=kind.count)
        own = seen.group_by(by, maintain_order=True).agg(pl.col("events").sum().alias(kind.total))
        group = seen.join(own.with_row_index(), by, nulls_equal=True, maintain_order="left")["index"].to_numpy()
        rates = shrunk_rates(seen["events"].to_numpy(), seen["km"].to_numpy(), group, level)
        names = (kind.rate, f"{kind.rate}_low", f"{kind.rate}_high")
        own = own.with_columns(pl.Series(*each) for each in zip(names, rates, strict=True))
        groups = groups.join(own, by, "left", nulls_equal=True, maintain_order="left")
    return groups


def period_of(settings: ScorecardSettings) -> pl.Expr:
    """For a row of `drivers`, the first day of the period in which it starts."""
    return pl.col("start_date").dt.truncate({"week": "1w", "month": "1mo"}[settings.scorecard_period]).alias("period")
