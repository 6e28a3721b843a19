"""A classifier's MLflow run, with its folds nested in it."""

from typing import TYPE_CHECKING

from fingerprint_dag.store.pieces import Piece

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
