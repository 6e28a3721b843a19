"""Stages whose work is to write to MLflow. Their pieces record where it went."""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import polars as pl

from fingerprint_dag.pipeline.run import Task
from fingerprint_dag.store.pieces import Facts
from fingerprint_dag.tracking.location import MODEL_ARTIFACT, REGISTERED_MODEL
from fingerprint_dag.tracking.records import RunRecord, described, numbers

if TYPE_CHECKING:
    from fingerprint_dag.tracking.tracker import Tracker


@contextmanager
def _tracker(task: Task) -> Iterator["Tracker"]:
    from fingerprint_dag.tracking.tracker import open_tracker

    with open_tracker(task.run.home, task.run.server) as tracker:
        yield tracker


def _log(task: Task, stage: str, record: RunRecord) -> Facts:
    with _tracker(task) as tracker:
        info = tracker.log_once(task.run.plan.pieces[stage][0], described(record, task.results)).info
    return {"run_id": info.run_id, "experiment_id": info.experiment_id}


def model(task: Task) -> Facts:
    name, results = task.stage.removeprefix("logged_"), task.results
    facts, curves = results.facts(name), results.read(name, "curves")
    params = {"model": name, "device": facts["device"]}

    def curve(fold: str) -> list[tuple[int, float]]:
        return curves.filter(pl.col("fold") == fold).select("step", "loss").rows()

    folds = [
        RunRecord(f"{name} fold {row['fold']}", params | {"fold": row["fold"]}, {}, numbers(row), curve(row["fold"]))
        for row in results.read(name, "metrics").filter(pl.col("fold") != "all").iter_rows(named=True)
    ]
    metrics = numbers(facts["overall"]) | {"training_seconds": facts["seconds"]}
    for row in results.read(name, "early_calls").iter_rows(named=True):
        metrics |= {f"{key}_from_{row['seconds']:g}s": row[key] for key in ("f1", "log_loss")}
    artifacts = results.folder(name) / "artifacts"
    return _log(task, name, RunRecord(name, params, {}, metrics, curve("final"), artifacts, facts["seconds"], folds))


def cross_site(task: Task) -> Facts:
    table = task.results.table("cross_site")
    if table.is_empty():
        return {}
    pairs = [
        RunRecord(
            f"{row['train_site']} to {row['test_site']}",
            params={"train_site": row["train_site"], "test_site": row["test_site"]},
            metrics=numbers(row),
        )
        for row in table.iter_rows(named=True)
    ]
    return _log(task, "cross_site", RunRecord("cross-site", children=pairs))


def profiler(task: Task) -> Facts:
    from fingerprint_dag.tracking.pyfunc import save_pyfunc

    with TemporaryDirectory() as folder:
        save_pyfunc(task.results.folder("profiler") / "profiler", Path(folder, MODEL_ARTIFACT))
        return _log(task, "profiler", RunRecord(REGISTERED_MODEL, artifacts=Path(folder)))


def validation(task: Task) -> Facts:
    table, facts = task.results.table("validation"), task.results.facts("logged_profiler")
    with TemporaryDirectory() as folder, _tracker(task) as tracker:
        table.write_csv(Path(folder, "validation.csv"))
        metrics = dict(table.select("measure", "value").iter_rows())
        tracker.add(facts["run_id"], RunRecord("validation", metrics=metrics, artifacts=Path(folder)))
    return facts


def report(task: Task) -> Facts:
    facts = task.results.facts("logged_profiler")
    with _tracker(task) as tracker:
        tracker.client.log_artifact(facts["run_id"], str(task.results.folder("report") / "report.html"))
    return facts | {"artifact": "report.html"}


def champion(task: Task) -> Facts:
    from fingerprint_dag.tracking.registry import register

    plan, logged = task.run.plan, task.results.facts("logged_profiler")
    with _tracker(task) as tracker:
        registration = register(
            tracker,
            plan.pieces["profiler"][0],
            logged["run_id"],
            f1=task.results.facts("transformer")["overall"]["f1"],
            simulated=all(recording.simulated for recording in plan.recordings),
            one_off=plan.one_off,
            margin=task.settings.promotion_margin,
        )
    return logged | dataclasses.asdict(registration)
