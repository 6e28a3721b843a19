"""Stored pieces, read back as the tables and objects that the rest of the package works with."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Self

import polars as pl

from fingerprint_dag.behaviour.labels import LabelRule
from fingerprint_dag.behaviour.measure import Features, segment_table, sub_window_table
from fingerprint_dag.errors import FingerprintError, UsageError
from fingerprint_dag.schema import SEGMENT_KEY, VEHICLES, Recording, RecordingInfo, with_all_columns
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.manifest import read_manifest
from fingerprint_dag.store.pieces import Piece
from fingerprint_dag.store.plan import Plan

if TYPE_CHECKING:
    from fingerprint_dag.drivers.observation.observe import Observations
    from fingerprint_dag.drivers.profiler import Profiler
    from fingerprint_dag.drivers.reference.population import Reference


def outdated_note(asset: str) -> str:
    return (
        f"{asset} is out of date: a later run, on other inputs or settings, did not make it again. "
        "`fingerprint run` brings everything up to date."
    )


def info_in(trajectories: Piece) -> RecordingInfo:
    return RecordingInfo(**trajectories.facts["info"])


def _vehicles_in(trajectories: Piece) -> pl.DataFrame:
    return trajectories.read("vehicles") if trajectories.has_table("vehicles") else VEHICLES.to_frame()


def recording_in(trajectories: Piece, columns: list[str] | None = None, rows: pl.Expr | None = None) -> Recording:
    frames = trajectories.read("frames", columns, rows)
    return Recording(info_in(trajectories), frames if columns else with_all_columns(frames), _vehicles_in(trajectories))


def features_in(trajectories: Piece, segments: Piece, sub_window_features: Piece, segment_features: Piece) -> Features:
    return Features(
        info_in(trajectories),
        windows=segments.read("windows"),
        moments=sub_window_features.read("moments"),
        segments=segment_features.read("segment_features"),
        vehicles=_vehicles_in(trajectories),
        recording=lambda: recording_in(trajectories),
    )


def observations_in(observations: Piece) -> "Observations":
    from fingerprint_dag.drivers.observation.observe import Observations

    names = [field.name for field in dataclasses.fields(Observations) if field.name != "info"]
    return Observations(info=info_in(observations), **{name: observations.read(name) for name in names})


def rule_in(labels: Piece) -> LabelRule:
    return LabelRule(**labels.facts["rule"])


def reference_in(driver_reference: Piece) -> "Reference":
    from fingerprint_dag.drivers.reference.population import Reference

    return Reference.load(driver_reference.folder / "reference")


@lru_cache(maxsize=1)  # every recording asks for the same one
def profiler_in(driver_profiler: Piece) -> "Profiler":
    from fingerprint_dag.drivers.profiler import Profiler

    return Profiler.load(driver_profiler.folder / "profiler")


@dataclass(frozen=True)
class Results:
    """The assets of one plan. `index` counts its recordings."""

    home: Home
    plan: Plan
    pieces: dict[str, list[str]]
    outdated: bool = False  # a later run, on other inputs or settings, did not make these again

    @classmethod
    def published(cls, home: Home, asset: str | None = None) -> Self:
        """Those of the latest run, or of the latest that made this asset."""
        if (manifest := read_manifest(home)) is None:
            raise FingerprintError(f"{home.root} has no results yet. Make them with `fingerprint run`.")
        holder = (asset and manifest.holder(asset)) or manifest.latest
        return cls(home, holder.plan, holder.pieces, holder is not manifest.latest)

    @classmethod
    def with_table(cls, home: Home, table: str) -> Self:
        if (manifest := read_manifest(home)) and table not in manifest.latest.tables:
            tables = ", ".join(manifest.latest.tables)
            raise UsageError(f"There is no table {table!r}. The last run knew of {tables}.")
        return cls.published(home, table)

    @property
    def indices(self) -> range:
        return range(len(self.plan.recordings))

    def piece(self, asset: str, index: int = 0) -> Piece:
        return self.home.pieces[self._names(asset)[index]]

    def all_pieces(self, asset: str) -> list[Piece]:
        return [self.home.pieces[name] for name in self._names(asset)]

    def recording(self, index: int) -> Recording:
        return recording_in(self.piece("trajectories", index))

    def recordings(self) -> Iterator[Recording]:
        return map(self.recording, self.indices)

    def features(self, index: int) -> Features:
        assets = ("trajectories", "segments", "sub_window_features", "segment_features")
        return features_in(*(self.piece(asset, index) for asset in assets))

    def rule(self) -> LabelRule:
        return rule_in(self.piece("labels"))

    def table(self, table: str) -> pl.DataFrame:
        return pl.concat(self.table_parts(table))

    def table_parts(self, table: str) -> Iterator[pl.DataFrame]:
        """A public table, in parts where it is too large to hold at once."""
        parts = (self.table_part(table, index) for index in range(len(self._names(table))))
        if table in ("trajectories", "sub_window_features"):
            return parts
        # Recordings may differ in their attributes. Left as one chunk each, thousands would slow every later filter.
        return iter([pl.concat(parts, how="diagonal_relaxed", rechunk=True)])

    def table_part(self, table: str, index: int) -> pl.DataFrame:
        piece = self.piece(table, index)
        match table:
            case "trajectories":
                return recording_in(piece).table()
            case "segments":
                return piece.read(table, [*SEGMENT_KEY, "partition"])
            case "segment_features":
                return segment_table(piece.read(table))
            case "sub_window_features":
                segments, source = self.piece("segments", index), self.piece("trajectories", index)
                tables = (
                    segments.read("windows"),
                    piece.read("moments"),
                    segments.read("segments"),
                    _vehicles_in(source),
                )
                features = Features(info_in(source), *tables, lambda: recording_in(source))
                return sub_window_table(features, self.plan.settings.windows_per_segment)
        return piece.read(table)

    def _names(self, asset: str) -> list[str]:
        if not self.plan.recordings and asset not in self.pieces:
            raise FingerprintError(f"{self.home.root} has no inputs left, and so no tables.")
        if asset not in self.pieces:
            raise FingerprintError(f"{self.home.root} has no {asset} yet: no run has made it. Run `fingerprint run`.")
        return self.pieces[asset]
