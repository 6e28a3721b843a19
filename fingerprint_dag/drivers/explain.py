"""Why a driver has their score, in plain sentences."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from fingerprint_dag.drivers.observation.events import EVENT_KINDS, EventKind, unmeasured_kinds, unmeasured_words
from fingerprint_dag.drivers.reference.scores import BUILT_IN, Reference
from fingerprint_dag.drivers.reference.traits import TRAITS
from fingerprint_dag.schema import FRAME_RATE_HZ, VEHICLE_KEY
from fingerprint_dag.wording import counted

TYPICAL_SCORE = 50
NOTICEABLE_POINTS = 0.5
# A trait is a reason where it is this many of its errors from typical. What is said of a person must be surer.
TRIP_ERRORS = 1.0
PERSON_ERRORS = 2.0
SLIGHTEST_HABIT = 0.5  # in standard deviations. Who is typical is itself unsure by 0.3 in a fleet of ten.

Row = Mapping[str, Any]


def explain_score(driver: Row, events: pl.DataFrame, reference: Reference) -> list[str]:
    """`driver` is a row of the drivers table. `events` may hold other vehicles' too."""
    own = events.filter(**{name: driver[name] for name in VEHICLE_KEY})
    return score_sentences(driver, own.to_dicts(), reference)


def score_sentences(driver: Row, events: Sequence[Row], reference: Reference) -> list[str]:
    """The same from the driver's own events as plain rows, which is quick enough for every driver of a report."""
    opening = _opening(driver, f"{driver['duration_s']:.0f} s of driving", reference)
    return [opening, *_reasons(driver, reference, TRIP_ERRORS, 0), *_event_sentences(driver, events)]


def explain_person(person: Row, reference: Reference) -> list[str]:
    """`person` is a row of `people` or of `scorecard`."""
    seen = f"{person['scored_trips']:,} of {counted(person['trips'], 'trip')} ({person['distance_km']:,.0f} km in all)"
    return [_opening(person, seen, reference), *person_reasons(person, reference)]


def person_reasons(person: Row, reference: Reference) -> list[str]:
    """The habits that stand behind the score, the weightiest first."""
    return _reasons(person, reference, PERSON_ERRORS, SLIGHTEST_HABIT)


def worst_moments(events: pl.DataFrame, most: int = 3) -> pl.DataFrame:
    """Each `driver`'s own events, the most severe first: the worst of every kind comes before the second of any."""
    own = events.filter(~pl.col("forced"), pl.col("driver").is_not_null())
    return (
        own.sort("severity", descending=True, maintain_order=True)
        .sort("driver", pl.int_range(pl.len()).over("driver", "kind"), maintain_order=True)
        .filter(pl.int_range(pl.len()).over("driver") < most)
    )


def _opening(driver: Row, seen: str, reference: Reference) -> str:
    if driver["aggressiveness_score"] is None:
        return f"There is no score: {driver['unscored_reason']}."
    signals = (
        f" Basis: {driver['score_basis']}. Signals: {driver['score_signals']}." if driver.get("score_basis") else ""
    )
    return (
        f"The score is {driver['aggressiveness_score']:.0f} of 100 ({reference.interval:.0%} interval "
        f"{driver['score_low']:.0f} to {driver['score_high']:.0f}), from {seen}. "
        f"A typical driver in the same conditions scores {TYPICAL_SCORE}.{signals}"
    )


def _reasons(driver: Row, reference: Reference, errors: float, slightest: float) -> list[str]:
    if driver["aggressiveness_score"] is None:
        return []
    points, sentences, unclear = reference.contributions(driver), [], []
    noticeable = [trait for trait in TRAITS if abs(points.get(trait.name, 0)) >= NOTICEABLE_POINTS]
    may_be_typical = driver["score_low"] <= TYPICAL_SCORE <= driver["score_high"]
    # Against the built-in peers a trait is partly the logger's, which only the score's interval allows for.
    may_be_logger = may_be_typical and (driver.get("score_basis") or "").endswith(BUILT_IN)
    for trait in sorted(noticeable, key=lambda trait: -abs(points[trait.name])):
        if may_be_logger or abs(driver[trait.name]) < max(errors * (driver.get(f"{trait.name}_error") or 0), slightest):
            unclear.append(trait.label.lower())
            continue
        size = max(round(abs(points[trait.name])), 1)
        sentences.append(
            f"{'Raises' if points[trait.name] > 0 else 'Lowers'} it by {counted(size, 'point')}: compared with others "
            f"in the same conditions, this driver {trait.high if driver[trait.name] > 0 else trait.low}."
        )
    if unclear and not sentences and not may_be_typical:
        sentences.append(f"Unlike others in these together, though not clearly in any one: {', '.join(unclear)}.")
    elif unclear:
        sentences.append(f"Not clearly unlike others in: {', '.join(unclear)}.")
    if not noticeable:
        sentences.append("No trait moves it noticeably: the driving was typical, or too little of it was seen.")
    if unseen := [trait.label.lower() for trait in TRAITS if trait.name in points and driver.get(trait.name) is None]:
        sentences.append(f"No evidence on: {', '.join(unseen)}.")
    return sentences


def _event_sentences(driver: Row, events: Sequence[Row]) -> list[str]:
    sentences = []
    for kind in EVENT_KINDS:
        if own := [event for event in events if event["kind"] == kind.name and not event["forced"]]:
            sentences.append(_kind_sentence(kind, own))
    if forced := sum(event["forced"] for event in events):
        sentences.append(f"Not held against the driver: {counted(forced, 'event')} forced by others or by the road.")
    found = {event["kind"] for event in events}
    unmeasured = [kind for kind in unmeasured_kinds(driver) if kind.name not in found]
    if len(unmeasured) == len(EVENT_KINDS):
        return ["Safety events were not measured: the data cannot show them."]
    if not events:
        sentences.append(f"No safety event was recorded{' of the kinds that were measured' if unmeasured else ''}.")
    if unmeasured:
        sentences.append(f"Not measured: {unmeasured_words(unmeasured)}.")
    return sentences


def _kind_sentence(kind: EventKind, events: Sequence[Row]) -> str:
    worst = max(events, key=lambda event: event["severity"])
    other = "" if worst["other_vehicle_id"] is None else f", with vehicle {worst['other_vehicle_id']}"
    total = (
        "" if kind.name in ("cut_in", "conflict") else f", {sum(event['duration_s'] for event in events):.1f} s in all"
    )
    return (
        f"{kind.label.capitalize()}: {counted(len(events), 'event')}{total}. The worst, from "
        f"{worst['start_frame'] / FRAME_RATE_HZ:.1f} s{other}, reached a {kind.measure} of "
        f"{worst['peak']:.2f} {kind.unit}."
    )
