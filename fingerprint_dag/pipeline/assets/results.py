"""What leaves the pipeline: the report, and the registered model."""

import dataclasses
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from fingerprint_dag.pipeline.declaration import Contents, stored_asset
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.pieces import Piece
from fingerprint_dag.store.plan import Plan
from fingerprint_dag.store.results import recording_in, reference_in
from fingerprint_dag.study.experiment import experiment_files, read_experiments
from fingerprint_dag.study.ratings.model import RatingModel

if TYPE_CHECKING:
    from fingerprint_dag.tracking.tracker import TrackedRun


@stored_asset(
    group="results",
    code_version="2",
    is_table=False,
    reads=lambda home, plan: experiment_files(home.root),
    log=lambda piece, mlflow_run: mlflow_run.log(artifacts=piece.folder / "report.html"),
)
def report(
    trajectories: list[Piece],
    driver_reference: Piece,
    quality: pl.DataFrame,
    drivers: pl.DataFrame,
    events: pl.DataFrame,
    labels: pl.DataFrame,
    metrics: pl.DataFrame,
    predictions: pl.DataFrame,
    early_calls: pl.DataFrame,
    cross_site: pl.DataFrame,
    validation: pl.DataFrame,
    rating_agreement: pl.DataFrame,
    rating_metrics: pl.DataFrame,
    people: pl.DataFrame,
    fingerprints: pl.DataFrame,
    identification: pl.DataFrame,
    identification_confusion: pl.DataFrame,
    home: Home,
    plan: Plan,
    folder: Path,
) -> Contents:
    """One offline HTML page of the data, the drivers and the models. `fingerprint report --open` shows it."""
    from fingerprint_dag.report.data import ReportData
    from fingerprint_dag.report.motion import MOTION_COLUMNS
    from fingerprint_dag.report.page import write_report

    data = ReportData(
        settings=plan.settings,
        simulated=plan.simulated,
        recordings=lambda: (recording_in(piece, MOTION_COLUMNS) for piece in trajectories),
        reference=reference_in(driver_reference),
        quality=quality,
        drivers=drivers,
        events=events,
        labels=labels,
        metrics=metrics,
        predictions=predictions,
        early_calls=early_calls,
        cross_site=cross_site,
        validation=validation,
        rating_agreement=rating_agreement,
        rating_metrics=rating_metrics,
        experiments=read_experiments(home.root),
        people=people,
        fingerprints=fingerprints,
        identification=identification,
        identification_confusion=identification_confusion,
    )
    write_report(data, folder / "report.html")
    return Contents(counts={"bytes": (folder / "report.html").stat().st_size})


def _log_model(piece: Piece, mlflow_run: "TrackedRun") -> None:
    from fingerprint_dag.tracking.pyfunc import log_pyfunc

    log_pyfunc(piece.folder / "profiler", mlflow_run)


@stored_asset(group="results", code_version="1", is_table=False, log=_log_model)
def saved_model(driver_profiler: Piece, rating_metrics: Piece, folder: Path) -> Contents:
    """The profiler and the model of your ratings, if there is one, as one MLflow model from raw rows to profiles."""
    shutil.copytree(driver_profiler.folder / "profiler", folder / "profiler")
    if rating := RatingModel.load(rating_metrics.folder):
        rating.save(folder / "profiler")
    return Contents(facts={"f1": driver_profiler.facts["f1"]})


@stored_asset(
    group="results",
    code_version="2",
    settings=["promotion_margin"],
    is_table=False,
    cached=False,
    also=lambda plan: plan.one_off,
)
def champion(saved_model: Piece, plan: Plan, mlflow_run: "TrackedRun") -> Contents:
    """The saved model's version in MLflow's registry, and whether it was promoted."""
    from fingerprint_dag.tracking.registry import register

    registration = register(
        mlflow_run.tracker,
        saved_model.folder.name,
        f1=saved_model.facts["f1"],
        simulated=all(recording.simulated for recording in plan.recordings),
        one_off=plan.one_off,
        margin=plan.settings.promotion_margin,
    )
    facts = dataclasses.asdict(registration)
    return Contents(facts=facts | {"shown": {name: value or "none" for name, value in facts.items()}})
