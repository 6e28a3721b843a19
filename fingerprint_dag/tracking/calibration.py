"""A calibration, as an MLflow run."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

if TYPE_CHECKING:
    from fingerprint_dag.tracking.tracker import TrackedRun


def log_calibration(run: "TrackedRun", evidence: pl.DataFrame, params: Mapping[str, object], files: Path) -> None:
    metrics = {
        f"{row['test']}/{row['measure']}/{row['drivers']}{end}": row[column]
        for row in evidence.iter_rows(named=True)
        for column, end in {"value": "", "low": "_low", "high": "_high"}.items()
    }
    run.log(params=params, metrics=metrics, artifacts=files)
