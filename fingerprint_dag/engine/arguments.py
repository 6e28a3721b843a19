"""What an asset's function is given: each dependency in the form that its annotation asks for, and its settings."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, get_origin

import polars as pl

from fingerprint_dag.engine.declaration import StoredAsset
from fingerprint_dag.errors import UsageError
from fingerprint_dag.schema import Recording
from fingerprint_dag.settings import Settings
from fingerprint_dag.store.parsed import read_part
from fingerprint_dag.store.pieces import Piece
from fingerprint_dag.store.results import Results, info_in, recording_in
from fingerprint_dag.trajectories.joining import member_of
from fingerprint_dag.trajectories.planning.recordings import RecordingPlan


class KeyedSettings(Settings):
    """Only those in an asset's key. With any other, its results could change and not be made again."""

    @classmethod
    def of(cls, settings: Settings, names: Collection[str]) -> "KeyedSettings":
        keyed = cls.model_construct(**vars(settings))
        for name in set(Settings.model_fields).difference(names):
            del vars(keyed)[name]
        return keyed

    def __getattr__(self, name: str) -> Any:
        if name in Settings.model_fields:
            raise UsageError(f"An asset reads the setting {name}, and does not declare it. Add it to `settings=[...]`.")
        raise AttributeError(name)


@dataclass(frozen=True)
class RawShard:
    """One shard's share of `source_files`."""

    plans: list[RecordingPlan]
    rows_of: Callable[[str, str], pl.DataFrame]  # by a file's digest and the name of a part of it


class Call(NamedTuple):
    """What one call of a function works on, within a shard."""

    part: int = 0
    recording: str | None = None  # where the part has several
    number: int = 0  # among the shard's calls


def calls_of(asset: StoredAsset, shard: Results) -> Iterator[Call]:
    """One for each of the shard's parts, or for each of its recordings."""
    if not asset.per_recording:
        yield from (Call(part) for part in shard.indices)
        return
    infos = enumerate(map(info_in, shard.all_pieces("trajectories")))
    members = [(part, each.name if info.joined else None) for part, info in infos for each in info.members]
    yield from (Call(*member, number) for number, member in enumerate(members))


def loader(results: Results, need: StoredAsset, annotation: Any, shard: Results | None) -> Callable[[Call], Any]:
    """`shard` is what the caller works on, if it does not work on the whole."""
    name = need.name
    if annotation is RawShard and shard:
        pieces = results.plan.source_pieces
        raw = RawShard(shard.plan.recordings, lambda file, part: read_part(results.home.pieces[pieces[file]], part))
        return lambda _: raw
    if get_origin(annotation) is list:
        return lambda _: results.all_pieces(name)
    if not (shard and need.is_sharded):
        if annotation not in (Piece, Recording):
            table = results.table(name)
            return lambda _: table
        if need.is_sharded:
            raise UsageError(f"{name} has a piece for each recording. Use per_recording=True, or list[Piece].")
        return lambda _: results.piece(name)
    parts = shard.all_pieces(name)

    @cache
    def whole(part: int) -> Any:
        return recording_in(parts[part]) if annotation is Recording else shard.readers(name)[part]()

    def load(call: Call) -> Any:
        part, recording = (call.number, None) if need.per_recording else (call.part, call.recording)
        if annotation is Piece:
            return parts[part]
        if recording is None:
            return whole(part)
        return member_of(whole(part), recording) if annotation is Recording else whole(part).filter(recording=recording)

    return load
