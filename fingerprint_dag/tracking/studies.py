"""Classifiers with their folds, ratings, experiments and calibrations, as MLflow runs."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from fingerprint_dag.store.pieces import Piece
from fingerprint_dag.study.ratings.evaluation import SAVED
from fingerprint_dag.study.ratings.model import FILE

if TYPE_CHECKING:
    from fingerprint_dag.tracking.tracker import TrackedRun


def fold_run(parent: "TrackedRun", fold: str) -> "TrackedRun":
    return parent if fold in ("final", "all") else parent.child(f"{parent.name} fold {fold}", {"fold": fold})


def log_classifier(piece: Piece, mlflow_run: "TrackedRun") -> None:
    metrics = {"training_seconds": piece.facts["seconds"]}
    for row in piece.read("early_calls").iter_rows(named=True):
        metrics |= {f"{key}_from_{row['seconds']:g}s": row[key] for key in ("f1", "log_loss")}
    tags = {key: piece.facts[key] for key in ("device", "device_note") if piece.facts.get(key)}
    mlflow_run.log(piece.facts["params"], metrics, tags, piece.folder / "artifacts")
    for fold, step, loss in piece.read("curves").iter_rows():
        fold_run(mlflow_run, fold).log_loss(step, loss)
    for row in piece.read("metrics").iter_rows(named=True):
        fold_run(mlflow_run, row["fold"]).log({"device": piece.facts["device"]}, row)


def log_cross_site(piece: Piece, mlflow_run: "TrackedRun") -> None:
    for row in piece.read("cross_site").iter_rows(named=True):
        sites = {key: row[key] for key in ("train_site", "test_site")}
        mlflow_run.child(" to ".join(sites.values()), sites).log(metrics=row)


def log_rating_agreement(piece: Piece, run: "TrackedRun") -> None:
    for row in piece.read("rating_agreement").iter_rows(named=True):
        # A class is the user's text, which MLflow might refuse in the name of a metric.
        rating, name = row["rating"], f"{row['measure']}_{row['statistic']}"
        target = run if rating is None else run.child(f"{rating} against the rest", {"rating": rating})
        target.log(metrics={name: row["value"], f"{name}_low": row["low"], f"{name}_high": row["high"]})


def log_rating_models(piece: Piece, run: "TrackedRun") -> None:
    for row in piece.read("rating_metrics").filter(fold="all").iter_rows(named=True):
        run.child(f"rating from {row['model']}", {"rating_model": row["model"]}).log(metrics=row)
        if row["model"] == SAVED:
            run.log(metrics=row, artifacts=piece.folder / FILE)


def log_experiment(
    run: "TrackedRun", table: pl.DataFrame, changes: Mapping[str, Mapping[str, Any]], file: Path
) -> None:
    """`changes` has, for each variant, the settings that differ from the baseline's."""
    run.log(tags={"experiment": run.name}, artifacts=file)
    for row in table.iter_rows(named=True):
        params = {**changes[row["variant"]], "variant": row["variant"], "model": row["model"]}
        run.child(f"{row['variant']}: {row['model']}", params).log(metrics=row)


def log_calibration(run: "TrackedRun", evidence: pl.DataFrame, params: Mapping[str, object], files: Path) -> None:
    metrics = {
        f"{row['test']}/{row['measure']}/{row['drivers']}{end}": row[column]
        for row in evidence.iter_rows(named=True)
        for column, end in {"value": "", "low": "_low", "high": "_high"}.items()
    }
    run.log(params=params, metrics=metrics, artifacts=files)
