"""A column of times, and perhaps one of dates, as seconds."""

import re
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.schema import DAY_S
from fingerprint_dag.settings.reading import SourceSettings
from fingerprint_dag.sources.decoding.numbers import WORD
from fingerprint_dag.sources.logs import dates
from fingerprint_dag.sources.parts import TRIP_PAUSE_S, BadContentError

Seconds = NDArray[np.float64]

# What tells text from numbers: a clock, a date, or both in fourteen digits.
TEXT_TIME = re.compile(r"\d:\d|\d[ T_]\d\d[.-]?\d\d[.-]?\d\d|\d{4}-\d\d-|^\s*((19|20)\d{12}|\d+\.\d\d\.\d\d)\b", re.M)
_CLOCK = (
    r"^(?<before>.*?)(?<hours>\d+):(?<minutes>\d\d?)(?::(?<seconds>\d\d?))?(?<fraction>[.,]\d+|:\d{3})?"
    r"(?:\s*(?<half>[AaPp])\.? ?[Mm]\b\.?)?(?<after>.*)$"
)
_CLOCK_WITHOUT_COLONS = r"^(.*[ T_]|\d{8}|)(\d\d?)[.-]?(\d\d)[.-]?(\d\d)($|[^\d-]|-\d\d:?\d\d)"
_ISO_8601 = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(?P<offset>Z|[+-][\d:]+)?")
_UTC = re.compile(r"(?<![a-z])(utc|gmt)(?![a-z]|\s*[+-])|UTC(?!\s*[+-])", re.I)
_UNIX_S = (1e8, 1e10)  # the years 1973 to 2286
_RECENT_UNIX_S = (1e9, 4e9)  # the years 2001 to 2096
_FINEST_STEP_S = 1e-4  # no logger is faster, so finer steps are in days
_LONGEST_STEP_S = 10  # of a log that goes on; counted seconds would step by 41 from 59 to 100
_SLICE_ROWS = 200_000  # the pieces of a text take many times its memory
_HOUR_S = 3600


@dataclass(frozen=True)
class Times:
    seconds: Seconds  # NaN where a row has none; since 1970 where the times have dates
    on_dial: bool = False  # they were read off a clock with no known zone, which starts again and may be put back
    utc: bool = True  # whether dates, if these are dates, are Unix times


@dataclass(frozen=True)
class Origin:
    """The midnight from which a recording's frames count."""

    seconds: float
    dated: bool
    clock_s: float | None
    epoch_s: float | None

    @classmethod
    def before(cls, first_s: float, times: Times, zone: str | None) -> "Origin":
        dated = _UNIX_S[0] < first_s < _UNIX_S[1]
        midnight = first_s // DAY_S * DAY_S if abs(first_s) >= DAY_S else 0
        if dated and zone:
            start = datetime.fromtimestamp(first_s, ZoneInfo(zone))
            midnight = first_s // 1 - (start.hour * _HOUR_S + start.minute * 60 + start.second)
        return cls(midnight, dated, 0 if dated and zone else None, midnight if dated and times.utc else None)


