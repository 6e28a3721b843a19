"""What a road with no site is known again by: the traffic that was recorded on it."""

from dataclasses import replace

import polars as pl
import xxhash

from fingerprint_dag.schema import Recording


def with_passages(recording: Recording) -> Recording:
    """With a digest of each vehicle's id, top speed and mean speed. A few rows more or less change few of them."""
    if recording.info.own_road is None or recording.vehicles.height < 2:
        return recording
    speed = pl.col("speed_mps").cast(pl.Float64)
    vehicles = recording.frames.group_by("vehicle_id").agg(top=speed.max().round(1), mean=speed.mean().round(1))
    passages = sorted(xxhash.xxh32_intdigest(repr(row).encode()) for row in vehicles.drop_nulls().rows())
    return replace(recording, info=recording.info.model_copy(update={"passages": tuple(passages)}))
