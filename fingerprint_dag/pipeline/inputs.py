"""A dependency, in the form that the annotation of its argument asks for."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, get_origin

import polars as pl

from fingerprint_dag.errors import UsageError
from fingerprint_dag.schema import Recording
from fingerprint_dag.store.parsed import read_part
from fingerprint_dag.store.pieces import Piece
from fingerprint_dag.store.results import Results, recording_in
from fingerprint_dag.trajectories.planning.recordings import RecordingPlan


@dataclass(frozen=True)
class RawRecording:
    """One recording's share of `source_files`."""

    plan: RecordingPlan
    parts: Iterator[pl.DataFrame]


@dataclass(frozen=True)
class Stored:
    """One asset as this run made it."""

    results: Results
    name: str
    per_recording: bool

    def load(self, annotation: Any, index: int | None) -> Any:
        """`index` is the recording that the caller works on, if it works on one."""
        results, own = self.results, index if self.per_recording else None
        if annotation is RawRecording and index is not None:
            plan, pieces = results.plan.recordings[index], results.plan.source_pieces
            return RawRecording(plan, (read_part(results.home.pieces[pieces[file]], part) for file, part in plan.parts))
        if get_origin(annotation) is list:
            return results.all_pieces(self.name)
        if annotation in (Piece, Recording):
            if self.per_recording and own is None:
                raise UsageError(f"{self.name} has a piece for each recording. Use per_recording=True, or list[Piece].")
            piece = results.piece(self.name, own or 0)
            return piece if annotation is Piece else recording_in(piece)
        return results.table(self.name) if own is None else results.table_part(self.name, own)
