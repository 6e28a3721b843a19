"""Raw rows that arrive as a pandas table, from a notebook or a served request."""

from typing import TYPE_CHECKING

import polars as pl

if TYPE_CHECKING:
    import pandas as pd


def from_pandas(rows: "pd.DataFrame") -> pl.DataFrame:
    # pandas mixes numbers and text in one column where a thousands separator first appears far into a file.
    mixed = [name for name, kind in rows.dtypes.items() if kind.name == "object"]
    return pl.from_pandas(rows.astype(dict.fromkeys(mixed, "string")))
