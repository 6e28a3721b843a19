"""One run's settings and plan, and the making and publishing of its assets. Its caller says which, and when."""

import json
import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import polars as pl

from fingerprint_dag.engine.arguments import Call, KeyedSettings, calls_of, loader
from fingerprint_dag.engine.declaration import UNIQUE_KEYS, WAS_MADE, Contents, Made, StoredAsset
from fingerprint_dag.engine.graph import Graph
from fingerprint_dag.engine.planning import make_plan, read_sources, settled_stamps
from fingerprint_dag.engine.processes import MANY, map_in_processes
from fingerprint_dag.errors import FingerprintError, InputError, NoInputsError, NotMadeError, TrackingError, UsageError
from fingerprint_dag.settings import Settings
from fingerprint_dag.settings.loading import build_settings
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.inputs import Stamp
from fingerprint_dag.store.manifest import Manifest, Publication, publish
from fingerprint_dag.store.pieces import FACTS_FILE, Facts, digest
from fingerprint_dag.store.plan import ParsedInput, Plan, read_plan, store_plan
from fingerprint_dag.store.results import Results
from fingerprint_dag.store.status import SOURCE_FILES
from fingerprint_dag.threads import RECORDINGS_AT_ONCE, map_ahead
from fingerprint_dag.tracking.location import server_for

if TYPE_CHECKING:
    from fingerprint_dag.tracking.tracker import TrackedRun

log = logging.getLogger(__name__)


class CheckFailedError(FingerprintError):
    """An asset was made, and failed one of its blocking checks."""


