"""Many small trips as the vehicles of one table, since a query costs about as much for one of them as for hundreds."""

from collections.abc import Iterable, Iterator
from itertools import accumulate

import polars as pl

from fingerprint_dag.schema import OWN_FACTS, Recording

MOST_FRAMES = 500_000  # of a joined table; with more, the cost of starting a query no longer counts


def join_recordings(recordings: Iterable[Recording]) -> Iterator[Recording]:
    """The same vehicles in the same order, with neighbours joined wherever that changes no result."""
    group, shared, ids, frames = list[Recording](), None, set[str](), 0
    for recording in recordings:
        own = _conditions(recording)
        own_ids = set(recording.vehicles["vehicle_id"]) if own else set()
        frames += recording.frames.height
        if group and (own != shared or not ids.isdisjoint(own_ids) or frames > MOST_FRAMES):
            yield _joined(group)
            group, ids, frames = [], set(), recording.frames.height
        if own is None:
            yield recording
            continue
        group.append(recording)
        shared = own
        ids |= own_ids
    if group:
        yield _joined(group)


def member_of(recording: Recording, name: str) -> Recording:
    """One of the recordings that were joined, as it was before."""
    if not (own := {vehicle: info for vehicle, info in recording.info.joined.items() if info.name == name}):
        return recording
    frames, vehicles = (each.filter(pl.col("vehicle_id").is_in(own)) for each in (recording.frames, recording.vehicles))
    if "track" in frames:
        frames = frames.with_columns(pl.col("track").rle_id())
    return Recording(next(iter(own.values())), frames, vehicles)


def _conditions(recording: Recording) -> object | None:
    """What recordings must share to be joined. None for one whose vehicles are measured by each other."""
    frames, info = recording.frames, recording.info
    if not 0 < frames.height < MOST_FRAMES:
        return None
    if frames["leader_id"].count() or frames["lateral_m"].count() or frames["traffic_complete"].any():
        return None
    columns = frames.columns, recording.vehicles.columns, frames["position_m"].count() > 0
    return info.model_dump(exclude=OWN_FACTS), columns


def _joined(group: list[Recording]) -> Recording:
    if len(group) == 1:
        return group[0]
    tracks = [each.frames["track"] for each in group]
    before = accumulate((track[-1] + 1 for track in tracks), initial=0)
    track = pl.concat([own + first for own, first in zip(tracks, before, strict=False)], rechunk=True)
    frames = pl.concat((each.frames for each in group), rechunk=True).with_columns(track)
    infos = {vehicle: each.info for each in group for vehicle in each.vehicles["vehicle_id"]}
    vehicles = pl.concat((each.vehicles for each in group), rechunk=True)
    return Recording(group[0].info.model_copy(update={"joined": infos}), frames, vehicles)
