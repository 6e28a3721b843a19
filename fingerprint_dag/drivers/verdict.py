"""Why the network gave its verdict on the paper's label, in plain sentences."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from fingerprint_dag.behaviour.measure import Features
from fingerprint_dag.models.classifier import Classifier
from fingerprint_dag.schema import FRAME_RATE_HZ
from fingerprint_dag.wording import counted

NOTICEABLE_LOG_ODDS = 0.05
NAMED_FEATURES = 3


@dataclass(frozen=True)
class Verdict:
    """The network's reasons, in the vehicle's segment that speaks most clearly for its overall verdict."""

    sentences: list[str]
    start_frame: int | None  # None, and no attributions, where the vehicle has no whole segment
    probability: float | None  # of that segment
    attributions: pl.DataFrame  # `sub_window`, then the model's features: what each input adds to the log odds


def explain_verdict(classifier: Classifier, features: Features, vehicle_id: str) -> Verdict:
    segments, names = features.segments.filter(vehicle_id=vehicle_id), classifier.card.features
    if segments.is_empty():
        empty = pl.DataFrame(schema=dict.fromkeys(names, pl.Float32)).with_row_index("sub_window")
        return Verdict(["The vehicle has no whole segment, so there are no attributions."], None, None, empty)
    own = replace(features, segments=segments)
    probabilities = classifier.probabilities(own)
    row = int(probabilities.argmax() if probabilities.mean() >= 0.5 else probabilities.argmin())
    shares, start = classifier.attribute(own, [row])[0], segments["start_frame"][row]
    window_s = classifier.card.sub_window_frames / FRAME_RATE_HZ
    sentences = [
        f"The {classifier.card.model} gives a probability of {probabilities.mean():.2f} that the paper's rule calls "
        f"this driving aggressive, over {counted(len(probabilities), 'segment')}. The clearest starts at "
        f"{start / FRAME_RATE_HZ:.1f} s, with {probabilities[row]:.2f}."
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
            f"{'Against that, ' if feature in opposing else ''}{names[feature]} points to "
            f"{'aggressive' if totals[feature] > 0 else 'normal'} "
            f"({totals[feature]:+.1f} in log odds), most of all {window * window_s:g} to {(window + 1) * window_s:g} s "
            "into the segment."
        )
    table = pl.DataFrame(shares, names, orient="row").with_row_index("sub_window")
    return Verdict(sentences, start, float(probabilities[row]), table)
