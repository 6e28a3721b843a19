"""The classifiers of the paper's label, and how well they agree with it."""

import dataclasses
import logging
import time
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from fingerprint_dag.errors import NotMadeError
from fingerprint_dag.models.cross_site import cross_site as test_across_sites
from fingerprint_dag.models.dataset import Dataset, build_dataset
from fingerprint_dag.models.device import device_for
from fingerprint_dag.models.evaluation import EARLY, train_model
from fingerprint_dag.models.metrics import scores
from fingerprint_dag.models.names import MODELS, NETWORKS
from fingerprint_dag.pipeline.declaration import Contents, StoredAsset, stored_asset
from fingerprint_dag.schema import VEHICLE_KEY
from fingerprint_dag.settings import Settings
from fingerprint_dag.settings.training import BaselineSettings, FoldSettings, NetworkSettings
from fingerprint_dag.store.pieces import Piece
from fingerprint_dag.store.plan import Plan
from fingerprint_dag.store.results import features_in, recording_in, rule_in

if TYPE_CHECKING:
    from fingerprint_dag.tracking.tracker import TrackedRun

DESCRIPTIONS = {
    "logistic": "Logistic regression on a segment's sub-window features",
    "forest": "A random forest on a segment's sub-window features",
    "boosting": "Gradient boosting on pooled sub-window statistics",
    "lstm": "An LSTM over a segment's sub-windows",
    "transformer": "The paper's transformer over a segment's sub-windows",
}

_SCORES = dict(pl.DataFrame([scores(np.ones(1, bool), np.ones(1))]).schema)
METRICS = pl.Schema({"model": pl.String(), "fold": pl.String()} | _SCORES)
CROSS_SITE = pl.Schema(
    {"train_site": pl.String(), "test_site": pl.String()} | _SCORES | {"always_normal_accuracy": pl.Float64()}
)
PREDICTIONS = pl.Schema(
    dict.fromkeys(VEHICLE_KEY, pl.String())
    | {"start_frame": pl.Int32(), "model": pl.String(), "fold": pl.Int8(), "probability": pl.Float64()}
    | {"aggressive": pl.Boolean()}
)

log = logging.getLogger(__name__)


@stored_asset(
    group="evaluation",
    code_version="1",
    settings=[FoldSettings],
    is_table=False,
    optional=True,
    also=lambda plan: bool(plan.settings.models),
)
def training_set(
    trajectories: list[Piece],
    segments: list[Piece],
    sub_window_features: list[Piece],
    segment_features: list[Piece],
    labels: Piece,
    settings: Settings,
    folder: Path,
) -> Contents:
    """What the classifiers learn from: every sub-window once, and the segments that are made of them."""
    if not settings.models:
        raise NotMadeError("The setting `models` names no classifier.")
    features = list(map(features_in, trajectories, segments, sub_window_features, segment_features))
    parts = vars(build_dataset(features, settings, lambda: map(recording_in, trajectories)))
    tables = {name: part for name, part in parts.items() if isinstance(part, pl.DataFrame)}
    for name in parts.keys() - tables.keys():
        np.save(folder / f"{name}.npy", parts[name])
    thresholds = {f"threshold_{feature}": value for feature, value in rule_in(labels).pooled.items()}
    return Contents(tables, facts={"thresholds": thresholds}, counts={"segments": tables["segments"].height})


def dataset_in(training_set: Piece) -> Dataset:
    if training_set.absence:
        raise NotMadeError(training_set.absence)
    names = [field.name for field in dataclasses.fields(Dataset)]
    arrays = {file.stem: np.load(file) for file in training_set.folder.glob("*.npy")}
    return Dataset(**{name: arrays[name] if name in arrays else training_set.read(name) for name in names})


def classifier_assets() -> list[StoredAsset]:
    return [_classifier_asset(name) for name in MODELS]


