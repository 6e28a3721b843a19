"""How well the user's own drivers are recognised on days that were held out, and which of their trips are doubtful."""

from typing import NamedTuple

import numpy as np
import polars as pl

from fingerprint_dag.fingerprints.identification import CLAIM
from fingerprint_dag.fingerprints.known import KnownTrips, having_basis, shared_basis
from fingerprint_dag.fingerprints.matching import Folds, Matcher, Values, galleries
from fingerprint_dag.fingerprints.signals import SignalBasis
from fingerprint_dag.fingerprints.tables import matrix_of
from fingerprint_dag.fingerprints.trips import Trips
from fingerprint_dag.schema import VEHICLE_KEY
from fingerprint_dag.stats.clusters import codes
from fingerprint_dag.stats.intervals import Interval, share_interval

LENGTHS_S = (30, 60, 90, 150, 300)
CONFUSION_S = 60
MOST_FALSE_CLAIMS = 100  # of one stretch
TRIPS_AT_ONCE = 500

# One row is a length of stretch. Shares are averaged over a trip's stretches, and then over trips.
IDENTIFICATION = pl.Schema(
    {
        "seconds": pl.Int64(),
        **dict.fromkeys(("accuracy", "low", "high"), pl.Float64()),  # with a 95% interval over drivers
        **dict.fromkeys(("chance", "context_accuracy"), pl.Float64()),
        **dict.fromkeys(("trips", "drivers"), pl.Int64()),
        **dict.fromkeys(("auc", "auc_low", "auc_high", "equal_error_rate"), pl.Float64()),  # of true and false claims
        **dict.fromkeys(("context_auc", "context_equal_error_rate"), pl.Float64()),
        "held_out": pl.String(),  # days, or where there are too few of those files, recordings or trips
    }
)
# One row is the share of a driver's held-out stretches that were given one name.
CONFUSION = pl.Schema({"driver": pl.String(), "named_as": pl.String(), "share": pl.Float64(), "seconds": pl.Int64()})
# One row is a trip that names its driver. The answers are null where that driver has no other trip.
TRIP_CHECKS = pl.Schema(
    {
        **dict.fromkeys(VEHICLE_KEY, pl.String()),
        **CLAIM,
        "best_match": pl.String(),
        "seconds": pl.Float64(),
        "signals": pl.String(),
    }
)
_CLAIMS = pl.Schema({"trip": pl.Int64, "log_odds": pl.Float64, "claim_p_value": pl.Float64, "best_match": pl.String})


class HeldOut(NamedTuple):
    identification: pl.DataFrame  # this and the next are empty without two drivers, one of whom has two trips
    confusion: pl.DataFrame
    claims: pl.DataFrame  # TRIP_CHECKS, but for what `with_verdicts` adds


def examine(known: KnownTrips, adapted: bool) -> tuple[HeldOut, dict[SignalBasis, Matcher]]:
    """With the matchers that this takes: for the usual basis, and for what the trips that lack it share."""
    usual, claims, matchers = known.usual_basis(), [], {}
    lacking = known.table.filter(~having_basis(usual)).select(SignalBasis._fields).unique().rows()
    tables = IDENTIFICATION.to_frame(), CONFUSION.to_frame()
    bases = [usual] if known.table.height else []
    if lacking:
        bases.append(shared_basis([usual, *map(SignalBasis._make, lacking)]))
    for basis in bases:
        trips = Trips.of(windows := known.on(basis), "features")
        windows, folds = windows.drop("features"), galleries(trips, adapted)
        matchers[basis] = matcher = Matcher.fit(trips, adapted, folds)
        keys = windows.select(*VEHICLE_KEY, "signals")[trips.start].with_columns(seconds=trips.seconds)
        claims.append(keys.with_row_index("trip").join(_claims(trips, folds, matcher, adapted), "trip"))
        if basis == usual and matcher.calibration_trips:
            tables = _figures(windows, folds, matcher, adapted)
    named = known.table.select(*VEHICLE_KEY, "signals", "seconds", claimed_driver="driver")
    checked = pl.concat(
        [named.clear(), _CLAIMS.to_frame().drop("trip"), *(each.drop("trip") for each in claims)], how="diagonal"
    )
    checked = checked.drop("claimed_driver").unique(VEHICLE_KEY, keep="first")
    checked = named.drop("signals", "seconds").join(checked, VEHICLE_KEY, "left", maintain_order="left")
    return HeldOut(*tables, checked.with_columns(pl.col("seconds").round(1))), matchers


def accuracy(named: pl.DataFrame) -> Interval:
    """The share of stretches whose `driver` is their `named_as`, by `weight`, and its 95% interval over drivers."""
    right = named["driver"] == named["named_as"]
    return share_interval(right.to_numpy(), named["weight"].to_numpy(), codes(named["driver"]))


def verification(named: pl.DataFrame) -> tuple[Interval, float]:
    """The AUC and the equal error rate, from each stretch's score for its `true` claim and for its `false` ones."""
    true, false, weights = named["true"].to_numpy(), matrix_of(named["false"]), named["weight"].to_numpy()
    accepted = 1 - _share_below(false.ravel(), weights.repeat(false.shape[1]), true)
    order, rejected = np.argsort(true), _share_below(true, weights, true)
    equal_error_rate = np.interp(0, (rejected - accepted)[order], (rejected + accepted)[order] / 2)
    return share_interval(1 - accepted, weights, codes(named["driver"])), float(equal_error_rate)


