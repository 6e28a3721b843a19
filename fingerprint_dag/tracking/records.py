"""What goes into an MLflow run, as plain values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from fingerprint_dag.settings import result_values
from fingerprint_dag.store.results import Results


@dataclass(frozen=True)
class RunRecord:
    name: str
    params: Mapping[str, Any] = field(default_factory=dict)
    tags: Mapping[str, str] = field(default_factory=dict)
    metrics: Mapping[str, float | None] = field(default_factory=dict)
    loss_curve: Sequence[tuple[int, float]] = ()
    artifacts: Path | None = None
    seconds: float = 0
    children: Sequence["RunRecord"] = ()


def numbers(row: Mapping[str, Any]) -> dict[str, float]:
    return {name: value for name, value in row.items() if isinstance(value, int | float)}


def described(record: RunRecord, results: Results) -> RunRecord:
    """The record, with the settings and the data that it came from."""
    plan = results.plan
    thresholds = {f"threshold_{feature}": value for feature, value in results.rule().pooled.items()}
    params = {**result_values(plan.settings), **thresholds, "data_digest": plan.data_digest, **record.params}
    tags = {"data": "simulated" if plan.simulated else "real", "fingerprint.version": plan.version, **record.tags}
    return replace(record, params=params, tags=tags)
