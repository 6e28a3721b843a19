"""How well the user's own drivers are recognised on trips that were held out."""

from dataclasses import replace
from typing import NamedTuple

import polars as pl

from fingerprint_dag.fingerprints.adaptation import adapt_to
from fingerprint_dag.fingerprints.matching import Gallery
from fingerprint_dag.fingerprints.tables import commonest_signals
from fingerprint_dag.fingerprints.trips import Trips
from fingerprint_dag.settings.fingerprints import FingerprintSettings
from fingerprint_dag.stats.clusters import codes
from fingerprint_dag.stats.intervals import Interval, share_interval

LENGTHS_S = (30, 60, 90, 150, 300)
CONFUSION_S = 60

# One row is a length of stretch. Shares are averaged over a trip's stretches, and then over trips.
IDENTIFICATION = pl.Schema(
    {
        "seconds": pl.Int64(),
        "accuracy": pl.Float64(),
        "low": pl.Float64(),  # with `high`, a 95% interval over drivers
        "high": pl.Float64(),
        "chance": pl.Float64(),
        "context_accuracy": pl.Float64(),
        "trips": pl.Int64(),
        "drivers": pl.Int64(),
    }
)
# One row is the share of a driver's held-out stretches that were given one name.
CONFUSION = pl.Schema({"driver": pl.String(), "named_as": pl.String(), "share": pl.Float64(), "seconds": pl.Int64()})


class HeldOut(NamedTuple):
    identification: pl.DataFrame
    confusion: pl.DataFrame


def validate_identification(known: pl.DataFrame, settings: FingerprintSettings) -> HeldOut:
    """From the known drivers' WINDOWS. Both tables are empty without two drivers, one of whom has two trips."""
    windows = commonest_signals(known)
    if windows["driver"].n_unique() < 2 or not any((trips := Trips.of(windows)).folds()):
        return HeldOut(IDENTIFICATION.to_frame(), CONFUSION.to_frame())
    context = Trips.of(windows, "context")
    context = replace(context, rows=context.rows / (context.rows.std(axis=0) + 1e-9))
    named, by_context = (_named(each, settings.adapt_fingerprints) for each in (trips, context))
    rows = []
    for (seconds,), part in named.sort("seconds").group_by("seconds", maintain_order=True):
        context_accuracy = accuracy(by_context.filter(seconds=seconds)).value
        counts = part["trip"].n_unique(), part["driver"].n_unique()
        rows.append((seconds, *accuracy(part), 1 / len(trips.names), context_accuracy, *counts))
    shown = named.filter(pl.col("seconds") == pl.col("seconds").filter(pl.col("seconds") <= CONFUSION_S).max())
    confusion = shown.group_by("driver", "named_as", "seconds").agg(pl.col("weight").sum())
    confusion = confusion.with_columns(share=pl.col("weight") / pl.col("weight").sum().over("driver"))
    return HeldOut(
        pl.DataFrame(rows, IDENTIFICATION, orient="row"), confusion.select(CONFUSION.names()).sort("driver", "named_as")
    )


def accuracy(named: pl.DataFrame) -> Interval:
    """The share of stretches whose `driver` is their `named_as`, by `weight`, and its 95% interval over drivers."""
    right = named["driver"] == named["named_as"]
    return share_interval(right.to_numpy(), named["weight"].to_numpy(), codes(named["driver"]))


def validation_rows(identification: pl.DataFrame) -> pl.DataFrame:
    """The same figures as rows of the `validation` table."""
    stretch = pl.format("{} s of a held-out trip", "seconds")
    figures = {
        "": ("accuracy", pl.format("How often the driver is named from {}.", stretch)),
        "_chance": ("chance", pl.lit("The same by guessing.")),
        "_context_only": ("context_accuracy", pl.lit("The same from mean speed and the leader's motion alone.")),
    }
    parts = (
        identification.select(
            "seconds",
            measure=pl.format("identification_{}s{}", "seconds", pl.lit(suffix)),
            value=column,
            low=pl.when(not suffix).then("low"),
            high=pl.when(not suffix).then("high"),
            vehicles="trips",
            note=note,
        )
        for suffix, (column, note) in figures.items()
    )
    return pl.concat(parts).sort("seconds", maintain_order=True).drop("seconds")


def _named(trips: Trips, may_adapt: bool) -> pl.DataFrame:
    """A row for each held-out stretch. Whether to adapt is decided without it too."""
    names, parts = pl.Series(trips.names), []
    for known, held_out in trips.folds():
        gallery = Gallery.of(known, may_adapt and adapt_to(known).matrix is not None)
        for seconds in LENGTHS_S:
            stretches = held_out.stretches(seconds)
            nearest = gallery.log_distances(stretches.rows, stretches.seconds).argmin(axis=1)
            columns = {"trip": stretches.trip, "driver": names[stretches.driver], "named_as": names[nearest]}
            parts.append(
                pl.DataFrame(columns).with_columns(weight=stretches.weights, seconds=pl.lit(seconds, pl.Int64))
            )
    return pl.concat(parts)
