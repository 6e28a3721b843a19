"""What the calls are given, as Polars tables and cleaned recordings."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, TypeAlias

import polars as pl

from fingerprint_dag.errors import InputError
from fingerprint_dag.schema import Recording
from fingerprint_dag.settings import Settings
from fingerprint_dag.sources.inputs import Source, paths_or_rows
from fingerprint_dag.trajectories.load import load_recordings, unpooled
from fingerprint_dag.trajectories.warning import warn_of_findings

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

Table: TypeAlias = "pl.DataFrame | pl.LazyFrame | pd.DataFrame | pa.Table"


def polars_table(table: Table) -> pl.DataFrame:
    if not isinstance(rows := paths_or_rows(table), pl.DataFrame):
        raise InputError("Give a Polars, pandas or Arrow table here, and not a path.")
    return rows


def recordings_of(source: Source, settings: Settings) -> Iterator[Recording]:
    """Findings come as warnings after the last, so that each names all the places that it is about."""
    tables = []

    def loaded() -> Iterator[Recording]:
        for recording, quality in load_recordings(paths_or_rows(source), settings):
            tables.append(quality)
            yield recording

    yield from unpooled(loaded(), settings)
    warn_of_findings(pl.concat(tables))