@dataclass
class Run:
    home: Home
    own_settings: Settings  # settings.toml, as it was when the run began
    overrides: Sequence[Mapping[str, Any]] = ()
    unattended: bool = False
    mlflow_parent: str | None = None  # the MLflow run that this one's go under. They are kept or dropped together.
    variant: str | None = None  # its name among those
    results: Results = field(init=False)  # as they will be, once `prepare` has been called and they are made
    published: set[str] = field(init=False, default_factory=set)  # by this process
    _publications: dict[str, Publication] = field(init=False, default_factory=dict)
    _tracking_error: TrackingError | None = None
    spawns: ClassVar[bool] = True  # it may start processes of its own

    def __post_init__(self) -> None:
        """Whatever is wrong with the settings or the extensions is refused here, before anything is made."""
        self.settings = build_settings(self.own_settings.model_dump(), *self.overrides)
        self.graph = Graph.load(self.home, self.settings)

    @cached_property
    def stamps(self) -> dict[str, Stamp]:
        return settled_stamps(self.home, self.settings, self.settings.settle_s if self.unattended else 0)

    @property
    def is_prepared(self) -> bool:
        return bool(self._publications)

    def prepare(self) -> Results:
        """Parse the new inputs and name every piece, unless that is done."""
        if not self.is_prepared:
            self._publications = {name: Publication(**each) for name, each in self._planned().items()}
            plan = read_plan(self.home.pieces[self._publications[SOURCE_FILES].plan])
            self.results = Results(
                self.home, plan, {name: each.pieces[name] for name, each in self._publications.items()}
            )
        return self.results

    def _planned(self) -> dict[str, Facts]:
        """What the manifest is to say of each asset."""
        home, graph = self.home, self.graph
        plan = make_plan(home, self.settings, self.own_settings, self._sources(), graph.may_join)
        keys = {name: asset.key_in(home, plan) for name, asset in graph.items()}
        stored, pieces = store_plan(plan, home.pieces), graph.piece_names(plan, keys)
        names = {name for each in pieces.values() for name in each}
        # Kept for a while, published or not, so that going back to these settings redoes nothing.
        label = self.mlflow_parent or digest(sorted(names))
        home.pieces.retain(label, {*names, *plan.source_pieces.values()}, self.settings.kept_runs)
        used = {name: {each: pieces[each] for each in graph.with_upstream([name])} for name in graph}
        return {name: {"plan": stored, "key": keys[name].model_dump(), "pieces": used[name]} for name in graph}

    def _sources(self) -> list[ParsedInput]:
        return read_sources(self.home, self.settings, self.stamps, self.spawns)

    @property
    def plan(self) -> Plan:
        return self.results.plan

    @property
    def server(self) -> str | None:
        return server_for(self.settings, self.plan.uses_sample)

    def missing(self, name: str) -> list[int]:
        """Which of the asset's pieces are still to make."""
        return [index for index, piece in enumerate(self.results.pieces[name]) if not self.home.pieces.has(piece)]

    def make(self, name: str) -> str | None:
        """Make what is missing of the asset. Returns the address of its MLflow run, if it has one."""
        asset, names, address = self.graph[name], self.results.pieces[name], None
        missing = self.missing(name) if asset.cached else list(range(len(names)))
        if names and (asset.log or "mlflow_run" in asset.arguments):
            with self.tracked(name, names[0]) as mlflow_run:
                self.make_piece(asset, 0, mlflow_run)
                if (piece := self.results.piece(name)).holds_anything:
                    if asset.log and not mlflow_run.is_logged():
                        asset.log(piece, mlflow_run)
                    address = mlflow_run.address(self.settings)
        elif self.spawns and asset.in_processes and sum(len(self.plan.shards[index]) for index in missing) >= MANY:
            made = self._publications[name]
            map_in_processes(partial(_make_shard, self.home, name, made.plan, made.pieces), missing)
        else:
            list(map_ahead(lambda index: self.make_piece(asset, index), missing, RECORDINGS_AT_ONCE))
        pieces = [self.home.pieces[each] for each in names]
        if failed := [check for piece in pieces for check, passed in piece.facts["checks"].items() if not passed]:
            raise CheckFailedError(f"{name} failed its check {failed[0]}, so it is not published.")
        if asset.verify and pieces:
            asset.verify(pieces)
        if missing and any(piece.holds_anything for piece in pieces):
            log.info("Made %s", name)
        return address

    def make_unpublished(self, names: Sequence[str]) -> Results:
        """Make these assets and all that they need. The home's tables stay as they are. Needs the home's lock."""
        require_recordings(self.prepare())
        for name in self.graph.with_upstream(names):
            self.make(name)
        return self.results

    def publish(self, name: str) -> None:
        publication = self._publications[name].model_copy(update={"time": datetime.now(UTC)})
        publish(self.home, name, publication, self.graph.tables)
        self.published.add(name)

    def is_published(self, name: str, manifest: Manifest) -> bool:
        """Whether the home holds the asset as this run would make it."""
        return name in manifest.assets and manifest.assets[name].pieces == self._publications[name].pieces

    @contextmanager
    def tracked(self, name: str, identity: str) -> Iterator["TrackedRun"]:
        """An MLflow run with this run's settings. It starts when it is first used."""
        from fingerprint_dag.tracking.history import drop_old_runs
        from fingerprint_dag.tracking.tracker import open_tracker

        if self._tracking_error:
            raise self._tracking_error  # or each later step would wait for the same server
        try:
            with (
                open_tracker(self.home, self.server) as tracker,
                tracker.run(name, identity, self.plan, self.mlflow_parent, self.variant) as mlflow_run,
            ):
                yield mlflow_run
                if not self.server and name in self.graph:
                    drop_old_runs(tracker, name, self.settings.kept_history)
        except TrackingError as error:
            self._tracking_error = error
            raise

    def make_piece(self, asset: StoredAsset, index: int, mlflow_run: "TrackedRun | None" = None) -> None:
        def fill(folder: Path) -> Facts:
            shard, graph = self._shard(index) if asset.is_sharded else None, self.graph
            keyed = {name for each in graph.with_upstream([asset.name]) for name in graph[each].setting_names}
            settings = KeyedSettings.of(self.settings, keyed)
            context: dict[str, Any] = {
                "settings": settings,
                "plan": self.plan.model_copy(update={"settings": settings}),
            }
            context |= {"home": self.home, "mlflow_run": mlflow_run, "also": asset.also and asset.also(self.plan)}
            loaders = {
                name: loader(self.results, graph[name], annotation, shard)
                for name, annotation in asset.arguments.items()
                if name in graph.needs[asset.name]
            }
            for group in set(asset.arguments).difference(loaders, context, ["folder"]):
                context[group] = {each: self.results.piece(each) for each in graph.in_group(group)}

            def made(call: Call, folder: Path) -> Any:
                given = context | {"folder": folder} | {name: load(call) for name, load in loaders.items()}
                try:
                    return asset.function(**{name: given[name] for name in asset.arguments})
                except NotMadeError as error:
                    if not asset.optional:
                        raise
                    return Contents(facts={"absence": str(error)}, warnings={WAS_MADE: str(error)})

            if shard is None:
                return _store(asset, made(Call(), folder), folder)
            if SOURCE_FILES in loaders:  # it finds out what the shard's parts are
                parts = [_store(asset, each, _part(folder, number)) for number, each in enumerate(made(Call(), folder))]
            else:
                places = ((call, _part(folder, number)) for number, call in enumerate(calls_of(asset, shard)))
                parts = [_store(asset, made(call, place), place) for call, place in places]
            return _store_parts(parts, folder)

        store = self.home.pieces.make if asset.cached else self.home.pieces.write
        store(self.results.pieces[asset.name][index], fill)

    def _shard(self, index: int) -> Results:
        pieces = {name: each[index : index + 1] for name, each in self.results.pieces.items()}
        return replace(
            self.results, plan=self.plan.model_copy(update={"recordings": self.plan.shards[index]}), pieces=pieces
        )