def _classifier_asset(name: str) -> StoredAsset:
    @stored_asset(
        name=name,
        description=f"{DESCRIPTIONS[name]}: cross-validated by vehicle, fitted on all data, and logged to MLflow.",
        group="classifiers",
        code_version="2",
        settings=[NetworkSettings if name in NETWORKS else BaselineSettings],
        is_table=False,
        optional=True,
        checks={
            "finite_model_input": "Everything the model was given is finite.",
            "folds_share_no_vehicle": "No vehicle is on both sides of a split.",
        },
        also=lambda plan: name in plan.settings.models,
        log=_log_classifier,
    )
    def classifier(
        training_set: Piece, settings: Settings, plan: Plan, folder: Path, mlflow_run: "TrackedRun"
    ) -> Contents:
        if name not in settings.models:
            raise NotMadeError(f"The setting `models` does not name {name}.")
        dataset, params = dataset_in(training_set), {"model": name, **training_set.facts["thresholds"]}
        mlflow_run.log(params=params, tags={"device": device_for(name, settings)})
        started = time.monotonic()
        result = train_model(
            name, dataset, settings, log.info, lambda fold, step, loss: _run_of(mlflow_run, fold).log_loss(step, loss)
        )
        seconds, overall = (
            time.monotonic() - started,
            result.metrics.row(by_predicate=pl.col("fold") == "all", named=True),
        )

        from fingerprint_dag.report.training_figures import save_training_figures

        result.classifier.save(folder / "artifacts" / "model")
        save_training_figures(folder / "artifacts", overall, result.curves, plan.simulated)
        shown = {key: overall[key] for key in ("accuracy", "precision", "recall", "f1")}
        shown |= {"device": result.device, "training seconds": round(seconds, 1)}
        return Contents(
            {"predictions": result.predictions, "metrics": result.metrics}
            | {"curves": result.curves, "early_calls": result.early},
            facts={"params": params, "device": result.device, "seconds": seconds, "overall": overall, "shown": shown},
            checks=result.checks,
        )

    return classifier


def _run_of(parent: "TrackedRun", fold: str) -> "TrackedRun":
    return parent if fold in ("final", "all") else parent.child(f"{parent.name} fold {fold}", {"fold": fold})


def _log_classifier(piece: Piece, mlflow_run: "TrackedRun") -> None:
    metrics = {"training_seconds": piece.facts["seconds"]}
    for row in piece.read("early_calls").iter_rows(named=True):
        metrics |= {f"{key}_from_{row['seconds']:g}s": row[key] for key in ("f1", "log_loss")}
    mlflow_run.log(piece.facts["params"], metrics, {"device": piece.facts["device"]}, piece.folder / "artifacts")
    for fold, step, loss in piece.read("curves").iter_rows():
        _run_of(mlflow_run, fold).log_loss(step, loss)
    for row in piece.read("metrics").iter_rows(named=True):
        _run_of(mlflow_run, row["fold"]).log({"device": piece.facts["device"]}, row)


def _stacked(classifiers: dict[str, Piece], table: str, schema: pl.Schema) -> pl.DataFrame:
    return pl.concat([piece.read(table) for piece in classifiers.values() if not piece.absence] or [schema.to_frame()])


@stored_asset(group="evaluation", code_version="1")
def predictions(classifiers: dict[str, Piece]) -> pl.DataFrame:
    """One row is one model's probability for a segment that it was not trained on."""
    return _stacked(classifiers, "predictions", PREDICTIONS)


@stored_asset(group="evaluation", code_version="1")
def metrics(classifiers: dict[str, Piece]) -> Contents:
    """One row is one model's agreement with the rule in one fold, or in all."""
    table = _stacked(classifiers, "metrics", METRICS)
    return Contents({"metrics": table}, preview=table.filter(fold="all"))


@stored_asset(group="evaluation", code_version="1")
def early_calls(classifiers: dict[str, Piece]) -> Contents:
    """One row is a network's agreement with the rule from a segment's start."""
    table = _stacked(classifiers, "early_calls", EARLY)
    return Contents({"early_calls": table}, preview=table)


def _log_cross_site(piece: Piece, mlflow_run: "TrackedRun") -> None:
    for row in piece.read("cross_site").iter_rows(named=True):
        sites = {key: row[key] for key in ("train_site", "test_site")}
        mlflow_run.child(" to ".join(sites.values()), sites).log(metrics=row)


@stored_asset(
    group="evaluation",
    code_version="2",
    settings=[NetworkSettings],
    also=lambda plan: "transformer" in plan.settings.models,
    log=_log_cross_site,
)
def cross_site(training_set: Piece, settings: Settings, mlflow_run: "TrackedRun") -> Contents:
    """One row is the transformer trained on one site and tested on another. Empty with one site."""
    table = CROSS_SITE.to_frame()
    if "transformer" in settings.models and not training_set.absence:
        dataset = dataset_in(training_set)
        if dataset.segments["site"].n_unique() > 1:
            mlflow_run.log(tags={"device": device_for("transformer", settings)})
            table = test_across_sites(dataset, settings, log.info)
    return Contents({"cross_site": table}, preview=table)
