"""Cells as people write them, turned into numbers and ids."""

import math
from collections.abc import Iterable
from typing import cast

import polars as pl

from fingerprint_dag.sources.parts import BadContentError, PartWriter

MOST_ID_BYTES = 200
EMPTY_CELLS = ["", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "\\n"]
# What a logger writes in place of a number: `-`, `NO DATA`, `#DIV/0!`.
WORD = r"^\D*$|^\s*[\p{L}#]"
# Larger values would overflow the variances.
_LARGEST_QUANTITY = 1e9
_LARGEST_TIME_OR_PLACE = 4e18
_MISFIT_SHARE = 0.001  # more such cells mean that the column is something else
_VOTERS = 200
_POINT = r"^[-+]?(\d*|[1-9]\d{0,2}([, '’\u00a0\u202f]\d{3})+)(\.\d*)?([eE][-+]?\d+)?$"
_COMMA = r"^[-+]?(\d*|[1-9]\d{0,2}([. '’\u00a0\u202f]\d{3})+)(,\d*)?([eE][-+]?\d+)?$"
# As all over the export of NGSIM's portal, which is large enough to deserve a shorter way.
_ONE_THOUSANDS_COMMA = r"^-?[1-9][0-9]{0,2},[0-9]{3}(\.|$)"
# Excel rewrites long numbers so, with the decimal mark of its own locale. Either mark can mean nothing else here.
_SCIENTIFIC = r"^([-+]?\d)[.,](\d+[eE][-+]\d+)$"


class BadCellError(Exception):
    """`row` counts from 0 in the batch. The table that raised the batch knows where that is in the file."""

    def __init__(self, column: str, row: int, value: object, expected: str) -> None:
        self.row = row
        super().__init__(f"{column} is {str(value)[:40]!r}, which is not {expected}. Correct or empty that cell.")

    def at(self, place: str) -> BadContentError:
        return BadContentError(f"in {place}, {self}")


def has_decimal_commas(cells: Iterable[str] | pl.Series, in_doubt: bool) -> bool:
    """Each cell that makes sense in only one of the two conventions votes for it."""
    texts = cells if isinstance(cells, pl.Series) else pl.Series(list(cells), dtype=pl.String)
    texts = texts.str.strip_chars()
    votes = int(texts.str.contains(_COMMA).sum()) - int(texts.str.contains(_POINT).sum())
    return votes > 0 if votes else in_doubt


def voters(columns: Iterable[pl.Series]) -> pl.Series:
    """Each column's first cells that have a point or a comma. A log may begin with many rows that have neither."""
    return pl.concat([cells.filter(cells.str.contains("[.,]")).head(_VOTERS) for cells in columns])


def convert(
    cells: pl.Series,
    dtype: pl.DataType,
    decimal_comma: bool = False,
    misfits: list[int] | None = None,
    lenient: bool = False,
) -> pl.Series:
    """The column as `dtype`, with null for what is empty or not finite.

    With a list of `misfits`, the odd number that the column cannot mean is null too, and is counted there.
    With `lenient`, so are any number of words and huge numbers in a column of measurements.
    """
    if lenient and misfits is not None and dtype.is_float():
        cells = _without_stand_ins(cells, dtype, misfits)
    if cells.dtype == dtype and dtype.is_numeric():
        return _finite(cells, misfits) if dtype.is_float() else cells
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object):
        raise BadCellError(cells.name, 0, cells.dtype, "a plain value")
    if dtype == pl.String:
        return _text(cells)
    if cells.dtype == pl.Duration:
        cells = cells.dt.total_microseconds() / 1e6
    elif cells.dtype == pl.Datetime:
        cells = cells.dt.epoch("ms")
    elif not cells.dtype.is_numeric():
        cells = _numbers(cells.cast(pl.String), dtype, decimal_comma)
    if dtype.is_float():
        return _finite(cells.cast(dtype), misfits)
    cells = _finite(cells.cast(pl.Float64), misfits) if cells.dtype.is_float() else cells
    whole = cells.cast(dtype, strict=False)
    if cells.dtype.is_float() or whole.null_count() > cells.null_count():
        cells = _without(cells, whole.ne_missing(cells), "a whole number of a likely size", misfits)
        return cells.cast(dtype)
    return whole


def report_misfits(misfits: list[int], out: PartWriter) -> None:
    out.count("cells_unusable", sum(misfits), "Cells that their columns cannot mean were taken as empty.")


