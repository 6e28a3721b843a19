"""What the page keeps of one recording: its motion, packed for the driver view and the time-space diagram."""

from collections import Counter
from dataclasses import dataclass

import polars as pl

from fingerprint_dag.report.left_out import unselected_classes
from fingerprint_dag.report.motion import motion_blocks, with_worst_moments
from fingerprint_dag.report.packing import pack_integers
from fingerprint_dag.schema import FRAME_RATE_HZ, VEHICLES, Recording, RecordingInfo
from fingerprint_dag.settings import Settings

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
    "time_gap_s": 100,
    "ttc_s": 100,
    "drac_mps2": 100,
}


@dataclass(frozen=True)
class RecordingTraces:
    info: RecordingInfo
    span_s: float
    mean_speed_mps: float | None
    unselected: Counter[str]  # vehicles, by class
    attributes: list[str]
    has_positions: bool
    drivers: pl.DataFrame  # each one's `row`, `direction` and main `lane`
    events: pl.DataFrame  # with their driver's `row` and their worst moments
    packed: str


def trace_recording(
    recording: Recording, listed: pl.DataFrame, events: pl.DataFrame, settings: Settings, step: int
) -> RecordingTraces:
    """`listed` are the page's drivers, of every recording, with their `row` and whether they are `traced`."""
    place = {"site": recording.info.site, "recording": recording.info.name}
    own = listed.filter(**place).select("vehicle_id", "row", "traced")
    events = events.filter(**place).join(own.drop("traced"), on="vehicle_id", maintain_order="left")
    blocks = (
        _reduced(motion.join(own, on="vehicle_id", maintain_order="left"), events, settings, step)
        for motion in motion_blocks(recording, events, settings)
    )
    drivers, events, samples = map(pl.concat, zip(*blocks, strict=True))
    frame = pl.col("frame")
    span_s, speed = recording.frames.select(
        ((frame.max() - frame.min() + 1) / FRAME_RATE_HZ).fill_null(0),
        pl.col("speed_mps").filter("studied").cast(pl.Float64).mean(),
    ).row(0)
    return RecordingTraces(
        info=recording.info,
        span_s=span_s,
        mean_speed_mps=speed,
        unselected=unselected_classes(recording, settings),
        attributes=[name for name in recording.vehicles.columns if name not in VEHICLES],
        has_positions=samples["position_m"].count() > 0,
        drivers=drivers,
        events=events,
        packed=pack_integers(samples),
    )


def _reduced(
    motion: pl.DataFrame, events: pl.DataFrame, settings: Settings, step: int
) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """The drivers of one block of motion, their events, and the samples that the page keeps."""
    frame, track, lane = pl.col("frame"), pl.col("track"), pl.col("lane")
    drivers = motion.group_by("row", maintain_order=True).agg(
        pl.col("direction").first().fill_null(0), lane.drop_nulls().mode().min()
    )
    events = with_worst_moments(events.join(drivers, on="row", how="semi", maintain_order="left"), motion, settings)
    worst = events.select("row", frame="worst_frame", worst=True).unique()
    # Breaks, lane changes and the worst of each event show at their true time and size, however coarse the rest.
    edge = pl.any_horizontal(column.ne_missing(column.shift(by)) for column in (track, lane) for by in (1, -1))
    samples = (
        motion.join(worst, on=["row", "frame"], how="left", maintain_order="left")
        .filter("traced", edge | (frame % step == 0) | pl.col("worst").is_not_null())
        .select((pl.col(name).cast(pl.Float64) * scale).round() for name, scale in SCALES.items())
    )
    return drivers, events, samples
