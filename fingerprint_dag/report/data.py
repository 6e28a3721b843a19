"""What a report is made from."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

import polars as pl

from fingerprint_dag.drivers.reference.scores import Reference
from fingerprint_dag.schema import Recording
from fingerprint_dag.settings import Settings


@dataclass(frozen=True)
class ModelOrigin:
    """The saved model that scored a report's files."""

    name: str
    simulated: bool  # trained on simulated data
    provenance: Mapping[str, Any] | None  # the `version` and `inputs` of its training, where they were saved


@dataclass(frozen=True)
class ReportData:
    """The public tables. One that was not made is None, and the page leaves out what rests on it."""

    settings: Settings
    recordings: Callable[[], Iterable[Recording]]  # loads each when it is asked for
    reference: Reference
    quality: pl.DataFrame
    drivers: pl.DataFrame
    events: pl.DataFrame
    conflicts: pl.DataFrame | None = None
    labels: pl.DataFrame | None = None
    metrics: pl.DataFrame | None = None
    predictions: pl.DataFrame | None = None
    early_calls: pl.DataFrame | None = None
    cross_site: pl.DataFrame | None = None
    validation: pl.DataFrame | None = None
    people: pl.DataFrame | None = None
    scorecard: pl.DataFrame | None = None
    fingerprints: pl.DataFrame | None = None
    identification: pl.DataFrame | None = None
    identification_confusion: pl.DataFrame | None = None
    trip_checks: pl.DataFrame | None = None
    rating_agreement: pl.DataFrame | None = None
    rating_metrics: pl.DataFrame | None = None
    experiments: pl.DataFrame | None = None  # every experiment's table, one under another
    calibration: pl.DataFrame | None = None  # the evidence of the last one
    model: ModelOrigin | None = None  # None where the scores were fitted to this very data

    @classmethod
    def of(
        cls,
        tables: Mapping[str, pl.DataFrame | None],
        *,
        settings: Settings,
        recordings: Callable[[], Iterable[Recording]],
        reference: Reference,
        model: ModelOrigin | None = None,
    ) -> Self:
        """From public tables by name. Those that the page does not show are passed over."""
        shown: dict[str, Any] = {field.name: tables[field.name] for field in fields(cls) if field.name in tables}
        return cls(settings, recordings, reference, model=model, **shown)
