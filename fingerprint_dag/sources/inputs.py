"""Trajectories as a notebook or a served request gives them: paths, a table, or the bytes of a file."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import polars as pl

from fingerprint_dag.errors import InputError

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

PathLike = str | os.PathLike[str]
Source: TypeAlias = "PathLike | Iterable[PathLike] | pl.DataFrame | pl.LazyFrame | pd.DataFrame | pa.Table"


@dataclass(frozen=True)
class Upload:
    """The bytes of a file that is not on disk, such as the body of a request."""

    content: bytes
    name: str = "request"


def paths_or_rows(source: Source) -> list[Path] | pl.DataFrame:
    if isinstance(source, str | os.PathLike):
        source = [source]
    if isinstance(source, pl.LazyFrame):
        return source.collect()
    if isinstance(source, pl.DataFrame):
        return source
    if hasattr(source, "reset_index"):
        return from_pandas(source)
    if hasattr(source, "__arrow_c_stream__"):
        return pl.DataFrame(source)
    try:
        return [Path(path).expanduser() for path in source]
    except TypeError:
        raise InputError("Give a path, a list of paths, or a Polars, pandas or Arrow table.") from None


def from_pandas(rows: "pd.DataFrame") -> pl.DataFrame:
    if indexed := [name for name in rows.index.names if name is not None and name not in rows.columns]:
        rows = rows.reset_index(indexed)
    # pandas mixes numbers and text in one column where a thousands separator first appears far into a file.
    mixed = [name for name, kind in rows.dtypes.items() if kind.name == "object"]
    return pl.from_pandas(rows.astype(dict.fromkeys(mixed, "string")))
