"""What the API's calls take: a table of any library, and settings as keywords."""

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import polars as pl

from fingerprint_dag.errors import InputError
from fingerprint_dag.settings import Settings
from fingerprint_dag.sources.inputs import paths_or_rows

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

Table: TypeAlias = "pl.DataFrame | pl.LazyFrame | pd.DataFrame | pa.Table"
Function = TypeVar("Function", bound=Callable[..., Any])


def polars_table(table: Table) -> pl.DataFrame:
    if not isinstance(rows := paths_or_rows(table), pl.DataFrame):
        raise InputError("Give a Polars, pandas or Arrow table here, and not a path.")
    return rows


def takes_settings(function: Function) -> Function:
    """Spell out `**settings` in the signature, from which a notebook completes them. An editor reads `keywords.py`."""
    signature = inspect.signature(function)
    own = [each for each in signature.parameters.values() if each.kind is not each.VAR_KEYWORD]
    settings = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=field.get_default(call_default_factory=True))
        for name, field in Settings.model_fields.items()
    ]
    function.__signature__ = signature.replace(parameters=[*own, *settings])  # type: ignore[attr-defined]
    return function
