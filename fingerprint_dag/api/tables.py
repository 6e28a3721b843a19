"""A table of any library, as a Polars table."""

from typing import TYPE_CHECKING, TypeAlias

import polars as pl

from fingerprint_dag.errors import InputError
from fingerprint_dag.sources.inputs import paths_or_rows

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

Table: TypeAlias = "pl.DataFrame | pl.LazyFrame | pd.DataFrame | pa.Table"


def polars_table(table: Table) -> pl.DataFrame:
    if not isinstance(rows := paths_or_rows(table), pl.DataFrame):
        raise InputError("Give a Polars, pandas or Arrow table here, and not a path.")
    return rows
