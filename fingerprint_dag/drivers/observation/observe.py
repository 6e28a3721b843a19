"""From a recording to everything that profiling needs of it."""

from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

from fingerprint_dag.drivers.observation.cornering import with_sideways
from fingerprint_dag.drivers.observation.events import all_events, lasting_events, mark_safety
from fingerprint_dag.drivers.observation.exposure import exposure, with_facts, with_rates
from fingerprint_dag.drivers.observation.manoeuvres import (
    followers,
    following_episodes,
    mark_manoeuvres,
    own_lane_changes,
    with_followers,
)
from fingerprint_dag.drivers.observation.samples import take_samples, with_chosen_changes
from fingerprint_dag.drivers.observation.speeding import visits
from fingerprint_dag.schema import FRAMES, PLACE, Recording, RecordingInfo, with_all_columns
from fingerprint_dag.settings.observation import ObservationSettings
from fingerprint_dag.trajectories.traffic.context import context_blocks, frame_context

# All that is read of the frames, beside the columns of PLACE that they have.
OBSERVED_COLUMNS = [name for name in FRAMES if name not in ("width_m", "time_headway_s")]
OBSERVED_COLUMNS += ["speed_limit_mps", "lateral_accel_mps2", "yaw_rate_dps"]  # where the source has them


@dataclass(frozen=True)
class Observations:
    """What the studied vehicles of one recording did. No fitted model has touched it."""

    info: RecordingInfo
    events: pl.DataFrame
    following_episodes: pl.DataFrame
    lane_changes: pl.DataFrame
    vehicles: pl.DataFrame  # one row a studied vehicle: its key, who it is, exposure and event rates
    samples: pl.DataFrame  # motion and context twice a second; `vehicle` is a row of `vehicles`
    visits: pl.DataFrame  # how fast logs passed each place, for `Speeding`


def observe(recording: Recording, settings: ObservationSettings) -> Observations:
    blocks = (_marked(block, recording.info, settings) for block in context_blocks(recording, settings))
    return _observed(blocks, recording, settings)


def mark_frames(recording: Recording, settings: ObservationSettings) -> pl.DataFrame:
    """The frames with their context, manoeuvres and safety measures, none of which depends on who is studied."""
    return _marked(frame_context(recording, settings), recording.info, settings)


def observe_marked(context: pl.DataFrame, info: RecordingInfo, settings: ObservationSettings) -> Observations:
    """`observe` for the result of `mark_frames`. It knows no drivers, files or attributes."""
    return _observed([context], Recording(info, context), settings)


def _marked(context: pl.DataFrame, info: RecordingInfo, settings: ObservationSettings) -> pl.DataFrame:
    context = with_all_columns(with_sideways(context, info), pl.Schema({"speed_limit_mps": pl.Float32}))
    return mark_safety(mark_manoeuvres(context, settings), settings)


def _observed(blocks: Iterable[pl.DataFrame], recording: Recording, settings: ObservationSettings) -> Observations:
    """Each block of marked frames is reduced to small tables, and what needs two vehicles is done on those."""
    info = recording.info
    moments = recording.frames.select("vehicle_id", "frame", "lane_change").filter("lane_change")
    reduced, rows_before, vehicles_before = [], 0, 0
    for block in blocks:
        studied = (
            block.lazy()
            .filter("studied")
            .with_columns(pl.col("episode") + rows_before, vehicle=pl.col("vehicle_id").rle_id() + vehicles_before)
        )
        seen = exposure(studied, info)
        lasting, own = lasting_events(block, info, settings), own_lane_changes(block, info)
        behind, episodes = followers(block, moments), following_episodes(block)
        reduced.append((seen, lasting, own, behind, episodes, take_samples(studied), visits(studied, info)))
        rows_before, vehicles_before = rows_before + block.height, vehicles_before + seen.height
    seen, lasting, own, behind, episodes, samples, passed = map(pl.concat, zip(*reduced, strict=True))
    changes = with_followers(own, behind)
    events = all_events(lasting, changes, info, settings)
    return Observations(
        info,
        events=info.keyed(events),
        following_episodes=info.keyed(episodes),
        lane_changes=info.keyed(changes.drop("traffic_complete", *PLACE)),
        vehicles=info.keyed(with_facts(with_rates(seen, events, changes, settings), recording.vehicles)),
        samples=with_chosen_changes(samples, changes, seen),
        visits=info.keyed(
            passed.join(recording.vehicles["vehicle_id", "driver"], "vehicle_id", "left", maintain_order="left")
        ),
    )
