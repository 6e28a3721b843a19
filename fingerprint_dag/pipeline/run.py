"""One run's inputs and settings, and the making of its pieces. Dagster says which, and when."""

import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from fingerprint_dag.errors import InputError, NoInputsError, NotMadeError, TrackingError, UsageError
from fingerprint_dag.pipeline import checks
from fingerprint_dag.pipeline.declaration import SOURCE_FILES, UNIQUE_KEYS, WAS_MADE, Contents, StoredAsset
from fingerprint_dag.pipeline.graph import Graph
from fingerprint_dag.pipeline.inputs import Stored
from fingerprint_dag.pipeline.planning import known_inputs, make_plan, settled_stamps
from fingerprint_dag.settings import Settings
from fingerprint_dag.settings.loading import build_settings
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.inputs import Input, Stamp, identify
from fingerprint_dag.store.manifest import Publication, latest_publication, publish, read_manifest
from fingerprint_dag.store.pieces import Facts, Piece, digest
from fingerprint_dag.store.plan import Plan
from fingerprint_dag.store.results import Results
from fingerprint_dag.threads import RECORDINGS_AT_ONCE, map_ahead
from fingerprint_dag.tracking.location import database_digest, server_for

if TYPE_CHECKING:
    from fingerprint_dag.tracking.tracker import TrackedRun

log = logging.getLogger(__name__)


