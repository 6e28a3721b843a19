"""What a report is made from."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import polars as pl

from fingerprint_dag.drivers.reference.population import Reference
from fingerprint_dag.schema import Recording
from fingerprint_dag.settings import Settings


@dataclass(frozen=True)
class ReportData:
    """The public tables. Those from training are None in a report on files that were only scored."""

    settings: Settings
    simulated: bool
    recordings: Callable[[], Iterable[Recording]]  # loads them one at a time
    reference: Reference
    quality: pl.DataFrame
    drivers: pl.DataFrame
    events: pl.DataFrame
    labels: pl.DataFrame
    metrics: pl.DataFrame | None = None
    predictions: pl.DataFrame | None = None
    early_calls: pl.DataFrame | None = None
    cross_site: pl.DataFrame | None = None
    validation: pl.DataFrame | None = None
