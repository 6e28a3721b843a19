"""One recording's motion, as the driver view and the time-space diagram take it."""

from dataclasses import dataclass

import polars as pl

from fingerprint_dag.report.packing import pack_integers
from fingerprint_dag.schema import FRAME_RATE_HZ, Recording, RecordingInfo

# Each column travels as a whole number of these parts of its unit.
SCALES = {
    "row": 1,
    "frame": 1,
    "track": 1,
    "direction": 1,
    "lane": 1,
    "position_m": 10,
    "speed_mps": 50,
    "accel_mps2": 50,
    "time_headway_s": 100,
}


@dataclass(frozen=True)
class RecordingTraces:
    info: RecordingInfo
    drivers: int
    span_s: float
    mean_speed_mps: float | None
    directions: pl.DataFrame  # `row` and `direction` of each of its drivers
    packed: str


def trace_recording(recording: Recording, drivers: pl.DataFrame, step: int) -> RecordingTraces:
    """`drivers` are the page's, of every recording, with their `row` and whether they are `traced`."""
    own = drivers.filter(site=recording.info.site, recording=recording.info.name).select("vehicle_id", "row", "traced")
    frame, track, lane = pl.col("frame"), pl.col("track"), pl.col("lane")
    # The frames on both sides of a break or a lane change are kept, so that these show at their true time.
    edge = pl.any_horizontal(column.ne_missing(column.shift(by)) for column in (track, lane) for by in (1, -1))
    samples = (
        recording.frames.select("vehicle_id", "studied", *(name for name in SCALES if name != "row"))
        .filter("studied", edge | (frame % step == 0))
        .join(own, on="vehicle_id", maintain_order="left")
    )
    span_s, speed = recording.frames.select(
        ((frame.max() - frame.min() + 1) / FRAME_RATE_HZ).fill_null(0),
        pl.col("speed_mps").filter("studied").cast(pl.Float64).mean(),
    ).row(0)
    scaled = ((pl.col(name).cast(pl.Float64) * scale).round() for name, scale in SCALES.items())
    directions = samples.select("row", "direction").unique("row", keep="first", maintain_order=True)
    packed = pack_integers(samples.filter("traced").select(scaled))
    return RecordingTraces(recording.info, own.height, span_s, speed, directions, packed)