def validation_rows(identification: pl.DataFrame) -> pl.DataFrame:
    """The same figures as rows of the `validation` table."""
    context = "The same from mean speed and the leader's motion alone."
    figures = [  # the measure, its column, those of its interval, and its note
        ("identification_{}s", "accuracy", "", "How often the driver is named from {} s, with whole {} held out."),
        ("identification_{}s_chance", "chance", None, "The same by guessing."),
        ("identification_{}s_context_only", "context_accuracy", None, context),
        ("verification_auc_{}s", "auc", "auc_", "How often a true name outscores a false one on {} s of held-out {}."),
        ("verification_auc_{}s_context_only", "context_auc", None, context),
        (
            "verification_eer_{}s",
            "equal_error_rate",
            None,
            "The error rate at which true names are doubted as often as false ones pass.",
        ),
        ("verification_eer_{}s_context_only", "context_equal_error_rate", None, context),
    ]
    rows = [
        (
            measure.format(row["seconds"]),
            *(row[column], *(None if interval is None else row[interval + end] for end in ("low", "high"))),
            *(row["trips"], note.format(row["seconds"], row["held_out"])),
        )
        for row in identification.iter_rows(named=True)
        for measure, column, interval, note in figures
    ]
    schema = {
        "measure": pl.String,
        **dict.fromkeys(("value", "low", "high"), pl.Float64),
        "vehicles": pl.Int64,
        "note": pl.String,
    }
    return pl.DataFrame(rows, schema, orient="row")


def named_stretches(folds: Folds, matcher: Matcher, seconds: int) -> pl.DataFrame:
    """A row for each held-out stretch, as `accuracy` and `verification` take them."""
    names, parts = pl.Series(matcher.names), []
    others = np.unique(np.linspace(1, len(names) - 1, MOST_FALSE_CLAIMS).astype(int))
    for gallery, held_out in folds:
        stretches = held_out.stretches(seconds)
        likeness = gallery.likeness(stretches.rows, stretches.seconds)
        scores, own = matcher.log_odds(likeness), stretches.driver[:, None]
        columns = {"trip": stretches.trip, "driver": names[stretches.driver], "named_as": names[scores.argmax(axis=1)]}
        columns["true"] = np.take_along_axis(scores, own, 1)[:, 0]
        columns["false"] = np.take_along_axis(scores, (own + others) % len(names), 1)
        parts.append(pl.DataFrame(columns | {"weight": stretches.weights}))
    return pl.concat(parts)


def _figures(windows: pl.DataFrame, folds: Folds, matcher: Matcher, adapted: bool) -> tuple[pl.DataFrame, pl.DataFrame]:
    traffic = matrix_of(windows["context"])
    context = Trips.of(windows.with_columns(context=traffic / (traffic.std(axis=0) + 1e-9)), "context")
    context_folds = galleries(context, adapted)
    context_matcher = Matcher.fit(context, adapted, context_folds)
    rows, confusion = [], CONFUSION.to_frame()
    for seconds in LENGTHS_S:
        if (named := named_stretches(folds, matcher, seconds)).is_empty():
            break
        by_context = named_stretches(context_folds, context_matcher, seconds)
        (auc, errors), (context_auc, context_errors) = verification(named), verification(by_context)
        named_right = *accuracy(named), 1 / len(matcher.names), accuracy(by_context).value
        counts = named["trip"].n_unique(), named["driver"].n_unique()
        rows.append(
            (seconds, *named_right, *counts, *auc, errors, context_auc.value, context_errors, context.occasions)
        )
        if seconds <= CONFUSION_S:
            shares = named.group_by("driver", "named_as").agg(share=pl.sum("weight")).sort("driver", "named_as")
            confusion = shares.with_columns(
                pl.col("share") / pl.sum("share").over("driver"), seconds=pl.lit(seconds, pl.Int64)
            )
    return pl.DataFrame(rows, IDENTIFICATION, orient="row"), confusion


def _claims(trips: Trips, folds: Folds, matcher: Matcher, adapted: bool) -> pl.DataFrame:
    """Each trip against the other days. Where its driver has no other day, against the other trips."""
    left = ~np.isin(trips.number, [number for _, held_out in folds for number in held_out.number])
    parts = [_CLAIMS.to_frame()]
    for gallery, held_out in (*folds, *galleries(trips.holding_out(left, singly=True), adapted)):
        for numbers in np.array_split(np.arange(len(held_out)), len(held_out) // TRIPS_AT_ONCE + 1):
            some = held_out.where(numbers)
            likeness = gallery.likeness(some.rows, some.seconds)
            best = pl.Series(matcher.names)[likeness.logits(matcher.weights)[:, :-1].argmax(axis=1)]
            parts.append(
                pl.DataFrame([some.number, *matcher.claims(likeness, some.driver), best], _CLAIMS, orient="col")
            )
    return pl.concat(parts)


def _share_below(values: Values, weights: Values, bounds: Values) -> Values:
    """A tie counts half."""
    order = np.argsort(values)
    below = np.append(0, weights[order].cumsum()) / weights.sum()
    return (below[values[order].searchsorted(bounds)] + below[values[order].searchsorted(bounds, "right")]) / 2
