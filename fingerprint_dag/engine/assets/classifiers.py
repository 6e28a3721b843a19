"""The classifiers of the paper's label, and how well they agree with it."""

import logging
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from fingerprint_dag.engine.declaration import Contents, StoredAsset, stored_asset
from fingerprint_dag.errors import NotMadeError, UsageError
from fingerprint_dag.extensions import Extension
from fingerprint_dag.models.dataset import Dataset, build_dataset, chosen_features
from fingerprint_dag.models.device import device_for
from fingerprint_dag.models.evaluation import CROSS_SITE, EARLY, METRICS, PREDICTIONS, across_sites, train_model
from fingerprint_dag.models.names import MODELS, is_chosen, is_network
from fingerprint_dag.settings import Settings
from fingerprint_dag.settings.training import BaselineSettings, FoldSettings, NetworkSettings
from fingerprint_dag.store.pieces import Piece
from fingerprint_dag.store.plan import Plan
from fingerprint_dag.store.results import NO_CRITERIA, features_in, has_criteria, rule_in
from fingerprint_dag.tracking.studies import fold_run, log_classifier, log_cross_site

if TYPE_CHECKING:
    from fingerprint_dag.tracking.tracker import TrackedRun

log = logging.getLogger(__name__)


def classifier_assets(settings: Settings, extensions: Sequence[Extension]) -> list[StoredAsset]:
    """The assets that a user's own features and models change, or add to."""
    features = [each for each in extensions if each.kind == "feature"]
    models = [(name, description, "3") for name, description in MODELS.items()]
    models += [(own.name, own.description, own.file_version) for own in extensions if own not in features]
    chosen_features(settings, features)
    if unknown := set(settings.models).difference(names := [name for name, *_ in models]):
        raise UsageError(f"Bad setting: models names {min(unknown)!r}. The models are {', '.join(names)}.")
    return [_training_set_asset(features), *(_classifier_asset(*model) for model in models)]


def _training_set_asset(own: Sequence[Extension]) -> StoredAsset:
    @stored_asset(
        group="behaviour",
        code_version="-".join(["1", *dict.fromkeys(each.file_version for each in own)]),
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
        also: bool,
        folder: Path,
    ) -> Contents:
        """What the classifiers learn from: every sub-window once, and the segments that are made of them."""
        if not also:
            raise NotMadeError("The setting `models` names no classifier.")
        if not has_criteria(labels):
            raise NotMadeError(NO_CRITERIA)
        features = list(map(features_in, trajectories, segments, sub_window_features, segment_features))
        dataset = build_dataset(features, settings, own)
        thresholds = {f"threshold_{feature}": value for feature, value in rule_in(labels).pooled.items()}
        return Contents(dataset.store(folder), {"thresholds": thresholds}, {"segments": dataset.segments.height})

    return training_set


def _classifier_asset(name: str, description: str, code_version: str) -> StoredAsset:
    @stored_asset(
        name=name,
        description=f"{description}: cross-validated, fitted on all data, and logged to MLflow.",
        group="classifiers",
        code_version=code_version,
        settings=[NetworkSettings if is_network(name) else BaselineSettings],
        is_table=False,
        optional=True,
        checks={
            "finite_model_input": "Everything the model was given is finite.",
            "folds_share_no_vehicle": "No vehicle, and no known person, is on both sides of a split.",
        },
        also=lambda plan: is_chosen(name, plan.settings.models),
        log=log_classifier,
    )
    def classifier(
        training_set: Piece, settings: Settings, also: bool, plan: Plan, folder: Path, mlflow_run: "TrackedRun"
    ) -> Contents:
        if not also:
            raise NotMadeError(f"The setting `models` does not name {name}.")
        if training_set.absence:
            raise NotMadeError(training_set.absence)
        dataset = Dataset.load(training_set.folder, training_set.read)
        params = {"model": name, **training_set.facts["thresholds"]}
        mlflow_run.log(params=params, tags={"device": device_for(name, settings)})
        started = time.monotonic()
        result = train_model(
            name, dataset, settings, log.info, lambda fold, step, loss: fold_run(mlflow_run, fold).log_loss(step, loss)
        )
        seconds, overall = time.monotonic() - started, result.metrics.row(-1, named=True)

        from fingerprint_dag.report.training_figures import save_training_figures

        result.classifier.save(folder / "artifacts" / "model")
        save_training_figures(folder / "artifacts", overall, result.curves, plan.simulated)
        device = result.classifier.card.model_dump(include={"device", "device_note"}, exclude_none=True)
        shown = {key: overall[key] for key in ("accuracy", "precision", "recall", "f1")}
        shown |= device | {"training seconds": round(seconds, 1)}
        return Contents(
            {"predictions": result.predictions, "metrics": result.metrics}
            | {"curves": result.curves, "early_calls": result.early},
            facts={"params": params, "seconds": seconds, "overall": overall, "shown": shown, **device},
            checks=result.checks,
        )

    return classifier


def _stacked(classifiers: dict[str, Piece], table: str, schema: pl.Schema) -> pl.DataFrame:
    return pl.concat([piece.read(table) for piece in classifiers.values() if not piece.absence] or [schema.to_frame()])


@stored_asset(group="evaluation", code_version="1", settings=["models"])
def predictions(classifiers: dict[str, Piece]) -> pl.DataFrame:
    """One row is one model's probability for a segment that it was not trained on."""
    return _stacked(classifiers, "predictions", PREDICTIONS)


@stored_asset(group="evaluation", code_version="1", settings=["models"])
def metrics(classifiers: dict[str, Piece]) -> Contents:
    """One row is one model's agreement with the rule in one fold, or in all."""
    table = _stacked(classifiers, "metrics", METRICS)
    return Contents({"metrics": table}, preview=table.filter(fold="all"))


@stored_asset(group="evaluation", code_version="1", settings=["models"])
def early_calls(classifiers: dict[str, Piece]) -> Contents:
    """One row is a network's agreement with the rule from a segment's start."""
    table = _stacked(classifiers, "early_calls", EARLY)
    return Contents({"early_calls": table}, preview=table)


@stored_asset(
    group="evaluation",
    code_version="2",
    settings=[NetworkSettings],
    also=lambda plan: "transformer" in plan.settings.models,
    log=log_cross_site,
)
def cross_site(training_set: Piece, settings: Settings, also: bool, mlflow_run: "TrackedRun") -> Contents:
    """One row is the transformer trained on one site and tested on another. Empty with one site."""
    table = CROSS_SITE.to_frame()
    if also and not training_set.absence:
        dataset = Dataset.load(training_set.folder, training_set.read)
        if dataset.segments["site"].n_unique() > 1:
            mlflow_run.log(tags={"device": device_for("transformer", settings)})
            table = across_sites(dataset, settings, log.info)
    return Contents({"cross_site": table}, preview=table)
