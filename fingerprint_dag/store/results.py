"""Stored pieces, read back as the tables and objects that the rest of the package works with."""

import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Any, Self

import polars as pl

from fingerprint_dag.behaviour.labels import LabelRule
from fingerprint_dag.behaviour.measure import Features, segment_table, sub_window_table
from fingerprint_dag.errors import FingerprintError, UsageError
from fingerprint_dag.schema import SEGMENT_KEY, VEHICLES, Recording, RecordingInfo, with_all_columns
from fingerprint_dag.settings import Settings
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.manifest import read_manifest
from fingerprint_dag.store.migration import upgraded_moments
from fingerprint_dag.store.pieces import Piece
from fingerprint_dag.store.plan import Plan
from fingerprint_dag.store.status import status

if TYPE_CHECKING:
    from fingerprint_dag.drivers.observation.observe import Observations
    from fingerprint_dag.drivers.profiler import Profiler
    from fingerprint_dag.drivers.reference.scores import Reference

FEATURE_ASSETS = ("trajectories", "segments", "sub_window_features", "segment_features")  # what `features_in` takes
NO_CRITERIA = "The paper's label needs a gap, lanes, or acceleration at 5 Hz, and this data has none."


def info_in(trajectories: Piece) -> RecordingInfo:
    return RecordingInfo(**trajectories.facts["info"])


def _vehicles_in(trajectories: Piece) -> pl.DataFrame:
    return trajectories.read("vehicles") if trajectories.has_table("vehicles") else VEHICLES.to_frame()


def recording_in(trajectories: Piece, columns: list[str] | None = None, rows: pl.Expr | None = None) -> Recording:
    frames = trajectories.read("frames", columns, rows)
    return Recording(info_in(trajectories), frames if columns else with_all_columns(frames), _vehicles_in(trajectories))


def features_in(
    trajectories: Piece, segments: Piece, sub_window_features: Piece, segment_features: Piece | None = None
) -> Features:
    return Features(
        info_in(trajectories),
        windows=segments.read("windows"),
        moments=upgraded_moments(sub_window_features.read("moments")),
        segments=segment_features.read("segment_features") if segment_features else segments.read("segments"),
        vehicles=_vehicles_in(trajectories),
        recording=lambda: recording_in(trajectories),
    )


def observations_in(observations: Piece) -> "Observations":
    from fingerprint_dag.drivers.observation.observe import Observations

    names = [field.name for field in dataclasses.fields(Observations) if field.name != "info"]
    return Observations(info=info_in(observations), **{name: observations.read(name) for name in names})


def rule_in(labels: Piece) -> LabelRule:
    return LabelRule(**labels.facts["rule"])


def has_criteria(labels: Piece) -> bool:
    """Whether the paper's label applies: false where there are segments, and it can judge none."""
    return bool(labels.facts["counts"]["judged"]) or not labels.facts["counts"]["rows"]


@lru_cache(maxsize=1)  # every shard asks for the same one
def reference_in(driver_reference: Piece) -> "Reference":
    from fingerprint_dag.drivers.reference.scores import Reference

    return Reference.load(driver_reference.folder / "reference")


@lru_cache(maxsize=1)
def profiler_in(driver_profiler: Piece) -> "Profiler":
    from fingerprint_dag.drivers.profiler import Profiler

    return Profiler.load(driver_profiler.folder / "profiler")


