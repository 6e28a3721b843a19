"""Stored pieces, read back as the tables and objects that the rest of the package works with."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

import polars as pl

from fingerprint_dag.behaviour.labels import LabelRule
from fingerprint_dag.behaviour.measure import Features, segment_table, sub_window_table
from fingerprint_dag.errors import FingerprintError, UsageError
from fingerprint_dag.models.names import MODELS
from fingerprint_dag.schema import SEGMENT_KEY, Recording, RecordingInfo
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.manifest import read_manifest
from fingerprint_dag.store.pieces import Facts
from fingerprint_dag.store.plan import Plan

if TYPE_CHECKING:
    from fingerprint_dag.drivers.observation.observe import Observations
    from fingerprint_dag.drivers.profiler import Profiler

# Each table and the stages whose pieces hold it, in the order that `--until` follows.
TABLES: dict[str, tuple[str, ...]] = {
    "trajectories": ("trajectories",),
    "segments": ("segments",),
    "segment_features": ("segment_features",),
    "sub_window_features": ("segment_features",),
    "labels": ("labels",),
    "predictions": MODELS,
    "drivers": ("drivers",),
    "events": ("observations",),
    "following_episodes": ("observations",),
    "lane_changes": ("observations",),
    "metrics": MODELS,
    "quality": ("quality",),
    "early_calls": MODELS,
    "cross_site": ("cross_site",),
    "validation": ("validation",),
}


def check_table_name(table: str) -> None:
    if table not in TABLES:
        raise UsageError(f"There is no table {table!r}. The tables are {', '.join(TABLES)}.")


@dataclass(frozen=True)
class Results:
    home: Home
    plan: Plan
    pieces: dict[str, list[str]]

    @classmethod
    def published(cls, home: Home) -> Self:
        if (manifest := read_manifest(home)) is None:
            raise FingerprintError(f"{home.root} has no results yet. Make them with `fingerprint run`.")
        return cls(home, manifest.plan, manifest.pieces)

    @property
    def indices(self) -> range:
        """One index for each recording."""
        return range(len(self.plan.recordings))

    def folder(self, stage: str, index: int = 0) -> Path:
        return self.home.pieces.path(self._names(stage)[index])

    def facts(self, stage: str, index: int = 0) -> Facts:
        return self.home.pieces.facts(self._names(stage)[index])

    def all_facts(self, stage: str) -> list[Facts]:
        return [self.home.pieces.facts(name) for name in self._names(stage)]

    def read(self, stage: str, file: str, index: int = 0, columns: list[str] | None = None) -> pl.DataFrame:
        return pl.read_parquet(self.folder(stage, index) / f"{file}.parquet", columns=columns, glob=False)

    def info(self, index: int) -> RecordingInfo:
        return RecordingInfo(**self.facts("trajectories", index)["info"])

    def recording(self, index: int, columns: list[str] | None = None) -> Recording:
        return Recording(self.info(index), self.read("trajectories", "frames", index, columns))

    def recordings(self) -> Iterator[Recording]:
        return map(self.recording, self.indices)

    def features(self, index: int) -> Features:
        return Features(
            self.info(index),
            windows=self.read("segments", "windows", index),
            moments=self.read("sub_window_features", "moments", index),
            segments=self.read("segment_features", "segment_features", index),
        )

    def observations(self, index: int) -> "Observations":
        from fingerprint_dag.drivers.observation.observe import Observations

        names = [field.name for field in dataclasses.fields(Observations) if field.name != "info"]
        return Observations(info=self.info(index), **{name: self.read("observations", name, index) for name in names})

    def rule(self) -> LabelRule:
        return LabelRule(**self.facts("labels")["rule"])

    def profiler(self) -> "Profiler":
        from fingerprint_dag.drivers.profiler import Profiler

        return Profiler.load(self.folder("profiler") / "profiler")

    def table(self, table: str) -> pl.DataFrame:
        return pl.concat(self.table_parts(table))

    def table_parts(self, table: str) -> Iterator[pl.DataFrame]:
        """A public table, in parts no larger than a recording."""
        check_table_name(table)
        for stage in TABLES[table]:
            for index in range(len(self._names(stage))):
                yield self._part(table, stage, index)

    def preview(self, table: str, rows: int) -> pl.DataFrame:
        """The first rows of a public table, without reading a whole recording's frames."""
        if table == "trajectories":
            frames = pl.read_parquet(self.folder(table) / "frames.parquet", n_rows=20_000, glob=False)
            return Recording(self.info(0), frames).table().head(rows)
        return next(self.table_parts(table)).head(rows)

    def _part(self, table: str, stage: str, index: int) -> pl.DataFrame:
        match table:
            case "trajectories":
                return self.recording(index).table()
            case "segments":
                return self.read(stage, table, index, [*SEGMENT_KEY, "partition"])
            case "segment_features":
                return segment_table(self.read(stage, table, index))
            case "sub_window_features":
                return sub_window_table(self.features(index), self.plan.settings.windows_per_segment)
        return self.read(stage, table, index)

    def _names(self, stage: str) -> list[str]:
        if not self.plan.recordings:
            raise FingerprintError(f"{self.home.root} has no inputs left, and so no tables.")
        if stage not in self.pieces:
            raise FingerprintError(
                f"{self.home.root} has no {stage} for its current inputs and settings: the last run ended before "
                "that step. Run `fingerprint run`."
            )
        return self.pieces[stage]
