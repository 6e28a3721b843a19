"""From a recording to everything that profiling needs of it."""

from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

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
from fingerprint_dag.schema import FRAMES, PLACE, Recording, RecordingInfo
from fingerprint_dag.settings.observation import ObservationSettings
from fingerprint_dag.trajectories.traffic.context import context_blocks, frame_context

# All that is read of the frames, beside the columns of PLACE that they have.
OBSERVED_COLUMNS = [name for name in FRAMES if name not in ("width_m", "time_headway_s")]


@dataclass(frozen=True)
class Observations:
    """What the studied vehicles of one recording did. No fitted model has touched it."""

    info: RecordingInfo
    events: pl.DataFrame
    following_episodes: pl.DataFrame
    lane_changes: pl.DataFrame
    vehicles: pl.DataFrame  # one row a studied vehicle: its key, who it is, exposure and event rates
    samples: pl.DataFrame  # motion and context twice a second; `vehicle` is a row of `vehicles`


def observe(recording: Recording, settings: ObservationSettings) -> Observations:
    blocks = (_marked(block, settings) for block in context_blocks(recording, settings))
    return _observed(blocks, recording, settings)


def mark_frames(recording: Recording, settings: ObservationSettings) -> pl.DataFrame:
    """The frames with their context, manoeuvres and safety measures, none of which depends on who is studied."""
    return _marked(frame_context(recording, settings), settings)


def observe_marked(context: pl.DataFrame, info: RecordingInfo, settings: ObservationSettings) -> Observations:
    """`observe` for the result of `mark_frames`. It knows no drivers, files or attributes."""
    return _observed([context], Recording(info, context), settings)


def _marked(context: pl.DataFrame, settings: ObservationSettings) -> pl.DataFrame:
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
        seen = exposure(studied)
        lasting, own = lasting_events(block, info, settings), own_lane_changes(block, info)
        reduced.append(
            (seen, lasting, own, followers(block, moments), following_episodes(block), take_samples(studied))
        )
        rows_before, vehicles_before = rows_before + block.height, vehicles_before + seen.height
    seen, lasting, own, behind, episodes, samples = map(pl.concat, zip(*reduced, strict=True))
    changes = with_followers(own, behind)
    events = all_events(lasting, changes, info, settings)
    return Observations(
        info,
        events=info.keyed(events),
        following_episodes=info.keyed(episodes),
        lane_changes=info.keyed(changes.drop("traffic_complete", *PLACE)),
        vehicles=info.keyed(with_facts(with_rates(seen, events, changes, settings), recording.vehicles)),
        samples=with_chosen_changes(samples, changes, seen),
    )
