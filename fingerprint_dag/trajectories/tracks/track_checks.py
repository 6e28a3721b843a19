"""What must hold of the tracks in any table of frames."""

import polars as pl


def track_ends(frames: pl.DataFrame) -> pl.DataFrame:
    """One row for each run of equal `track`, with its first and last frame."""
    lengths = frames["track"].rle().struct.field("len")
    ends = lengths.cum_sum()
    return frames.select("vehicle_id", "track", "studied", first="frame")[ends - lengths].with_columns(
        last=frames["frame"].gather(ends - 1), frames=lengths
    )


def unbroken_tracks(frames: pl.DataFrame, tracks: pl.DataFrame) -> bool:
    """A track's rows are adjacent, of one vehicle, and one frame apart."""
    same_track = pl.col("track") == pl.col("track").shift()
    continues = (pl.col("frame").diff() == 1) & (pl.col("vehicle_id") == pl.col("vehicle_id").shift())
    return tracks["track"].is_unique().all() and bool(frames.select((~same_track | continues).all()).item())


def unique_frames(tracks: pl.DataFrame) -> bool:
    """No two tracks of a vehicle share a frame. With unbroken tracks, that makes (vehicle, frame) unique."""
    follows = pl.col("vehicle_id") == pl.col("vehicle_id").shift()
    overlaps = follows & (pl.col("first") <= pl.col("last").shift())
    return not tracks.sort("vehicle_id", "first").select(overlaps.any()).item()
