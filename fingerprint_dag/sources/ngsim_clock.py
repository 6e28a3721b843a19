"""NGSIM's clock. Ids and frames restart in each period and periods overlap; the time of frame 0 tells them apart.

Both functions add `origin`, that time in Unix milliseconds or null where the clock is no use, and `bin`, which is equal
in rows that belong to one part.
"""

import polars as pl

from fingerprint_dag.sources.parts import BadContentError

FRAME_MS = 100
UNIX_MS = (1e11, 1e13)  # 1973 to 2286; anything else is no clock
# Planning joins the parts whose origins lie close, so a clock may drift across bins.
ORIGIN_BIN_MS = 20_000
_HOUR_MS = 3_600_000
_DAY_MS = 24 * _HOUR_MS
_PEACHTREE_CLOCK = (1_163_018_600, 1_164_500_000)


def with_origin(rows: pl.DataFrame) -> pl.DataFrame:
    """For rows that have frame numbers."""
    clock, elapsed = pl.col("clock"), pl.col("frame").cast(pl.Float64) * FRAME_MS
    long, short = clock - elapsed, pl.lit(None, pl.Float64)
    is_long = rows["clock"] > UNIX_MS[0]
    if is_long.all() and not _is_rounded(rows["clock"]):
        rows = rows.with_columns(origin=long)
    else:
        if not _is_rounded(rows["clock"].filter(~is_long)):
            # Peachtree's clock is its start in seconds, plus 100 a frame. Other short clocks are plain seconds.
            is_peachtree = long.is_between(*_PEACHTREE_CLOCK) & (clock % FRAME_MS == 0)
            short = pl.when(is_peachtree).then(long * 1000).otherwise(clock * 1000 - elapsed)
        usable = is_long & (not _is_rounded(rows["clock"].filter(is_long)))
        rows = rows.with_columns(origin=pl.when(usable).then(long).when(~is_long).then(short))
    origin = pl.col("origin")
    if rows["origin"].has_nulls() or not rows["origin"].is_between(*UNIX_MS).all():
        rows = rows.with_columns(pl.when(origin.is_between(*UNIX_MS)).then(origin))
        # A rounded clock still gives the date, and so the site.
        day = pl.when(clock.is_between(*UNIX_MS)).then((clock - 8 * _HOUR_MS) // _DAY_MS)
        return rows.with_columns(bin=(origin / ORIGIN_BIN_MS).fill_null(-day).cast(pl.Int32))
    return rows.with_columns(bin=(origin / ORIGIN_BIN_MS).cast(pl.Int32))


def with_frames(rows: pl.DataFrame) -> pl.DataFrame:
    """For rows that have none. Frames are counted on the clock, from the start of the hour."""
    if _is_rounded(rows["clock"]):
        raise _no_time("its Global_Time was rounded, probably by Excel")
    clock = pl.col("clock")
    if rows.select(((clock < 1e8) & (clock % 1 != 0)).any()).item():
        raise _no_time("its Global_Time is not in milliseconds")
    in_seconds = clock.is_between(1e8, 1e10) & ~clock.is_between(*_PEACHTREE_CLOCK)
    rows = rows.with_columns(clock=pl.when(in_seconds).then(clock * 1000).otherwise(clock))
    origin = pl.when(clock.is_between(*UNIX_MS)).then(clock // _HOUR_MS * _HOUR_MS)
    frame = ((clock - origin.fill_null(0)) / FRAME_MS + 0.5).floor().cast(pl.Int32, strict=False)
    return rows.with_columns(frame=frame, origin=origin, bin=origin)


def _is_rounded(clock: pl.Series) -> bool:
    """Whether every time has only the six digits of `1.11894E+12`, and rows share them."""

    def has_six_digits(times: pl.Series) -> bool:
        return ((times >= 1e9) & (times % 10_000 == 0) & ((times < 1e12) | (times % 1_000_000 == 0))).all()

    return has_six_digits(clock.head(8)) and has_six_digits(clock) and clock.drop_nulls().is_duplicated().any()


def _no_time(cause: str) -> BadContentError:
    return BadContentError(
        f"it has no Frame_ID, and {cause}. Export it again with Frame_ID, or describe it in the column_map setting."
    )