@dataclass(frozen=True)
class Results:
    """Assets that belong together. `index` counts an asset's parts: one, or one for each table of recordings."""

    home: Home
    plan: Plan
    pieces: dict[str, list[str]]
    asset: str | None = None  # the one that was asked for
    time: datetime | None = None  # when that was published

    @classmethod
    def published(cls, home: Home, asset: str | None = None) -> Self:
        """This asset or the newest, with all that it was made from, and whatever else was made from the same."""
        manifest = read_manifest(home)
        if not manifest.assets:
            raise FingerprintError(f"{home.root} has no results yet. Make them with `fingerprint run`.")
        newest = list(reversed(manifest.assets))
        first, pieces = asset if asset in manifest.assets else newest[0], dict[str, list[str]]()
        for name in (first, *newest):
            own = manifest.assets[name].pieces
            if all(pieces.get(each, names) == names for each, names in own.items()):
                pieces |= own
        if (plan := manifest.plan_of(home, first)) is None:
            raise home.pieces[manifest.assets[first].plan].damaged()
        return cls(home, plan, pieces, asset, manifest.assets[first].time)

    @classmethod
    def with_table(cls, home: Home, table: str) -> Self:
        if (tables := read_manifest(home).tables) and table not in tables:
            raise UsageError(f"There is no table {table!r}. The last run knew of {', '.join(tables)}.")
        return cls.published(home, table)

    @cached_property
    def outdated(self) -> str | None:
        """Where the asset that was asked for is out of date, a sentence that says why."""
        if self.asset is None or not (reason := status(self.home).get(self.asset)):
            return None
        return f"{self.asset} is out of date: {reason.text}. `fingerprint run` brings everything up to date."

    @property
    def indices(self) -> range:
        return range(len(self.all_pieces("trajectories")))

    def piece(self, asset: str, index: int = 0) -> Piece:
        return self.all_pieces(asset)[index]

    def all_pieces(self, asset: str) -> list[Piece]:
        return [part for piece in self.whole_pieces(asset) for part in piece.parts]

    def whole_pieces(self, asset: str) -> list[Piece]:
        if not self.plan.recordings and not self.pieces.get(asset):
            raise FingerprintError(f"{self.home.root} has no inputs left, and so no tables.")
        if asset not in self.pieces:
            raise FingerprintError(f"{self.home.root} has no {asset} yet: no run has made it. Run `fingerprint run`.")
        return [self.home.pieces[name] for name in self.pieces[asset]]

    def recordings(self) -> Iterator[Recording]:
        return map(recording_in, self.all_pieces("trajectories"))

    def features(self) -> list[Features]:
        return list(map(features_in, *map(self.all_pieces, FEATURE_ASSETS)))

    def rule(self) -> LabelRule:
        return rule_in(self.piece("labels"))

    def table(self, table: str) -> pl.DataFrame:
        return pl.concat(self.table_parts(table), how="diagonal_relaxed")

    def table_parts(self, table: str) -> Iterator[pl.DataFrame]:
        """A public table, in parts where it is too large to hold at once."""
        parts = (read() for read in self.readers(table))
        if table in ("trajectories", "sub_window_features"):
            return parts
        # Recordings may differ in their attributes. Left as one chunk each, thousands would slow every later filter.
        return iter([pl.concat(parts, how="diagonal_relaxed", rechunk=True)])

    def readers(self, table: str) -> list[Callable[[], pl.DataFrame]]:
        """For each of the table's parts, what reads it."""
        view, *others = VIEWS.get(table, [lambda _, piece: piece.read(table)])
        parts = zip(*map(self.all_pieces, (table, *others)), strict=True)
        return [partial(view, self.plan.settings, *pieces) for pieces in parts]


def _trajectories(settings: Settings, piece: Piece) -> pl.DataFrame:
    from fingerprint_dag.drivers.surroundings import trajectory_table

    return trajectory_table(recording_in(piece), settings)


def _sub_windows(settings: Settings, sub_window_features: Piece, trajectories: Piece, segments: Piece) -> pl.DataFrame:
    return sub_window_table(features_in(trajectories, segments, sub_window_features), settings.windows_per_segment)


# The tables that are not stored as users get them: how each is made from its own part, and those of other assets.
VIEWS: dict[str, list[Any]] = {
    "trajectories": [_trajectories],
    "segments": [lambda _, piece: piece.read("segments", [*SEGMENT_KEY, "partition"])],
    "segment_features": [lambda _, piece: segment_table(piece.read("segment_features"))],
    "sub_window_features": [_sub_windows, "trajectories", "segments"],
}
