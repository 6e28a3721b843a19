"""One run's work: make the pieces that its plan calls for, then publish them together."""

import logging
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from fingerprint_dag.errors import FingerprintError, InputError, NoInputsError, TooLittleDataError
from fingerprint_dag.pipeline.planning import known_inputs, make_plan, settled_stamps
from fingerprint_dag.settings import Settings
from fingerprint_dag.store.configuration import build_settings
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.inputs import Input, Stamp, identify
from fingerprint_dag.store.manifest import Manifest, clean_up, finished_stages, publish, read_manifest
from fingerprint_dag.store.pieces import Facts
from fingerprint_dag.store.plan import STAGES, Plan, with_upstream
from fingerprint_dag.store.results import Results
from fingerprint_dag.threads import RECORDINGS_AT_ONCE, map_ahead
from fingerprint_dag.tracking.location import server_for

if TYPE_CHECKING:
    from fingerprint_dag.models.dataset import Dataset

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Task:
    """One piece to make: what its stage's function is given."""

    run: "Run"
    stage: str
    index: int  # of the recording, in stages that have a piece for each
    folder: Path

    @property
    def settings(self) -> Settings:
        return self.run.settings

    @property
    def results(self) -> Results:
        return self.run.results

    def store(self, **tables: pl.DataFrame) -> None:
        for name, table in tables.items():
            # Most of the bytes are noisy floats: lz4 would double the time to save a third of the space.
            table.write_parquet(self.folder / f"{name}.parquet", compression="uncompressed", statistics=False)


@dataclass
class Run:
    home: Home
    own_settings: Settings  # settings.toml, as it was when the run began
    overrides: Sequence[Mapping[str, Any]] = ()
    unattended: bool = False
    too_little_data: bool = False
    _ready: set[str] = field(default_factory=set)

    @cached_property
    def settings(self) -> Settings:
        return build_settings(self.own_settings.model_dump(), *self.overrides)

    @cached_property
    def stamps(self) -> dict[str, Stamp]:
        return settled_stamps(self.home, self.settings.settle_s if self.unattended else 0)

    @cached_property
    def inputs(self) -> list[Input]:
        return identify(self.home, self.stamps, known_inputs(self.home))

    @cached_property
    def plan(self) -> Plan:
        return make_plan(self.home, self.settings, self.own_settings, self.inputs)

    @cached_property
    def results(self) -> Results:
        return Results(self.home, self.plan, self.plan.pieces)

    @property
    def server(self) -> str | None:
        return server_for(self.settings, self.plan.uses_sample)

    @cached_property
    def dataset(self) -> "Dataset":
        from fingerprint_dag.models.dataset import build_dataset

        results = self.results
        return build_dataset([results.features(index) for index in results.indices], self.settings, results.recordings)

    def missing(self, stage: str) -> list[int]:
        """Which of the stage's pieces are still to make, once all that they need is made and sound.

        A run may select any assets, so what is upstream is brought up to date here: nothing is made from stale pieces.
        """
        self._need_recordings()
        for need in with_upstream(STAGES[stage].needs):
            self.make_stage(need)
            if failed := [name for name, passed in self.checks(need).items() if not passed]:
                raise FingerprintError(f"{stage} cannot be made: {need} failed its check {failed[0]}.")
        return [index for index, name in enumerate(self.plan.pieces[stage]) if not self.home.pieces.has(name)]

    def make_stage(self, stage: str) -> None:
        if stage in self._ready:
            return
        indices = self.missing(stage)
        if indices and not stage.startswith("logged_"):
            log.info("Making %s", stage)
        for_each_recording(lambda index: self.make_piece(stage, index), indices)
        self._ready.add(stage)

    def make_recording(self, stages: Iterable[str], index: int) -> None:
        """Make one recording's pieces in turn, as far as they are sound. Each stage's own asset reports on it."""
        if index not in self.results.indices:  # a re-execution has found fewer recordings
            return
        for position, stage in enumerate(stages):
            try:
                self.make_piece(stage, index)
            except Exception as error:
                if position == 0:
                    raise
                log.debug("Leaving %s to its own step, after this error: %s", stage, error)
                return
            if not all(self.results.facts(stage, index).get("checks", {}).values()):
                return

    def make_piece(self, stage: str, index: int) -> None:
        name = self.plan.pieces[stage][index]
        try:
            self.home.pieces.make(name, lambda folder: _maker(stage)(Task(self, stage, index, folder)))
        except TooLittleDataError:
            self.too_little_data = True
            self._publish()
            raise

    def checks(self, stage: str) -> dict[str, bool]:
        outcomes = [facts.get("checks", {}) for facts in self.results.all_facts(stage)]
        return {name: all(outcome[name] for outcome in outcomes) for name in outcomes[0]}

    def publish_when_done(self, selected: Collection[str]) -> None:
        """Publish once every selected stage is finished. Until then, readers see the last run's tables whole."""
        if self.too_little_data or set(selected) <= set(finished_stages(self.home, self.plan)):
            self._publish()

    def tidy(self) -> None:
        """Delete old pieces, if this run has replaced them. Needs the home's lock."""
        manifest = read_manifest(self.home)
        if manifest and manifest.plan == vars(self).get("plan"):
            clean_up(self.home, self.plan)

    def _publish(self) -> None:
        publish(self.home, Manifest(plan=self.plan, pieces=finished_stages(self.home, self.plan)))

    def _need_recordings(self) -> None:
        if self.plan.recordings:
            return
        manifest = read_manifest(self.home)
        if manifest and not manifest.plan.uses_sample:
            publish(self.home, Manifest(plan=self.plan, pieces={}))  # the files that were removed leave the tables
        if problems := [source.problem for source in self.plan.sources if source.problem]:
            raise InputError("\n".join(problems))
        raise NoInputsError(f"There are no inputs. Put files in {self.home.landing}, or give their paths to `run`.")


def for_each_recording(make: Callable[[int], None], indices: Sequence[int]) -> None:
    list(map_ahead(make, indices, RECORDINGS_AT_ONCE))


def _maker(stage: str) -> Callable[[Task], Facts]:
    from fingerprint_dag.pipeline.stages.makers import MAKERS

    return MAKERS[stage]
