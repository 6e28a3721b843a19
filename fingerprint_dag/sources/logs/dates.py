"""Calendar dates and offsets from UTC, as people write them."""

import re
from collections.abc import Sequence
from datetime import date

import numpy as np
from numpy.typing import NDArray

from fingerprint_dag.schema import DAY_S

_ORDERS = {"day_first": "dmy", "month_first": "mdy", "year_first": "ymd"}
# How they begin in English, and in the languages of western Europe, since phone apps follow the phone's.
_MONTH_NAMES = (
    *("jan|ene|gen", "feb|f[ée]v", "mar|mär|mrz|mrt", "apr|a[bv]r", "ma[yigj]|mei", "jun|juin|giu"),
    *("jul|juil|lug", "aug|ago|ao[ûu]", "sep|set", "o[cktu]t", "nov", "d[eé][cz]|dic"),
)
_MONTH = re.compile(rf"(?<![^\W\d_])(?:{'|'.join(f'({names})' for names in _MONTH_NAMES)})", re.I)
_UNSEPARATED = re.compile(r"(?<!\d)(\d{4}|\d\d)(\d\d)(\d\d)(?!\d)")
_DAYS = re.compile(r"\s*(\d+) days?\b")  # a duration, as Python prints it
_OFFSET = re.compile(r"\s*(?:(?:UTC|GMT)?\s*([+-])(\d\d?):?(\d\d)?(?!\d)|(?:Z|UTC|GMT)\b)", re.I)
_UNIX_DAY = date(1970, 1, 1)
SPREADSHEET_1970 = 25_569  # spreadsheets count days from the end of 1899


def split_offset(after_clock: str) -> tuple[float, str]:
    """The seconds ahead of UTC that the text begins with, or NaN, and the rest of the text."""
    if not (match := _OFFSET.match(after_clock)):
        return np.nan, after_clock
    ahead = 3600 * int(match[2] or 0) + 60 * int(match[3] or 0)
    return -ahead if match[1] == "-" else ahead, after_clock[match.end() :]


def midnights_by_order(texts: Sequence[str], order: str | None) -> dict[str, NDArray[np.float64]]:
    """For each order of day, month and year that fits all the dates, their midnights in seconds since 1970.

    Nobody writes the month first with full stops, or a short year first with those or with slashes.
    """
    marks = "".join(texts)
    usual = list(_ORDERS)[: 1 if re.search(r"\d\.\d", marks) else 2 if "/" in marks else 3]
    for orders in [[order]] if order else [usual, list(_ORDERS)]:
        found = {name: np.array([midnight_s(text, name) for text in texts]) for name in orders}
        if fitting := {name: days for name, days in found.items() if not np.isnan(days).any()}:
            return fitting
    return {}


def midnight_s(text: str, order: str) -> float:
    """NaN if the text is no date in this order. A year of four digits, or a month's name, settles the order."""
    if days := _DAYS.match(text):
        return int(days[1]) * DAY_S
    if re.fullmatch(r"[34]\d{4}", text):
        return (int(text) - SPREADSHEET_1970) * DAY_S
    numbers = re.findall(r"\d+", _UNSEPARATED.sub(r"\1 \2 \3", text))
    is_year_first = bool(numbers) and len(numbers[0]) == 4
    if len(numbers) == 2 and (months := list(_MONTH.finditer(text))):
        fields = dict(zip("yd" if is_year_first else "dy", numbers, strict=True), m=str(months[-1].lastindex))
    elif len(numbers) == 3:
        fields = dict(zip("ymd" if is_year_first else _ORDERS[order], numbers, strict=True))
    else:
        return np.nan
    year = int(fields["y"])
    try:
        day = date(year if year >= 100 else year + (2000 if year < 70 else 1900), int(fields["m"]), int(fields["d"]))
    except (ValueError, OverflowError):
        return np.nan
    return (day - _UNIX_DAY).days * DAY_S
