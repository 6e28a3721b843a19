"""Scoring new rows, with the rating that a saved model predicts for them."""

from collections.abc import Callable
from dataclasses import replace

import polars as pl

from fingerprint_dag.drivers.profiler import Profile, Profiler
from fingerprint_dag.drivers.scoring import Scored, score
from fingerprint_dag.schema import VEHICLE_KEY, Recording
from fingerprint_dag.settings import Settings
from fingerprint_dag.study.ratings.inputs import rating_inputs
from fingerprint_dag.study.ratings.model import RatingModel
from fingerprint_dag.trajectories.load import Loadable

OnProfile = Callable[[Recording, Profile], None]


def score_and_rate(
    profiler: Profiler,
    rating: RatingModel | None,
    source: Loadable,
    settings: Settings,
    on_profile: OnProfile = lambda recording, profile: None,
) -> Scored:
    """As `score`. With a model of a rating, `drivers` gains the columns of its prediction."""
    if rating is None:
        return score(profiler, source, settings, on_profile)
    predictions = []

    def rate(recording: Recording, profile: Profile) -> None:
        inputs = rating_inputs(profile.drivers, [profile.features], None)
        predictions.append(inputs.select(VEHICLE_KEY).hstack(rating.predict(inputs)))
        on_profile(recording, profile)

    scored = score(profiler, source, settings, rate)
    rated = scored.drivers.join(pl.concat(predictions), VEHICLE_KEY, "left", maintain_order="left")
    return replace(scored, drivers=rated)
