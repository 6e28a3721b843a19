"""Small scenes whose motion is known exactly."""

from dataclasses import replace

import numpy as np
import polars as pl

from fingerprint_dag.schema import FRAMES, Recording, RecordingInfo

LENGTH_M = 5.0


def seconds(duration):
    return np.arange(round(duration * 10)) / 10


def scene(vehicles, **info):
    """`vehicles` maps an id to its columns, of which `position_m` is required. Leaders are the next car in the lane."""
    defaults = {"lane": 1, "length_m": LENGTH_M, "studied": True, "direction": 1}
    tables = [
        pl.DataFrame({"frame": np.arange(len(columns["position_m"])), **defaults, **columns}).with_columns(
            vehicle_id=pl.lit(name), track=track
        )
        for track, (name, columns) in enumerate(vehicles.items())
    ]
    ahead = {"partition_by": ["frame", "direction", "lane"], "order_by": "position_m"}
    frames = pl.concat(tables, how="diagonal_relaxed").with_columns(
        leader_id=pl.col("vehicle_id").shift(-1).over(**ahead),
        spacing_m=pl.col("position_m").shift(-1).over(**ahead) - pl.col("position_m"),
        lane_change=(pl.col("lane").diff() != 0).fill_null(False).over("track"),
    )
    frames = frames.select(name if name in frames.columns else pl.lit(None).alias(name) for name in FRAMES)
    return Recording(RecordingInfo(site="test", name="scene", **info), frames.cast(FRAMES))


def pair(follower, gap):
    """A follower at these positions, this bumper gap behind a leader."""
    return scene({"follower": {"position_m": follower}, "leader": {"position_m": follower + gap + LENGTH_M}})


def without(recording, *columns):
    blank = recording.frames.with_columns(pl.lit(None, FRAMES[name]).alias(name) for name in columns)
    return Recording(recording.info, blank)


def studying(recording, chosen):
    """The recording with only some of its vehicles studied."""
    return replace(recording, frames=recording.frames.with_columns(pl.col("studied") & chosen))