def _without_stand_ins(cells: pl.Series, dtype: pl.DataType, misfits: list[int]) -> pl.Series:
    if cells.dtype == pl.String:
        odd = (cells.cast(pl.Float64, strict=False).is_null() & cells.is_not_null()).arg_true()
        words = odd.filter(cells.gather(odd).str.contains(WORD))
        spelt = cells.gather(words).str.strip_chars().str.to_lowercase()
        spelt = spelt.filter(~spelt.is_in(EMPTY_CELLS))
        if len(words) == cells.count() and spelt.filter(spelt.str.contains(r"\p{L}")).n_unique() > 1:
            return cells  # a column of words, which is refused
        misfits.append(len(spelt))
        cells = cells.clone().scatter(words, None)
        numbers = cells.cast(pl.Float64, strict=False)
    elif cells.dtype.is_float() and not _are_likely(cells, dtype):
        numbers = cells
    else:
        return cells
    huge = (numbers.is_finite() & (numbers.abs() > _largest(dtype))).fill_null(False)
    misfits.append(int(huge.sum()))
    return cells.set(huge, None)


def _largest(dtype: pl.DataType) -> float:
    return _LARGEST_TIME_OR_PLACE if dtype == pl.Float64 else _LARGEST_QUANTITY


def _are_likely(numbers: pl.Series, dtype: pl.DataType) -> bool:
    return max(-cast(float, numbers.min() or 0), cast(float, numbers.max() or 0)) <= _largest(dtype)


def _text(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.Time:  # a cast would drop the fraction of a second
        return cells.dt.to_string("%T%.f")
    if cells.dtype == pl.Duration:
        cells = convert(cells, pl.Float64())
    if cells.dtype.is_float():  # as pandas and Excel keep ids
        return _finite(cells.cast(pl.Float64)).cast(pl.String).str.strip_suffix(".0")
    cells = cells.cast(pl.String)
    return _without(cells, cells.str.len_bytes() > MOST_ID_BYTES, f"at most {MOST_ID_BYTES} bytes long")


def _numbers(cells: pl.Series, dtype: pl.DataType, decimal_comma: bool) -> pl.Series:
    """As `dtype` if that takes every cell, and otherwise as 64-bit floats."""
    plain = cells.str.replace(".", "_", literal=True).str.replace(",", ".", literal=True) if decimal_comma else cells
    numbers = plain.cast(dtype, strict=False)
    if numbers.null_count() == cells.null_count():
        return numbers
    # Few cells hold a separator, so only those that fail the plain cast meet a regular expression.
    rows = (numbers.is_null() & cells.is_not_null()).arg_true()
    odd = cells.gather(rows)
    if not decimal_comma and odd.str.contains(_ONE_THOUSANDS_COMMA).all():
        repaired = odd.str.replace(",", "", literal=True).cast(dtype, strict=False)
        if not repaired.has_nulls():
            return numbers.scatter(rows, repaired)
    odd = odd.str.strip_chars().str.replace("−", "-", literal=True)
    repaired = _without_separators(odd.str.replace(_SCIENTIFIC, "$1,$2" if decimal_comma else "$1.$2"), decimal_comma)
    if (bad := repaired.is_null() & ~odd.str.to_lowercase().is_in(EMPTY_CELLS)).any():
        row = rows.filter(bad)[0]
        raise BadCellError(cells.name, row, cells[row], "a number")
    return numbers.cast(pl.Float64).scatter(rows, repaired)


def _without_separators(cells: pl.Series, decimal_comma: bool) -> pl.Series:
    marks = dict.fromkeys(" '’\u00a0\u202f" + "." * decimal_comma, "")
    text = pl.col(cells.name)
    number = text.str.replace_many(marks | {",": "." if decimal_comma else ""}).cast(pl.Float64, strict=False)
    well_formed = text.str.contains(_COMMA if decimal_comma else _POINT) | text.str.contains("(?i)^[-+]?inf(inity)?$")
    return cells.to_frame().select(pl.when(well_formed).then(number)).to_series()


def _finite(numbers: pl.Series, misfits: list[int] | None = None) -> pl.Series:
    if not math.isfinite(numbers.sum()):
        numbers = numbers.set(~numbers.is_finite().fill_null(True), None)
    if not _are_likely(numbers, numbers.dtype):
        huge = (numbers.abs() > _largest(numbers.dtype)).fill_null(False)
        return _without(numbers, huge, "a number of a likely size", misfits)
    return numbers


def _without(cells: pl.Series, bad: pl.Series, expected: str, misfits: list[int] | None = None) -> pl.Series:
    """Null for a rare bad cell. More of them mean that the column is something else."""
    if not (count := int(bad.sum())):
        return cells
    if misfits is None or count > 1 + _MISFIT_SHARE * len(cells):
        row = bad.arg_true()[0]
        raise BadCellError(cells.name, row, cells[row], expected)
    misfits.append(count)
    return cells.set(bad, None)
