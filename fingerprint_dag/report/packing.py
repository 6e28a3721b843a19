"""Data as compressed text for the page. static/store.js undoes it."""

import base64
import json
import zlib
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs

MISSING = -(2**31)


def columns_of(table: pl.DataFrame) -> dict[str, list[Any]]:
    """JSON has no infinity, and digits that the page never shows are most of a number's size."""
    numbers = cs.float().cast(pl.Float64)
    # Cut off and not rounded: 66.4996 would become 66.5, and show as 67 beside an explanation that says 66.
    shortened = (numbers * 1000).floor() / 1000
    return table.with_columns(pl.when(numbers.is_finite()).then(shortened.round(3))).to_dict(as_series=False)


def pack_json(value: Any) -> str:
    return _pack(json.dumps(value, separators=(",", ":"), allow_nan=False).encode())


def pack_integers(table: pl.DataFrame) -> str:
    """Column after column, as differences with the sign in the lowest bit, and each of the four bytes apart.

    Motion changes little from one sample to the next, so three of the four planes are nearly all zeros.
    """
    values = table.cast(pl.Int32, strict=False).fill_null(MISSING).to_numpy().ravel("F")
    steps = np.diff(values, prepend=np.int32(0))
    folded = ((steps << 1) ^ (steps >> 31)).astype("<i4")
    return _pack(folded.view(np.uint8).reshape(-1, 4).T.tobytes())


def _pack(content: bytes) -> str:
    return base64.b64encode(zlib.compress(content, 5)).decode()
