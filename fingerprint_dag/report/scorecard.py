"""The scorecard: people ranked over all their driving and by period, with the reasons and their worst moments."""

from typing import Any

import polars as pl

from fingerprint_dag.drivers.explain import explain_person, worst_moments
from fingerprint_dag.drivers.observation.events import EVENT_KINDS
from fingerprint_dag.drivers.reference.scores import SCORE
from fingerprint_dag.report.data import ReportData
from fingerprint_dag.report.plotting import columns_of
from fingerprint_dag.report.scores import clearly_unlike_typical

COLUMNS = ["driver", SCORE, "score_low", "score_high", "score_basis", "score_signals", "unscored_reason"]
COLUMNS += ["trips", "distance_km"]
MOMENTS_EACH = 5
PER_KM = 100  # rates are shown for this distance, since most are far below one a km


def moments_of(data: ReportData, events: pl.DataFrame) -> pl.DataFrame:
    """Each person's worst `events`, by their `number` and `row`. Those of the highest scores come first."""
    if data.people is None:
        return events.clear().with_columns(driver=pl.lit(None, pl.String))
    worst = worst_moments(events.with_columns(data.drivers["driver"].gather(events["row"])), MOMENTS_EACH)
    ranked = data.people.sort(SCORE, descending=True, nulls_last=True, maintain_order=True).select("driver")
    return ranked.join(worst, on="driver", maintain_order="left_right")


def scorecard(data: ReportData, people: pl.DataFrame, moments: pl.DataFrame) -> dict[str, Any]:
    """For static/scorecard.js."""
    kinds = [kind for kind in EVENT_KINDS if people[kind.rate].count()]
    counts = [kind.total for kind in kinds]
    rates = [
        (pl.col(kind.rate + end) * PER_KM).alias(kind.name + end) for kind in kinds for end in ("", "_low", "_high")
    ]
    numbers = moments.group_by("driver").agg(moments="number")
    whole = people.join(numbers, on="driver", how="left", maintain_order="left")
    periods = None if data.scorecard is None else data.scorecard.drop_nulls("period")
    return {
        "kinds": [kind.name for kind in kinds],
        "perKm": PER_KM,
        "people": columns_of(whole.select(*COLUMNS, *counts, *rates, pl.col("moments").fill_null([])))
        | {"reasons": [explain_person(person, data.reference) for person in people.iter_rows(named=True)]},
        "periods": columns_of(periods.select(*COLUMNS, *counts, *rates, pl.col("period").cast(pl.String)))
        if periods is not None and periods["period"].n_unique() > 1
        else None,
        "period": data.settings.scorecard_period,
    }


def scorecard_finding(people: pl.DataFrame, level: float) -> str:
    scored = people.drop_nulls(SCORE)
    if people.height == 1 and scored.height:
        name, score, low, high = scored.select("driver", SCORE, "score_low", "score_high").row(0)
        return f"{name} scores {score:.0f} of 100, where 50 is typical ({level:.0%} interval {low:.0f} to {high:.0f})."
    if scored.is_empty():
        return f"Nobody has a score: {people['unscored_reason'][0]}."
    return clearly_unlike_typical(scored, "driver", level)
