"""Training and evaluation."""

import logging
import time

import polars as pl

from fingerprint_dag.pipeline.run import Task
from fingerprint_dag.store.pieces import Facts

log = logging.getLogger(__name__)


def model(task: Task) -> Facts:
    dataset = task.run.dataset
    from fingerprint_dag.models.evaluation import train_model
    from fingerprint_dag.report.training_figures import save_training_figures

    started = time.monotonic()
    result = train_model(task.stage, dataset, task.settings, log.info)
    seconds = time.monotonic() - started
    task.store(predictions=result.predictions, metrics=result.metrics, curves=result.curves, early_calls=result.early)
    overall = result.metrics.row(by_predicate=pl.col("fold") == "all", named=True)
    (artifacts := task.folder / "artifacts").mkdir()
    result.classifier.save(artifacts / "model")
    save_training_figures(artifacts, overall, result.curves, task.run.plan.simulated)
    return {"device": result.device, "seconds": seconds, "overall": overall, "checks": result.checks}


def cross_site(task: Task) -> Facts:
    dataset = task.run.dataset
    from fingerprint_dag.models import cross_site as sites

    table = sites.cross_site(dataset, task.settings, log.info)
    task.store(cross_site=table)
    return {"counts": {"rows": table.height}}
