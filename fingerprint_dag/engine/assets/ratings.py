"""A researcher's own ratings. Without `ratings_file`, these tables are empty."""

from pathlib import Path

import polars as pl

from fingerprint_dag.engine.declaration import Contents, stored_asset
from fingerprint_dag.schema import VEHICLE_KEY
from fingerprint_dag.settings import Settings
from fingerprint_dag.settings.profiles import RatingSettings
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.pieces import Piece
from fingerprint_dag.store.results import features_in
from fingerprint_dag.study.ratings.agreement import agreement_with
from fingerprint_dag.study.ratings.evaluation import train_rating_models
from fingerprint_dag.study.ratings.inputs import feature_means, rating_inputs
from fingerprint_dag.study.ratings.reading import RATINGS, match_ratings, read_ratings
from fingerprint_dag.tracking.studies import log_rating_agreement, log_rating_models


@stored_asset(
    group="study",
    code_version="2",
    reads=lambda home, plan: home.ratings_files(plan.settings),
    warnings={"ids_match": "Every row of ratings_file names a studied vehicle or driver."},
)
def ratings(observations: list[Piece], settings: RatingSettings, home: Home) -> Contents:
    """One row is a vehicle with its rating from `ratings_file`."""
    table, unmatched = RATINGS.to_frame(), None
    for file in home.ratings_files(settings):
        vehicles = pl.concat((piece.read("vehicles") for piece in observations), how="diagonal_relaxed")
        table, unmatched = match_ratings(read_ratings(file, settings), vehicles, file.name)
    return Contents({"ratings": table}, warnings={"ids_match": unmatched and home.erased().redact(unmatched)})


@stored_asset(group="study", code_version="2", settings=["seed"], log=log_rating_agreement)
def rating_agreement(
    ratings: pl.DataFrame, drivers: pl.DataFrame, labels: pl.DataFrame, settings: Settings
) -> pl.DataFrame:
    """One row is how well the score, or the paper's label, agrees with the ratings."""
    return agreement_with(ratings, drivers, labels, settings.seed)


@stored_asset(
    group="study",
    code_version="2",
    settings=["folds", "seed", "exclude_features"],
    warnings={"enough_rated": "The models could use every rated vehicle, and these were enough."},
    log=log_rating_models,
)
def rating_metrics(
    ratings: pl.DataFrame,
    trajectories: list[Piece],
    segments: list[Piece],
    sub_window_features: list[Piece],
    segment_features: list[Piece],
    drivers: pl.DataFrame,
    fingerprints: pl.DataFrame,
    settings: Settings,
    folder: Path,
) -> Contents:
    """One row is how well a model predicts the ratings of people it was not trained on, in one fold or in all."""
    rated = drivers.join(ratings, VEHICLE_KEY, "semi", maintain_order="left")
    features = map(features_in, trajectories, segments, sub_window_features, segment_features)
    inputs = rating_inputs(rated, list(map(feature_means, features)) if rated.height else [], fingerprints)
    result = train_rating_models(ratings, inputs, settings.folds, settings.seed, settings.exclude_features)
    if result.model:
        result.model.save(folder)
    return Contents(
        {"rating_metrics": result.metrics, "predictions": result.predictions},
        warnings={"enough_rated": " ".join(result.notes) or None},
        preview=result.metrics.filter(fold="all"),
    )


@stored_asset(group="study", code_version="1")
def rating_predictions(rating_metrics: Piece) -> pl.DataFrame:
    """One row is a model's prediction for a rated vehicle whose driver it was not trained on."""
    return rating_metrics.read("predictions")
