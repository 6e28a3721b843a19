"""Why a driver has their score, and why the network gave its verdict, in plain sentences."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from fingerprint_dag.behaviour.features import FEATURE_NAMES
from fingerprint_dag.behaviour.measure import Features
from fingerprint_dag.drivers.observation.events import EVENT_KINDS, EventKind
from fingerprint_dag.drivers.reference.population import Reference
from fingerprint_dag.drivers.reference.traits import TRAITS
from fingerprint_dag.drivers.wording import counted
from fingerprint_dag.models.classifier import Classifier
from fingerprint_dag.schema import FRAME_RATE_HZ, VEHICLE_KEY

NOTICEABLE_POINTS = 0.5
NOTICEABLE_LOG_ODDS = 0.05
NAMED_FEATURES = 3

Row = Mapping[str, Any]


def explain_score(driver: Row, events: pl.DataFrame, reference: Reference) -> list[str]:
    """`driver` is a row of the drivers table. `events` may hold other vehicles' too."""
    own = events.filter(**{name: driver[name] for name in VEHICLE_KEY})
    return score_sentences(driver, own.to_dicts(), reference)


def score_sentences(driver: Row, events: Sequence[Row], reference: Reference) -> list[str]:
    """The same from the driver's own events as plain rows, which is quick enough for every driver of a report."""
    sentences = [
        f"The score is {driver['aggressiveness_score']:.0f} of 100 ({reference.interval:.0%} interval "
        f"{driver['score_low']:.0f} to {driver['score_high']:.0f}), from {driver['duration_s']:.0f} s of driving. "
        "A typical driver in the same conditions scores 50."
    ]
    points = reference.contributions(driver)
    noticeable = [trait for trait in TRAITS if abs(points.get(trait.name, 0)) >= NOTICEABLE_POINTS]
    for trait in sorted(noticeable, key=lambda trait: -abs(points[trait.name])):
        size = max(round(abs(points[trait.name])), 1)
        sentences.append(
            f"{'Raises' if points[trait.name] > 0 else 'Lowers'} it by {counted(size, 'point')}: compared with others "
            f"in the same conditions, this driver {trait.high if driver[trait.name] > 0 else trait.low}."
        )
    if not noticeable:
        sentences.append("No trait moves it noticeably: the driving was typical, or too little of it was seen.")
    if unseen := [trait.label.lower() for trait in TRAITS if trait.sign and driver[trait.name] is None]:
        sentences.append(f"No evidence on: {', '.join(unseen)}.")
    for kind in EVENT_KINDS:
        if own := [event for event in events if event["kind"] == kind.name and not event["forced"]]:
            sentences.append(_events_sentence(kind, own))
    if forced := sum(event["forced"] for event in events):
        sentences.append(f"Not held against the driver: {counted(forced, 'event')} forced by others or by the road.")
    if not events:
        sentences.append("No safety event was recorded.")
    return sentences


def _events_sentence(kind: EventKind, events: Sequence[Row]) -> str:
    worst = max(events, key=lambda event: event["severity"])
    other = "" if worst["other_vehicle_id"] is None else f", with vehicle {worst['other_vehicle_id']}"
    total = "" if kind.name == "cut_in" else f", {sum(event['duration_s'] for event in events):.1f} s in all"
    return (
        f"{kind.label.capitalize()}: {counted(len(events), 'event')}{total}. The worst, from frame "
        f"{worst['start_frame']}{other}, reached a {kind.measure} of {worst['peak']:.2f} {kind.unit}."
    )


@dataclass(frozen=True)
class Verdict:
    """The network's reasons, in the vehicle's segment that speaks most clearly for its overall verdict."""

    sentences: list[str]
    start_frame: int | None  # None, and no attributions, where the vehicle has no whole segment
    probability: float | None  # of that segment
    attributions: pl.DataFrame  # `sub_window`, then the 27 features: what each input adds to the log odds


def explain_verdict(classifier: Classifier, features: Features, vehicle_id: str) -> Verdict:
    segments = features.segments.filter(vehicle_id=vehicle_id)
    if segments.is_empty():
        empty = pl.DataFrame(schema=dict.fromkeys(FEATURE_NAMES, pl.Float32)).with_row_index("sub_window")
        return Verdict(["The vehicle has no whole segment, so there are no attributions."], None, None, empty)
    own = Features(features.info, features.windows, features.moments, segments)
    probabilities = classifier.probabilities(own)
    row = int(probabilities.argmax() if probabilities.mean() >= 0.5 else probabilities.argmin())
    shares, start = classifier.attribute(own, [row])[0], segments["start_frame"][row]
    window_s = classifier.card.sub_window_frames / FRAME_RATE_HZ
    sentences = [
        f"The {classifier.card.model} gives a probability of {probabilities.mean():.2f} that the paper's rule calls "
        f"this driving aggressive, over {counted(len(probabilities), 'segment')}. The clearest starts at frame "
        f"{start}, with {probabilities[row]:.2f}."
    ]
    totals = shares.sum(axis=0)
    for_verdict = totals if probabilities.mean() >= 0.5 else -totals
    ranked = np.argsort(-for_verdict)
    supporting = [feature for feature in ranked[:NAMED_FEATURES] if for_verdict[feature] > NOTICEABLE_LOG_ODDS]
    opposing = [feature for feature in ranked[-1:] if for_verdict[feature] < -NOTICEABLE_LOG_ODDS]
    if not supporting:
        sentences.append("No input stands out in favour: a segment of average inputs would get much the same verdict.")
    for feature in supporting + opposing:
        window = int((shares[:, feature] * np.sign(totals[feature])).argmax())
        sentences.append(
            f"{'Against that, ' if feature in opposing else ''}{FEATURE_NAMES[feature]} points to "
            f"{'aggressive' if totals[feature] > 0 else 'normal'} "
            f"({totals[feature]:+.1f} in log odds), most of all {window * window_s:g} to {(window + 1) * window_s:g} s "
            "into the segment."
        )
    table = pl.DataFrame(shares, FEATURE_NAMES, orient="row").with_row_index("sub_window")
    return Verdict(sentences, start, float(probabilities[row]), table)
