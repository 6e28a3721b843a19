"""What leaves the pipeline: the report, and the registered model."""

import dataclasses
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from fingerprint_dag.engine.declaration import Contents, stored_asset
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.pieces import Piece
from fingerprint_dag.store.plan import Plan
from fingerprint_dag.store.results import recording_in, reference_in
from fingerprint_dag.study.experiment import experiment_files, read_experiments
from fingerprint_dag.study.ratings.model import RatingModel

if TYPE_CHECKING:
    from fingerprint_dag.tracking.tracker import TrackedRun


def _study_files(home: Home, plan: Plan) -> list[Path]:
    return [*experiment_files(home.root), *filter(Path.is_file, [home.calibration_file])]


@stored_asset(
    group="results",
    code_version="11",
    settings=["private_radius_m"],
    is_table=False,
    reads=_study_files,
)
def report(
    trajectories: list[Piece],
    driver_reference: Piece,
    population: Piece,
    quality: pl.DataFrame,
    drivers: pl.DataFrame,
    events: pl.DataFrame,
    conflicts: pl.DataFrame,
    labels: pl.DataFrame,
    metrics: pl.DataFrame,
    predictions: pl.DataFrame,
    early_calls: pl.DataFrame,
    cross_site: pl.DataFrame,
    validation: pl.DataFrame,
    rating_agreement: pl.DataFrame,
    rating_metrics: pl.DataFrame,
    people: pl.DataFrame,
    scorecard: pl.DataFrame,
    fingerprints: pl.DataFrame,
    identification: pl.DataFrame,
    identification_confusion: pl.DataFrame,
    trip_checks: pl.DataFrame,
    home: Home,
    plan: Plan,
    folder: Path,
) -> Contents:
    """One offline HTML page of the data, the drivers and the models. `fingerprint report --open` shows it."""
    tables = {name: value for name, value in locals().items() if isinstance(value, pl.DataFrame)}

    from fingerprint_dag.calibration.evidence import read_evidence
    from fingerprint_dag.report.data import ReportData
    from fingerprint_dag.report.motion import FRAME_COLUMNS
    from fingerprint_dag.report.page import write_report

    studies = {
        "experiments": read_experiments(home.root, list(plan.source_pieces)),
        "calibration": read_evidence(home.calibration_file, population.folder.name),
    }
    data = ReportData.of(
        tables | studies,
        settings=plan.settings,
        recordings=lambda: (recording_in(piece, FRAME_COLUMNS) for piece in trajectories),
        reference=reference_in(driver_reference),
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
    code_version="3",
    is_table=False,
    cached=False,
    also=lambda plan: plan.one_off,
)
def champion(saved_model: Piece, profiles: list[Piece], plan: Plan, mlflow_run: "TrackedRun") -> Contents:
    """The saved model's version in MLflow's registry, and whether it was promoted."""
    from fingerprint_dag.tracking.registry import register

    simulated = all(recording.simulated for recording in plan.recordings)
    counts = {"vehicles": sum(piece.facts["counts"]["rows"] for piece in profiles), "recordings": len(plan.recordings)}
    formats = ", ".join(sorted({recording.conventions.format for recording in plan.recordings}))
    f1 = saved_model.facts["f1"]
    description = (
        f"Fitted to {'simulated' if simulated else 'real'} data ({formats}). "
        + "".join(f"{name.capitalize()}: {count:,}. " for name, count in counts.items())
        + f"Data digest: {plan.data_digest}. "
        + ("It has no transformer." if f1 is None else f"Its transformer's F1 on the paper's label is {f1:.3f}.")
    )
    registration = register(mlflow_run.tracker, saved_model.folder.name, description, simulated, plan.one_off)
    facts = dataclasses.asdict(registration)
    return Contents(facts=facts | {"shown": {name: value or "none" for name, value in facts.items()}})
