"""Cut tracks into sub-windows and segments."""

import zlib

import polars as pl

from fingerprint_dag.schema import VEHICLE_KEY, Recording
from fingerprint_dag.settings.behaviour import SegmentSettings

PARTITIONS = 16


def cut_windows(recording: Recording, settings: SegmentSettings, offset: int = 0) -> pl.DataFrame:
    """Every whole sub-window of every studied track, once, starting `offset` frames into the track.

    `row` is its first row in the recording's frames, `place` its number in the track and `remaining` the number
    of sub-windows from it to the track's end.
    """
    frames, size = recording.frames, settings.sub_window_frames
    lengths = frames["track"].rle().struct.field("len").cast(pl.Int64)
    first_rows = lengths.cum_sum() - lengths
    tracks = frames.select("vehicle_id", "track", "frame", "studied")[first_rows].with_columns(
        row=first_rows, count=(lengths - offset) // size
    )
    shift = pl.col("place") * size + offset
    return (
        recording.info.keyed(tracks.filter("studied", pl.col("count") > 0))
        .with_columns(partition=pl.concat_str(VEHICLE_KEY, separator="/").map_batches(_partitions, pl.UInt8))
        .with_columns(place=pl.int_ranges("count"))
        .explode("place")
        .select(
            *VEHICLE_KEY,
            (pl.col("frame") + shift).cast(pl.Int32).alias("start_frame"),
            "partition",
            "track",
            pl.col("row") + shift,
            pl.col("place").cast(pl.Int32),
            remaining=(pl.col("count") - pl.col("place")).cast(pl.Int32),
        )
    )


def cut_segments(windows: pl.DataFrame, settings: SegmentSettings) -> pl.DataFrame:
    """One row a segment. Its sub-windows are the rows of `windows` from `first_window` on."""
    return (
        windows.with_row_index("first_window")
        .filter(
            pl.col("place") % (settings.step_frames // settings.sub_window_frames) == 0,
            pl.col("remaining") >= settings.windows_per_segment,
        )
        .select(*VEHICLE_KEY, "start_frame", "partition", "first_window")
    )


def _partitions(keys: pl.Series) -> pl.Series:
    # Polars' own hash changes between versions, and a vehicle must keep its partition.
    return pl.Series([zlib.crc32(key.encode()) % PARTITIONS for key in keys], dtype=pl.UInt8)
