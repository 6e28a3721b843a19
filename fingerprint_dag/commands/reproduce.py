"""`fingerprint reproduce`."""

import logging
from collections.abc import Mapping
from typing import Any

import polars as pl
import polars.selectors as cs

from fingerprint_dag.commands.console import say, show_table
from fingerprint_dag.models import reproduce as study
from fingerprint_dag.pipeline.run import Run
from fingerprint_dag.store.export import provenance, write_table
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.pieces import digest
from fingerprint_dag.tracking.records import RunRecord, described, numbers
from fingerprint_dag.tracking.tracker import open_tracker

log = logging.getLogger(__name__)


def reproduce(home: Home, overrides: Mapping[str, Any], full: bool) -> None:
    """Works from the home's current inputs, and leaves its tables as they are."""
    run = Run(home, home.settings(overrides))
    with home.create().exclusively():
        run.make_stage("labels")
        results = run.results
        features = [results.features(index) for index in results.indices]
        tables = study.reproduce(features, run.settings, results.recordings, full, log.info)
        folder = home.report.parent / "reproduction"
        for name, table in tables.items():
            write_table([table], folder / f"{name}.csv", {"table": name, "full": full, **provenance(results)})
            title = name.replace("_", " ").capitalize() + (" (simulated data)" if run.plan.simulated else "")
            if table.height:
                show_table(title, table.columns, table.rows())
        record = RunRecord("reproduction", {"full": full}, artifacts=folder, children=_runs(tables["comparison"]))
        with open_tracker(home, run.server) as tracker:
            tracker.log_once(digest(record.name, run.plan.pieces, full), described(record, results))
    say(f"\nThese measure agreement with a rule. They are in {folder}, and in MLflow as the run `reproduction`.")


def _runs(comparison: pl.DataFrame) -> list[RunRecord]:
    names = comparison.select(cs.string()).to_dicts()
    return [
        RunRecord(", ".join(filter(None, params.values())), params, metrics=numbers(row))
        for params, row in zip(names, comparison.to_dicts(), strict=True)
    ]
