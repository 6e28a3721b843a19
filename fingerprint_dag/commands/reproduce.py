"""`fingerprint reproduce`."""

import logging
from collections.abc import Mapping
from typing import Any

import polars as pl
import polars.selectors as cs

from fingerprint_dag.commands.console import say, show_table
from fingerprint_dag.engine.run import Run
from fingerprint_dag.errors import FingerprintError
from fingerprint_dag.exports import provenance, write_table
from fingerprint_dag.extensions import declared_in
from fingerprint_dag.models import reproduce as study
from fingerprint_dag.models.metrics import OUTCOMES
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.pieces import digest
from fingerprint_dag.store.results import NO_CRITERIA, has_criteria

log = logging.getLogger(__name__)


def reproduce(home: Home, overrides: Mapping[str, Any], full: bool) -> None:
    """Works from the home's current inputs, and leaves its tables as they are."""
    run = Run(home, home.settings(), [overrides])
    with home.create().exclusively():
        results = run.make_unpublished(["labels"])
        if not has_criteria(results.piece("labels")):
            raise FingerprintError(NO_CRITERIA)
        tables = study.reproduce(results.features(), run.settings, full, log.info, declared_in(run.graph.extensions))
        folder = home.report.parent / "reproduction"
        for name, table in tables.items():
            write_table(
                [table], folder / f"{name}.csv", {"table": name, "full": full, **provenance(run.plan, results.rule())}
            )
        for title, table in _for_the_terminal(tables).items():
            if table.height:
                show_table(title + (" (simulated data)" if run.plan.simulated else ""), table.columns, table.rows())
        with run.tracked("reproduction", digest("reproduction", results.pieces, full)) as mlflow_run:
            if not mlflow_run.is_logged():
                mlflow_run.log({"full": full}, artifacts=folder)
                trials = tables["comparison"]
                for params, row in zip(trials.select(cs.string()).to_dicts(), trials.to_dicts(), strict=True):
                    mlflow_run.child(", ".join(filter(None, params.values())), params).log(metrics=row)
    if not full:
        say(f"\nThe paper's recipe was tested on the first {study.PAPER_FOLDS} folds. --full tests it on all.")
    say(f"\nThese measure agreement with a rule. They are in {folder}, and in MLflow as the run `reproduction`.")


def _for_the_terminal(tables: dict[str, pl.DataFrame]) -> dict[str, pl.DataFrame]:
    """The files have every column."""
    short = {"paper": "paper's recipe", "single_sub_windows": "single windows", "fill_1000": "fill 1000"}
    parts = (pl.col(name).replace({"": None, "default": None, **short}) for name in ("model", "recipe", "variant"))
    trial = pl.concat_str(parts, separator=", ", ignore_nulls=True)
    by_vehicle, ours = pl.col("folds") == "by_vehicle", (pl.col("variant") == "") & (pl.col("model") == "transformer")
    comparison = tables["comparison"].group_by(trial, maintain_order=True)
    return {
        "Macro F1, with shuffled folds and with folds split by vehicle": comparison.agg(
            paper=pl.first("paper_f1"),
            shuffled=pl.col("f1").filter(~by_vehicle).first(),
            split=pl.col("f1").filter(by_vehicle).first(),
            **{"95% from": pl.col("f1_low").filter(by_vehicle).first()},
            to=pl.col("f1_high").filter(by_vehicle).first(),
        ),
        "The transformer's confusion matrix": tables["confusion"].filter(by_vehicle, ours).select("recipe", *OUTCOMES),
        "Its errors, by distance from the deciding threshold": tables["error_by_distance"]
        .filter(by_vehicle, ours)
        .select("recipe", "distance_from", "distance_to", "segments", "errors"),
        "Trained on one site, tested on another": tables["cross_site"].select(
            "train_site", "test_site", "segments", "f1", "accuracy", always_normal="always_normal_accuracy"
        ),
    }