def read_times(cells: pl.Series, days: pl.Series | None, header: str, settings: SourceSettings) -> Times:
    """From text, or from numbers in the unit that the column or the settings state, scaled to seconds."""
    zone = "UTC" if _UTC.search(header) else settings.time_zone
    if days is not None:  # a date may be given only where it changes, and with a time of its own
        days = days.str.replace(r"[ T]\d+:\d\d.*", "").str.strip_chars().replace("", None).forward_fill()
        days = days.backward_fill() if days.count() else None
    if cells.dtype == pl.String and cells.len():
        return (days is None and _from_iso(cells, zone)) or _from_text(cells, days, zone, settings.map_date_order)
    numbers = cells.cast(pl.Float64).to_numpy()
    known = numbers[~np.isnan(numbers)]
    if len(known) < 2:
        return Times(numbers)
    middle, steps = known[len(known) // 2], np.abs(np.diff(known))
    for per_second in (1e3, 1e6, 1e9):
        if _RECENT_UNIX_S[0] < middle / per_second < _RECENT_UNIX_S[1]:
            return Times(numbers / per_second)
    if steps.any() and np.mean(steps[steps > 0] < _FINEST_STEP_S) > 0.5:
        in_days = middle > dates.SPREADSHEET_1970
        return _in_zone((numbers - dates.SPREADSHEET_1970) * DAY_S, zone) if in_days else Times(numbers * DAY_S, True)
    if not _are_hhmmss(known):
        return Times(numbers)
    if days is None:
        return Times(_hhmmss_seconds(numbers), on_dial=True)
    return _on_days(_hhmmss_seconds(numbers), days + "\n", zone, settings.map_date_order)


def _are_hhmmss(numbers: Seconds) -> bool:
    """Whether 59 is followed by 100, as NMEA writes the time of day."""
    if not 0 <= numbers.min() < numbers.max() < 240_000 or numbers.max() < 100:
        return False
    if (numbers % 100 >= 60).any() or (numbers % 10_000 >= 6_000).any():
        return False
    numbers = np.unique(numbers)
    steps = (_hhmmss_seconds(np.roll(numbers, -1)) - _hhmmss_seconds(numbers)) % DAY_S
    at_new_minute = steps[np.roll(numbers, -1) // 100 != numbers // 100]
    return len(at_new_minute) > 0 and bool(np.mean(at_new_minute <= _LONGEST_STEP_S) >= 0.5)


def _hhmmss_seconds(numbers: Seconds) -> Seconds:
    return numbers // 10_000 * _HOUR_S + numbers // 100 % 100 * 60 + numbers % 100


def _from_iso(cells: pl.Series, zone: str | None) -> Times | None:
    """None unless all are in ISO 8601, as most loggers write them. Arrow reads that twenty times as fast as we do."""
    if not (first := _ISO_8601.fullmatch(cells[0] or "")):
        return None
    import pyarrow as pa

    try:
        stamps = cells.to_arrow().cast(pa.timestamp("us", "UTC" if first["offset"] else None))
    except pa.ArrowInvalid:
        return None
    seconds = pl.Series(stamps).to_physical().to_numpy() / 1e6
    return Times(seconds) if first["offset"] else _in_zone(seconds, zone)


def _from_text(cells: pl.Series, days: pl.Series | None, zone: str | None, order: str | None) -> Times:
    rows = pl.DataFrame({"text": cells, "day": days if days is not None else None}).cast({"day": pl.String})
    has_colons = cells.str.contains(r"(^|[^\d+-])\d+:\d").any()
    clocks = pl.concat(_clocks(each, has_colons) for each in rows.iter_slices(_SLICE_ROWS))
    of_day = clocks["of_day"].to_numpy()
    if clocks["of_day"].count() and not clocks["has_seconds"].any():
        fraction = of_day % 1
        if not (fraction > 0).any():
            raise BadContentError(
                f"its times, such as {cells.drop_nulls()[0][:40]!r}, are either without seconds or without hours. "
                "A spreadsheet may have cut them. Give the logger's own file, or write times like 17:45:00.1."
            )
        return Times((of_day - fraction) / 60 + fraction, on_dial=True)  # as Excel shows a time with tenths
    return _on_days(of_day, clocks["around"], zone, order)


def _clocks(rows: pl.DataFrame, has_colons: bool) -> pl.DataFrame:
    """The seconds after midnight that each text's clock shows, and the date and zone `around` it."""
    text = rows["text"].str.strip_chars()
    text = text if has_colons else text.str.replace(_CLOCK_WITHOUT_COLONS, "$1 $2:$3:$4$5")
    pieces = text.str.extract_groups(_CLOCK).struct.unnest()
    if pieces["hours"].has_nulls() and (bad := pieces["hours"].is_null() & ~text.str.contains(WORD)).any():
        raise _unreadable(rows["text"].filter(bad)[0])
    hours, minutes, seconds = (pl.col(name).cast(pl.Float64) for name in ("hours", "minutes", "seconds"))
    hours = (hours % 12 + 12 * pl.col("half").is_in(["p", "P"]).cast(pl.Float64)).fill_null(hours)
    fraction = ("0." + pl.col("fraction").str.slice(1)).cast(pl.Float64).fill_null(0)
    # A spreadsheet puts a time with no date on its own first day.
    own_day = pl.when(~pl.col("before").str.contains(r"^\D*$|^(1899|1900|1904)-")).then("before")
    return pieces.hstack([rows["day"]]).select(
        of_day=hours * _HOUR_S + minutes * 60 + seconds.fill_null(0) + fraction,
        has_seconds=pl.col("seconds").is_not_null(),
        around=pl.coalesce(own_day, "day", "before") + "\n" + pl.col("after"),
    )


def _on_days(of_day: Seconds, around: pl.Series, zone: str | None, order: str | None) -> Times:
    """`around` is the text before each clock and, on a second line, after it. Few rows differ in it."""
    distinct = around.drop_nulls().unique(maintain_order=True)
    if not distinct.str.contains(r"\d").any():
        return Times(of_day, on_dial=True)
    places = around.cast(pl.Enum(distinct)).to_physical().fill_null(0).to_numpy()
    befores, _, afters = zip(*(text.partition("\n") for text in distinct), strict=True)
    offsets, rests = zip(*map(dates.split_offset, afters), strict=True)
    texts = [f"{before} {rest}".strip(" T") for before, rest in zip(befores, rests, strict=True)]
    ahead = np.array(offsets)[places]
    if not any(map(str.isdigit, "".join(texts))):
        return Times(of_day - np.nan_to_num(ahead), on_dial=True)
    by_order = {name: days[places] + of_day for name, days in dates.midnights_by_order(texts, order).items()}
    if not by_order:
        raise _unreadable(max(texts, key=lambda text: np.isnan(dates.midnight_s(text, order or "day_first"))))
    local = _likeliest(by_order, texts[0], matters=bool(zone) or not np.isnan(offsets).all())
    if np.isnan(offsets).all():
        return _in_zone(local, zone)
    zoned = _in_zone(np.where(np.isnan(ahead), local, np.nan), zone).seconds if np.isnan(offsets).any() else local
    return Times(np.where(np.isnan(ahead), zoned, local - ahead))


def _likeliest(by_order: dict[str, Seconds], example: str, matters: bool) -> Seconds:
    """By the order that breaks the fewest drives at midnight. A date matters only where it can be turned into UTC."""
    pauses = {name: np.count_nonzero(np.abs(np.diff(each)) > TRIP_PAUSE_S) for name, each in by_order.items()}
    first, *others = (name for name, count in pauses.items() if count == min(pauses.values()))
    conflicting = [name for name in others if not np.array_equal(by_order[name], by_order[first], equal_nan=True)]
    if conflicting and matters:
        raise BadContentError(
            f"its date {example[:40]!r} can be read in two ways. "
            f'Add map_date_order = "{first}" or "{conflicting[0]}" to the settings.'
        )
    return by_order[first]


def _in_zone(local: Seconds, zone: str | None) -> Times:
    if not zone:
        return Times(local, on_dial=True, utc=False)
    stamps = pl.Series(np.round(local * 1000), nan_to_null=True).cast(pl.Int64).cast(pl.Datetime("ms"))
    early, late = (
        stamps.dt.replace_time_zone(zone, ambiguous=which, non_existent="null").dt.epoch("ms").to_numpy() / 1000
        for which in ("earliest", "latest")
    )
    # In the hour that repeats when the clocks go back, only the step back itself shows which rows are the later.
    repeats = early < late
    steps_back = repeats & (np.diff(local, prepend=local[0]) < -_HOUR_S / 2)
    if (unsure := np.isnan(early) & ~np.isnan(local) | repeats & ~steps_back.any()).any():
        raise BadContentError(
            f"its time {stamps[int(unsure.argmax())]} is not one certain moment in {zone}, where the clocks change "
            "then. Check time_zone, or write times with an offset such as +02:00."
        )
    row = np.arange(len(local))
    is_later = np.maximum.accumulate(row * steps_back) > np.maximum.accumulate(row * (early == late))
    return Times(np.where(is_later, late, early))


def _unreadable(text: str) -> BadContentError:
    return BadContentError(
        f"{text[:40]!r} is no date or time that can be read, or is in another order than the others. "
        "Write times as numbers, or like 2024-05-31 17:45:00.1. With a column of dates, map `date` too."
    )
