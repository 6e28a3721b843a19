"""What the page keeps of the recordings: whose motion, and how finely, so that its size stays bounded."""

import base64
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from fingerprint_dag.drivers.reference.scores import SCORE
from fingerprint_dag.report.data import ReportData
from fingerprint_dag.report.event_map import Paths, paths_of
from fingerprint_dag.report.motion import motion_blocks, with_worst_moments
from fingerprint_dag.report.privacy import between_ends
from fingerprint_dag.report.provenance import unselected_classes
from fingerprint_dag.schema import FRAME_RATE_HZ, VEHICLE_KEY, VEHICLES, Recording, RecordingInfo
from fingerprint_dag.trajectories.road.road import is_one_road
from fingerprint_dag.trajectories.runs import Runs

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
PRIVATE = ["speed_mps", "speed_limit_mps", "accel_mps2", "sideways_mps2"]  # from these a route can be retraced
MOST_SAMPLES = 1_500_000  # each takes about 6 bytes of the page
MOST_TRACED = 12_500  # each has an explanation too, and a search for similar drivers
STEPS = (1, 2, 5, 10)  # in frames; coarser than a second, a manoeuvre is lost
HIGHEST_SCORES = 100
MOST_WANTED = 200
MISSING = -(2**31)


@dataclass(frozen=True)
class Thinning:
    step: int  # frames between samples
    traced: pl.Series  # for each driver: the page has their motion and their explanation
    in_diagram: pl.Series  # and so it has for those around them, so that a time-space diagram has no holes

    def notes(self, source_hz: float) -> list[str]:
        """What a reader loses. Frames between the samples of a slow source held nothing of their own."""
        notes = []
        if self.step > max(FRAME_RATE_HZ / source_hz, 1):
            notes.append(
                f"Motion is thinned to a sample every {self.step / FRAME_RATE_HZ:g} s. Scores and events come from "
                "every frame."
            )
        if not self.traced.all():
            notes.append(
                f"Motion and explanations are here for {self.traced.sum():,} of {len(self.traced):,} drivers: the "
                f"first to enter each recording, each person's latest trips, and the {HIGHEST_SCORES} highest scores. "
                "The table has everyone."
            )
        return notes


def thin(drivers: pl.DataFrame, wanted: Sequence[int] = ()) -> Thinning:
    """Sample more coarsely first. Only where that is not enough, keep the same share of every recording.

    A recording of one vehicle has no share to give, so those count together for each person, the latest day first.
    Of the `wanted` rows, the first few are kept in any case.
    """
    frames = (pl.col("duration_s") * FRAME_RATE_HZ).round()
    total = drivers.select(frames.sum()).item()
    step = next((step for step in STEPS if total / step <= MOST_SAMPLES), STEPS[-1])
    alone = pl.len().over("site", "recording") == 1
    group = pl.when(alone).then("driver").otherwise("recording")
    turn = pl.coalesce(pl.when(alone).then(-pl.col("start_date").cast(pl.Int32)), "first_frame")
    grouped = drivers.select("site", frames=frames, group=group, alone=alone, turn=turn)
    share_before = ((pl.col("turn").rank("ordinal") - 1) / pl.len()).over("site", "group", "alone")
    turns = grouped.with_row_index("row").sort(share_before, maintain_order=True)
    fits = (pl.col("frames").cum_sum() <= MOST_SAMPLES * step) & (pl.int_range(pl.len()) < MOST_TRACED)
    early = turns.select(fits.sort_by("row")).to_series()
    highest = (drivers[SCORE].rank("ordinal", descending=True) <= HIGHEST_SCORES).fill_null(False)
    first_wanted = pl.int_range(drivers.height, eager=True).is_in(wanted[:MOST_WANTED])
    return Thinning(step, early | highest | first_wanted, early)


