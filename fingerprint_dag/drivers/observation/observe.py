"""From a recording to everything that profiling needs of it."""

from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

from fingerprint_dag.conflicts.movements import MOVEMENT_COLUMNS, why_no_plane
from fingerprint_dag.drivers.observation.cornering import with_sideways
from fingerprint_dag.drivers.observation.encounters import (
    conflict_events,
    find_encounters,
    with_critical_gaps,
    with_reactions_excused,
)
from fingerprint_dag.drivers.observation.events import all_events, frames_beyond, lasting_events, mark_safety
from fingerprint_dag.drivers.observation.exposure import exposure, with_facts, with_rates, with_starts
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
OBSERVED_COLUMNS = [name for name in FRAMES if name != "time_headway_s"]
OBSERVED_COLUMNS += ["speed_limit_mps", "lateral_accel_mps2", "yaw_rate_dps"]  # where the source has them


@dataclass(frozen=True)
class Observations:
    """What the studied vehicles of one recording did. No fitted model has touched it."""

    info: RecordingInfo
    events: pl.DataFrame
    following_episodes: pl.DataFrame
    lane_changes: pl.DataFrame
    conflicts: pl.DataFrame
    faults: pl.DataFrame  # near misses that cannot have happened, and are in no other table
    vehicles: pl.DataFrame  # one row a studied vehicle: its key, who it is, exposure and event rates
    samples: pl.DataFrame  # motion and context twice a second; `vehicle` is a row of `vehicles`
    visits: pl.DataFrame  # how fast logs passed each place, for `Speeding`


def observe(recording: Recording, settings: ObservationSettings) -> Observations:
    blocks = (_marked(block, recording.info, settings) for block in context_blocks(recording, settings))
    return _observed(blocks, recording, settings, in_plane=not why_no_plane(recording))


def mark_frames(recording: Recording, settings: ObservationSettings) -> pl.DataFrame:
    """The frames with their context, manoeuvres and safety measures, none of which depends on who is studied."""
    return _marked(frame_context(recording, settings), recording.info, settings)


def observe_marked(context: pl.DataFrame, info: RecordingInfo, settings: ObservationSettings) -> Observations:
    """`observe` for the result of `mark_frames`. It knows no drivers, files or attributes, and seeks no conflicts."""
    return _observed([context], Recording(info, context), settings, in_plane=False)


def _marked(context: pl.DataFrame, info: RecordingInfo, settings: ObservationSettings) -> pl.DataFrame:
    context = with_all_columns(with_sideways(context, info), pl.Schema({"speed_limit_mps": pl.Float32}))
    return mark_safety(mark_manoeuvres(context, settings), settings)


def _observed(
    blocks: Iterable[pl.DataFrame], recording: Recording, settings: ObservationSettings, in_plane: bool
) -> Observations:
    """Each block of marked frames is reduced to small tables, and what needs two vehicles is done on those."""
    info = recording.info
    moments = recording.frames.select("vehicle_id", "frame", "lane_change").filter("lane_change")
    reduced, placed, rows_before, vehicles_before = [], [], 0, 0
    for block in blocks:
        if in_plane:
            placed.append(block.select(MOVEMENT_COLUMNS))
        studied = block.filter("studied")
        studied = studied.with_columns(
            pl.col("episode") + rows_before, vehicle=(pl.col("vehicle_id").rle_id() + vehicles_before).set_sorted()
        )
        seen = exposure(studied)
        beyond, own = frames_beyond(studied, info, settings), own_lane_changes(studied, info)
        behind, episodes = followers(block, moments), following_episodes(studied)
        reduced.append((seen, beyond, own, behind, episodes, take_samples(studied), visits(studied, info)))
        rows_before, vehicles_before = rows_before + block.height, vehicles_before + seen.height
    seen, beyond, own, behind, episodes, samples, passed = map(pl.concat, zip(*reduced, strict=True))
    lasting = lasting_events(beyond, info, settings)
    changes = with_followers(own, behind)
    met, passages = find_encounters(recording, placed, settings)
    conflicts = met.remove("fault")
    encroached = conflict_events(conflicts, seen["vehicle_id"], settings)
    reactions = with_reactions_excused(lasting.remove("fault"), encroached, settings.reaction_s)
    events = all_events([reactions, encroached], changes, info, settings)
    rates = with_rates(with_starts(seen, info), events, changes, in_plane and info.complete_traffic, settings)
    faults = (each.filter("fault") for each in (met, lasting.rename({"start_frame": "frame"})))
    return Observations(
        info,
        events=info.keyed(events),
        following_episodes=info.keyed(episodes),
        lane_changes=info.keyed(changes.drop("traffic_complete", *PLACE)),
        conflicts=info.keyed(conflicts.select(pl.exclude("on_ramp", "fault", *PLACE), info.time_of("frame"), *PLACE)),
        faults=info.keyed(pl.concat(each["vehicle_id", "other_vehicle_id", "kind", "frame"] for each in faults)),
        vehicles=info.keyed(with_facts(rates, recording.vehicles)),
        samples=with_critical_gaps(with_chosen_changes(samples, changes, seen), passages, seen),
        visits=info.keyed(
            passed.join(recording.vehicles["vehicle_id", "driver"], "vehicle_id", "left", maintain_order="left")
        ),
    )