def _make_shard(home: Home, name: str, plan_piece: str, pieces: dict[str, list[str]], index: int) -> None:
    """In a process of its own, which needs no extension for that."""
    plan = read_plan(home.pieces[plan_piece])
    run = Run(home, plan.settings, [{"extensions": [], "models": [], "exclude_features": []}])
    run.results = Results(home, plan, pieces)
    run.make_piece(run.graph[name], index)


def require_recordings(results: Results) -> None:
    if not results.plan.recordings:
        if problems := [source.problem for source in results.plan.sources if source.problem]:
            raise InputError("\n".join(problems))
        raise NoInputsError(f"There are no inputs. Put files in {results.home.landing}, or give their paths to `run`.")


def _part(shard: Path, number: int) -> Path:
    (folder := shard / str(number)).mkdir()
    return folder


def _store(asset: StoredAsset, made: Made, folder: Path) -> Facts:
    contents = Contents({asset.name: made}) if isinstance(made, pl.DataFrame) else made
    if not isinstance(contents, Contents):
        raise UsageError(f"The asset {asset.name} returned a {type(made).__name__}, and must return a Polars table.")
    tables, counts, outcomes = dict(contents.tables), dict(contents.counts), dict(contents.checks)
    if (table := tables.get(asset.name)) is not None:
        counts = {"rows": table.height} | counts
        if asset.key:
            outcomes[UNIQUE_KEYS] = table.n_unique(list(asset.key)) == table.height
    if contents.preview is not None:
        tables["preview"] = contents.preview
    for name, table in tables.items():
        # Most of the bytes are noisy floats: lz4 would double the time to save a third of the space.
        table.write_parquet(folder / f"{name}.parquet", compression="uncompressed", statistics=False)
    return {**contents.facts, "counts": counts, "checks": outcomes, "warnings": dict(contents.warnings)}


def _store_parts(parts: list[Facts], folder: Path) -> Facts:
    """Write each part's facts, and return the shard's: their counts, failed checks and warnings together."""
    counts, failed, warnings = Counter[str](), dict[str, bool](), dict[str, str]()
    for number, facts in enumerate(parts):
        (folder / str(number) / FACTS_FILE).write_text(json.dumps(facts))
        counts.update(facts["counts"])
        failed |= {name: passed for name, passed in facts["checks"].items() if not passed}
        warnings = {name: text for name, text in facts["warnings"].items() if text} | warnings
    return {"parts": len(parts), "counts": counts, "checks": failed, "warnings": warnings}