@dataclass
class Run:
    home: Home
    own_settings: Settings  # settings.toml, as it was when the run began
    overrides: Sequence[Mapping[str, Any]] = ()
    unattended: bool = False
    mlflow_parent: str | None = None  # the MLflow run that this one's go under. They are kept or dropped together.
    _tracking_error: TrackingError | None = None

    @cached_property
    def settings(self) -> Settings:
        return build_settings(self.own_settings.model_dump(), *self.overrides)

    @cached_property
    def graph(self) -> Graph:
        return Graph.load(self.home, self.settings)

    @cached_property
    def stamps(self) -> dict[str, Stamp]:
        stamps = settled_stamps(self.home, self.settings.settle_s if self.unattended else 0)
        ratings = self.home.ratings_files(self.settings)  # this run's may not be those of settings.toml
        return {name: stamp for name, stamp in stamps.items() if self.home.root / name not in ratings}

    @cached_property
    def inputs(self) -> list[Input]:
        return identify(self.home, self.stamps, known_inputs(self.home))

    @cached_property
    def plan(self) -> Plan:
        plan = make_plan(self.home, self.settings, self.own_settings, self.inputs)
        return plan.model_copy(update={"code": self.graph.version(self.home, plan)})

    @cached_property
    def results(self) -> Results:
        """As they will be, once they are made."""
        return Results(self.home, self.plan, self.graph.piece_names(self.home, self.plan))

    @property
    def server(self) -> str | None:
        return server_for(self.settings, self.plan.uses_sample)

    def stored(self, name: str) -> Stored:
        return Stored(self.results, name, self.graph[name].per_recording)

    def missing(self, name: str) -> list[int]:
        """Which of the asset's pieces are still to make."""
        return [index for index, piece in enumerate(self.results.pieces[name]) if not self.home.pieces.has(piece)]

    def make(self, asset: StoredAsset) -> str | None:
        """Make what is missing of the asset. Returns the address of its MLflow run, if it has one."""
        if asset.name != SOURCE_FILES:
            self.require_recordings()
        missing = self.missing(asset.name) if asset.cached else [0]
        if missing:
            log.info("Making %s", asset.name)
        if not (asset.log or "mlflow_run" in asset.arguments):
            list(map_ahead(lambda index: self.make_piece(asset, index), missing, RECORDINGS_AT_ONCE))
            return None
        with self.tracked(asset.name, self.results.pieces[asset.name][0]) as mlflow_run:
            self.make_piece(asset, 0, mlflow_run)
            if not (piece := self.results.piece(asset.name)).holds_anything:
                return None
            if asset.log and not mlflow_run.is_logged():
                asset.log(piece, mlflow_run)
            return mlflow_run.address(self.settings)

    @contextmanager
    def tracked(self, name: str, identity: str) -> Iterator["TrackedRun"]:
        """An MLflow run with this run's settings. It starts when it is first used."""
        from fingerprint_dag.tracking.tracker import open_tracker

        if self._tracking_error:
            raise self._tracking_error  # or each later step would wait for the same server
        try:
            with (
                open_tracker(self.home, self.server) as tracker,
                tracker.run(name, identity, self.plan, self.mlflow_parent) as mlflow_run,
            ):
                yield mlflow_run
        except TrackingError as error:
            self._tracking_error = error
            raise

    def make_piece(self, asset: StoredAsset, index: int, mlflow_run: "TrackedRun | None" = None) -> None:
        def argument(name: str, annotation: Any, folder: Path) -> Any:
            if name in self.graph.needs[asset.name]:
                return self.stored(name).load(annotation, index if asset.per_recording else None)
            if group := self.graph.in_group(name):
                return {each: self.stored(each).load(Piece, None) for each in group}
            context = {"settings": self.settings, "home": self.home, "plan": self.plan}
            return (context | {"folder": folder, "mlflow_run": mlflow_run})[name]

        def fill(folder: Path) -> Facts:
            try:
                made = asset.function(**{name: argument(name, kind, folder) for name, kind in asset.arguments.items()})
            except NotMadeError as error:
                if not asset.optional:
                    raise
                made = Contents(facts={"absence": str(error)}, warnings={WAS_MADE: str(error)})
            return _store(asset, made, folder)

        self.home.pieces.make(self.results.pieces[asset.name][index], fill, again=not asset.cached)

    def failed_checks(self, name: str) -> set[str]:
        outcomes = [piece.facts["checks"] for piece in self.results.all_pieces(name)]
        return {check for each in outcomes for check, passed in each.items() if not passed}

    def retain_pieces(self) -> None:
        """Keep this run's work for a while, published or not, so that going back to its settings redoes nothing."""
        names = {*self.plan.source_pieces.values(), *(name for each in self.results.pieces.values() for name in each)}
        self.home.pieces.retain(self.mlflow_parent or digest(sorted(names)), names, self.settings.kept_runs)

    def current(self, made: Collection[str] = ()) -> list[str]:
        """The assets that follow this run's plan: those just made, and the published ones that it would not change."""
        manifest, found = read_manifest(self.home), list[str]()
        for name, pieces in self.results.pieces.items():
            holder = manifest.holder(name) if manifest else None
            unchanged = name in made or (holder and holder.pieces[name] == pieces and not self.missing(name))
            if unchanged and set(self.graph.needs[name]) <= set(found):
                found.append(name)
        return found

    def publish(self, made: Collection[str]) -> None:
        pieces = {name: self.results.pieces[name] for name in self.current(made)}
        complete = len(pieces) == len(self.graph) or not self.plan.recordings
        checked = [name for name, asset in self.graph.items() if asset.log or not asset.cached]
        publication = Publication(
            plan=self.plan,
            pieces=pieces,
            tables=self.graph.tables,
            complete=complete,
            mlflow_digest=database_digest(self.home) if set(checked) <= set(made) else None,
        )
        publish(self.home, publication)

    def require_recordings(self) -> None:
        if self.plan.recordings:
            return
        if (latest := latest_publication(self.home)) and not latest.plan.uses_sample:
            # The files that were removed leave the tables.
            publish(self.home, Publication(plan=self.plan, pieces={}, tables=self.graph.tables, complete=True))
        if problems := [source.problem for source in self.plan.sources if source.problem]:
            raise InputError("\n".join(problems))
        raise NoInputsError(f"There are no inputs. Put files in {self.home.landing}, or give their paths to `run`.")


def _store(asset: StoredAsset, made: pl.DataFrame | Contents, folder: Path) -> Facts:
    contents = Contents({asset.name: made}) if isinstance(made, pl.DataFrame) else made
    if not isinstance(contents, Contents):
        raise UsageError(f"The asset {asset.name} returned a {type(made).__name__}, and must return a Polars table.")
    tables, counts, outcomes = dict(contents.tables), dict(contents.counts), dict(contents.checks)
    if (table := tables.get(asset.name)) is not None:
        counts = {"rows": table.height} | counts
        if asset.key:
            outcomes[UNIQUE_KEYS] = checks.unique(table, list(asset.key))
    if contents.preview is not None:
        tables["preview"] = contents.preview
    for name, table in tables.items():
        # Most of the bytes are noisy floats: lz4 would double the time to save a third of the space.
        table.write_parquet(folder / f"{name}.parquet", compression="uncompressed", statistics=False)
    return {**contents.facts, "counts": counts, "checks": outcomes, "warnings": dict(contents.warnings)}
