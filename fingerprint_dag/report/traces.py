"""What the page keeps of a recording, or of many joined: the motion, for the driver view and the time-space diagram."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from fingerprint_dag.report.data import ReportData
from fingerprint_dag.report.event_map import Paths, paths_of
from fingerprint_dag.report.left_out import unselected_classes
from fingerprint_dag.report.motion import motion_blocks, with_worst_moments
from fingerprint_dag.report.packing import pack_integers
from fingerprint_dag.schema import VEHICLE_KEY, VEHICLES, Recording, RecordingInfo
from fingerprint_dag.settings import Settings
from fingerprint_dag.trajectories.road.road import is_one_road

# Each column travels as a whole number of these parts of its unit.
SCALES = {
    "row": 1,
    "frame": 1,
    "track": 1,
    "direction": 1,
    "lane": 1,
    "position_m": 10,
    "speed_mps": 50,
    "speed_limit_mps": 50,
    "accel_mps2": 50,
    "sideways_mps2": 50,
    "time_gap_s": 100,
    "ttc_s": 100,
    "drac_mps2": 100,
}


@dataclass(frozen=True)
class RecordingTraces:
    info: RecordingInfo
    is_log: bool  # of trips, each on its own
    is_one_road: bool
    paths: Paths | None
    unselected: Counter[str]  # vehicles, by class
    attributes: list[str]
    drivers: pl.DataFrame  # each one's `row` and `direction`
    worst: pl.DataFrame  # the `number` of each event of a traced driver, and its worst moment
    packed: str

    @property
    def on_road(self) -> pl.Series:
        """The rows of the drivers whose positions the page holds."""
        return self.drivers["row"] if self.is_one_road else self.drivers["row"].clear()


def trace_recording(
    recording: Recording, data: ReportData, listed: pl.DataFrame, events: pl.DataFrame, step: int
) -> RecordingTraces:
    """`listed` are the page's drivers, of every recording, with their `row` and whether they are `traced`.

    `events` are theirs, with that `row` and a `number`.
    """
    settings, frames = data.settings, recording.frames
    # The cars of a platoon log themselves too, and share a road.
    is_log = recording.info.own_sensors and not frames["leader_id"].is_in(frames["vehicle_id"].unique().implode()).any()
    one_road = not is_log and is_one_road(frames)
    position = pl.when(one_road).then("position_m")
    directions = recording.frames.group_by("vehicle_id").agg(pl.col("direction").filter("studied").first().fill_null(0))
    own = listed.join(recording.info.keyed(directions), on=VEHICLE_KEY, maintain_order="left")
    traced = own.filter("traced").select("vehicle_id", "row")
    events = events.join(traced, on="row", how="semi", maintain_order="left")
    blocks = (
        _reduced(
            motion.with_columns(position).join(traced, on="vehicle_id", maintain_order="left"), events, settings, step
        )
        for motion in motion_blocks(recording, traced["vehicle_id"], events, settings)
    )
    worst, samples = map(pl.concat, zip(*blocks, strict=True))
    return RecordingTraces(
        info=recording.info,
        is_log=is_log,
        is_one_road=one_road,
        paths=paths_of(recording, data.drivers.join(own, on=VEHICLE_KEY, how="semi")) if is_log else None,
        unselected=unselected_classes(recording, settings),
        attributes=[name for name in recording.vehicles.columns if name not in VEHICLES],
        drivers=own.select("row", "direction"),
        worst=worst,
        packed=pack_integers(samples),
    )


def are_logs(recordings: Sequence[RecordingTraces]) -> bool:
    """Then the page speaks of trips and not of vehicles, and leads with the people who drove them."""
    return {one.is_log for one in recordings if one.drivers.height} == {True}


def _reduced(
    motion: pl.DataFrame, events: pl.DataFrame, settings: Settings, step: int
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The worst moments of the events in one block of motion, and the samples that the page keeps."""
    frame, track, lane = pl.col("frame"), pl.col("track"), pl.col("lane")
    events = with_worst_moments(events, motion, settings)
    worst = events.select("row", frame="worst_frame", worst=True).unique()
    # Breaks, lane changes and the worst of each event show at their true time and size, however coarse the rest.
    edge = pl.any_horizontal(column.ne_missing(column.shift(by)) for column in (track, lane) for by in (1, -1))
    samples = (
        motion.join(worst, on=["row", "frame"], how="left", maintain_order="left")
        .filter(edge | (frame % step == 0) | pl.col("worst").is_not_null())
        .select((pl.col(name).cast(pl.Float64) * scale).round() for name, scale in SCALES.items())
    )
    return events.select("number", "worst_frame", "worst_value"), samples
