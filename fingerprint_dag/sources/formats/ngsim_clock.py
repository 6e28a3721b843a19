"""NGSIM's clock. Ids and frames restart in each period and periods overlap; the time of frame 0 tells them apart.

`with_origin` and `with_frames` add `origin`, that time in Unix milliseconds or null where the clock is no use, and
`bin`, which is equal in rows that belong to one part.
"""

from typing import cast

import polars as pl

from fingerprint_dag.sources.formats.conversions import STRAY_SHARE
from fingerprint_dag.sources.parts import BadContentError

FRAME_MS = 100
UNIX_MS = (1e11, 1e13)  # 1973 to 2286; anything else is no clock
# Planning joins the parts whose origins lie close, so a clock may drift across bins.
ORIGIN_BIN_MS = 20_000
_SAMPLE_ROWS = 20_000
_STRAY_ROWS = 2
_HOUR_MS = 3_600_000
_DAY_MS = 24 * _HOUR_MS
_PEACHTREE_CLOCK = (1_163_018_600, 1_164_500_000)


def frames_keep_time(rows: pl.DataFrame) -> bool:
    """Whether the rows have frame numbers, and these count tenths of a second from one moment for all vehicles.

    Files that were thinned or cut are often numbered anew. Then the clock is right, unless the motion says otherwise.
    """
    if not {"frame", "clock"} <= set(rows.columns) or _is_rounded(rows["clock"]):
        return "frame" in rows.columns
    clock, frame = pl.col("clock"), pl.col("frame")
    sample = rows.head(_SAMPLE_ROWS).drop_nulls("clock").with_columns(_clock_ms()).sort("vehicle", "clock", "frame")
    motion = pl.lit(None, pl.Float64)
    if {"position", "speed"} <= set(rows.columns):
        speed = pl.col("speed").rolling_mean(2)
        motion = pl.when(speed > 2).then(1000 * pl.col("position").diff().abs() / speed)
    follows = (pl.col("vehicle") == pl.col("vehicle").shift()) & (frame.diff() > 0)
    steps = sample.select(
        follows.alias("follows"), by_clock=clock.diff() / frame.diff(), by_motion=motion / frame.diff()
    )
    by_clock, by_motion = steps.filter("follows").drop("follows").median().row(0)
    if not by_clock or by_clock < 10 or abs(by_clock / FRAME_MS - 1) < 0.05:
        firsts = sample.group_by("vehicle").agg(frame.min(), clock.min())
        restarts = (
            firsts.height > 2
            and (firsts["frame"] <= 1).all()
            and 2 * (firsts["clock"] // 1000).n_unique() > firsts.height + 1
        )
        return not restarts
    if by_motion and abs(by_motion / FRAME_MS - 1) < 0.15:
        return True
    if abs(by_clock - round(by_clock / FRAME_MS) * FRAME_MS) > 5:
        raise BadContentError(
            f"its Global_Time advances {by_clock:.0f} ms a frame, where NGSIM's frames last {FRAME_MS} ms. "
            "Describe the file in the column_map setting, with Global_Time as its time."
        )
    return False


def with_origin(rows: pl.DataFrame) -> pl.DataFrame:
    """For rows that have frame numbers."""
    times = rows["clock"]
    if not times.has_nulls() and not _is_rounded(times):
        origins = times - rows["frame"].cast(pl.Float64) * FRAME_MS
        if UNIX_MS[0] < cast(float, origins.min()) and cast(float, origins.max()) < UNIX_MS[1]:  # the usual case
            return rows.hstack([origins.alias("origin"), (origins / ORIGIN_BIN_MS).cast(pl.Int32).alias("bin")])
    clock, elapsed = pl.col("clock"), pl.col("frame").cast(pl.Float64) * FRAME_MS
    is_long = times > UNIX_MS[0]
    # Peachtree's clock is its start in seconds, plus 100 a frame. Other short clocks are plain seconds.
    is_peachtree = (clock - elapsed).is_between(*_PEACHTREE_CLOCK) & (clock % FRAME_MS == 0)
    short = pl.when(is_peachtree).then((clock - elapsed) * 1000).otherwise(clock * 1000 - elapsed)
    usable_long, usable_short = (kind & (not _is_rounded(times.filter(kind))) for kind in (is_long, ~is_long))
    rows = rows.with_columns(origin=pl.when(usable_long).then(clock - elapsed).when(usable_short).then(short))
    origin = pl.when(pl.col("origin").is_between(*UNIX_MS)).then("origin")
    # A rounded clock still gives the date, and so the site.
    day = pl.when(clock.is_between(*UNIX_MS)).then((clock - 8 * _HOUR_MS) // _DAY_MS)
    return rows.with_columns(origin, bin=(origin / ORIGIN_BIN_MS).fill_null(-day).cast(pl.Int32))


def without_strays(rows: pl.DataFrame, usual_origins: set[float]) -> pl.DataFrame:
    """Without the odd row whose clock or frame is a bad cell, which would move or split its whole recording.

    Such a row has an origin of its own, where nearly all others share theirs. `usual_origins` grows with each batch.
    """
    origin = (rows["origin"] / FRAME_MS).round()
    counts = origin.drop_nulls().value_counts()
    usual_origins.update(counts.filter(pl.col("count") > _STRAY_ROWS)["origin"])
    strays = counts.filter(~pl.col("origin").is_in(pl.Series(list(usual_origins), dtype=pl.Float64).implode()))
    if not 0 < strays["count"].sum() <= STRAY_SHARE * rows.height:
        return rows
    return rows.remove(origin.is_in(strays["origin"].implode()))


def with_frames(rows: pl.DataFrame) -> pl.DataFrame:
    """For rows that have none, or none that keep time. Frames are counted on the clock, from the start of the hour."""
    if _is_rounded(rows["clock"]):
        raise _no_time("its Global_Time was rounded, probably by Excel")
    clock = pl.col("clock")
    if rows.select(((clock < 1e8) & (clock % 1 != 0)).any()).item():
        raise _no_time("its Global_Time is not in milliseconds")
    rows = rows.with_columns(_clock_ms())
    origin = pl.when(clock.is_between(*UNIX_MS)).then(clock // _HOUR_MS * _HOUR_MS)
    frame = ((clock - origin.fill_null(0)) / FRAME_MS + 0.5).floor().cast(pl.Int32, strict=False)
    return rows.with_columns(frame=frame, origin=origin, bin=origin)


def _clock_ms() -> pl.Expr:
    clock = pl.col("clock")
    in_seconds = clock.is_between(1e8, 1e10) & ~clock.is_between(*_PEACHTREE_CLOCK)
    return pl.when(in_seconds).then(clock * 1000).otherwise(clock)


def _is_rounded(clock: pl.Series) -> bool:
    """Whether every time has only the six digits of `1.11894E+12`, and rows share them."""
    if any(time % 10_000 for time in clock.head(8).drop_nulls()):
        return False
    has_six_digits = (clock >= 1e9) & (clock % 10_000 == 0) & ((clock < 1e12) | (clock % 1_000_000 == 0))
    return has_six_digits.all() and clock.drop_nulls().is_duplicated().any()


def _no_time(cause: str) -> BadContentError:
    return BadContentError(
        f"it has no Frame_ID, and {cause}. Export it again with Frame_ID, or describe it in the column_map setting."
    )