@dataclass(frozen=True)
class RecordingTraces:
    info: RecordingInfo
    is_log: bool  # of trips, each on its own
    is_one_road: bool
    has_private_ends: bool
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
    recording: Recording,
    data: ReportData,
    listed: pl.DataFrame,
    events: pl.DataFrame,
    step: int,
    private_radius_m: float,
) -> RecordingTraces:
    """`listed` are the page's drivers, of every recording, with their `row` and whether they are `traced`.

    `events` are theirs, with that `row` and a `number`.
    """
    settings, frames = data.settings, recording.frames
    tracks = frames[Runs.of(frames["track"]).starts]
    # The cars of a platoon log themselves too, and share a road.
    is_log = recording.info.own_sensors and not frames["leader_id"].is_in(tracks["vehicle_id"].implode()).any()
    one_road = not is_log and is_one_road(frames)
    has_private_ends = is_log and private_radius_m > 0 and "latitude" in frames
    directions = tracks.group_by("vehicle_id").agg(pl.col("direction").filter("studied").first().fill_null(0))
    own = listed.join(recording.info.keyed(directions), on=VEHICLE_KEY, maintain_order="left")
    traced = own.filter("traced").select("vehicle_id", "row")
    events = events.join(traced, on="row", how="semi", maintain_order="left")
    worst, blocks = [], []
    for motion in motion_blocks(recording, traced["vehicle_id"], events, settings):
        worst.append(with_worst_moments(events, motion, settings))
        samples = _thinned(motion, worst[-1]["worst_sample"], step).join(traced, "vehicle_id", maintain_order="left")
        if has_private_ends:
            samples = samples.with_columns(pl.when(between_ends(samples, private_radius_m)).then(pl.col(PRIVATE)))
        samples = samples.with_columns(pl.when(one_road).then("position_m"))
        scaled = samples.select((pl.col(name).cast(pl.Float64) * scale).round() for name, scale in SCALES.items())
        blocks.append(scaled.cast(pl.Int32, strict=False))
    return RecordingTraces(
        info=recording.info,
        is_log=is_log,
        is_one_road=one_road,
        has_private_ends=has_private_ends,
        paths=paths_of(recording, data.drivers.join(own, on=VEHICLE_KEY, how="semi")) if is_log else None,
        unselected=unselected_classes(tracks, settings),
        attributes=[name for name in recording.vehicles.columns if name not in VEHICLES],
        drivers=own.select("row", "direction"),
        worst=pl.concat(worst).select("number", "worst_frame", "worst_value"),
        packed=pack_integers(pl.concat(blocks)),
    )


def only_logs(recordings: Sequence[RecordingTraces]) -> bool:
    """Then the page speaks of trips and not of vehicles, and leads with the people who drove them."""
    return {one.is_log for one in recordings if one.drivers.height} == {True}


def _thinned(motion: pl.DataFrame, worst: pl.Series, step: int) -> pl.DataFrame:
    """Breaks, lane changes and the `worst` rows of events show at their true time and size, however coarse the rest."""
    edge = pl.any_horizontal(pl.col("track", "lane").ne_missing(pl.col("track", "lane").shift(by)) for by in (1, -1))
    is_worst = pl.repeat(False, motion.height, eager=True).scatter(worst, True)
    return motion.filter(edge | is_worst | (pl.col("frame") % step == 0))


def pack_integers(table: pl.DataFrame) -> str:
    """Column after column of Int32, as differences with the sign in the lowest bit, and each of the four bytes apart.

    Motion changes little from one sample to the next, so three of the four planes are nearly all zeros.
    """
    values = table.fill_null(MISSING).to_numpy().ravel("F")
    steps = np.diff(values, prepend=np.int32(0))
    folded = ((steps << 1) ^ (steps >> 31)).astype("<i4")
    return pack(folded.view(np.uint8).reshape(-1, 4).T.tobytes())


def pack(content: bytes) -> str:
    """As compressed text, which static/store.js undoes."""
    return base64.b64encode(zlib.compress(content, 5)).decode()
