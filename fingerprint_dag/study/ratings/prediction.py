"""Scoring new rows, with the rating that a saved model predicts for them."""

from collections.abc import Callable
from dataclasses import replace

from fingerprint_dag.drivers.profiler import Measurements, Profiler
from fingerprint_dag.drivers.scoring import Scored, score
from fingerprint_dag.schema import Recording
from fingerprint_dag.settings import Settings
from fingerprint_dag.study.ratings.inputs import feature_means, rating_inputs
from fingerprint_dag.study.ratings.model import RatingModel
from fingerprint_dag.trajectories.load import Loadable

OTHER_ENCODER = "This model was trained with another encoder, so ratings are predicted without fingerprints."

OnMeasured = Callable[[Recording, Measurements], None]


def score_and_rate(
    profiler: Profiler,
    rating: RatingModel | None,
    source: Loadable,
    settings: Settings,
    on_measured: OnMeasured = lambda recording, measured: None,
    with_fingerprints: bool = False,
) -> Scored:
    """As `score`. With a model of a rating, `drivers` gains the columns of its prediction."""
    if rating is None:
        return score(profiler, source, settings, on_measured, with_fingerprints)
    features = []

    def keep_features(recording: Recording, measured: Measurements) -> None:
        features.append(feature_means(measured.features))
        on_measured(recording, measured)

    scored = score(profiler, source, settings, keep_features, with_fingerprints=True)
    comparable = profiler.adaptation is None or profiler.adaptation.fits_encoder
    predicted = rating.predict(rating_inputs(scored.drivers, features, scored.fingerprints if comparable else None))
    notes = scored.notes if comparable else [*scored.notes, OTHER_ENCODER]
    return replace(scored, drivers=scored.drivers.hstack(predicted), notes=notes)
