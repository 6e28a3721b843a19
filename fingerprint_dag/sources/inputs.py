"""Trajectories as a notebook or a served request gives them: paths, or raw rows in a Polars or pandas table."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import polars as pl

if TYPE_CHECKING:
    import pandas as pd

PathLike = str | os.PathLike[str]
Source: TypeAlias = "PathLike | Iterable[PathLike] | pl.DataFrame | pl.LazyFrame | pd.DataFrame"


def paths_or_rows(source: Source) -> list[Path] | pl.DataFrame:
    if isinstance(source, str | os.PathLike):
        source = [source]
    if isinstance(source, pl.LazyFrame):
        return source.collect()
    if isinstance(source, pl.DataFrame):
        return source
    if hasattr(source, "columns"):
        return from_pandas(source)
    return [Path(path).expanduser() for path in source]


def from_pandas(rows: "pd.DataFrame") -> pl.DataFrame:
    # pandas mixes numbers and text in one column where a thousands separator first appears far into a file.
    mixed = [name for name, kind in rows.dtypes.items() if kind.name == "object"]
    return pl.from_pandas(rows.astype(dict.fromkeys(mixed, "string")))
