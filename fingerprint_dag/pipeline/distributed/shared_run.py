"""A run as each of its steps sees it: the same settings, inputs and plan on every worker."""

from functools import cached_property
from itertools import accumulate, groupby

import dagster as dg
from pydantic import TypeAdapter

from fingerprint_dag.engine.planning import known_sources, read_sources
from fingerprint_dag.engine.run import Run
from fingerprint_dag.errors import FingerprintError
from fingerprint_dag.pipeline.distributed.folder import RunFolder
from fingerprint_dag.pipeline.instance import UNATTENDED_TAG
from fingerprint_dag.pipeline.session import settings_resource, standing_overrides
from fingerprint_dag.settings import Settings
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.inputs import Stamp
from fingerprint_dag.store.parsed import source_piece
from fingerprint_dag.store.pieces import Facts
from fingerprint_dag.store.plan import ParsedInput

BATCH_BYTES = 4_000_000  # of files that one step parses; it costs as much to start one as to parse that
_STAMPS, _SOURCES = TypeAdapter(dict[str, Stamp]), TypeAdapter(list[ParsedInput])


class SharedRun(Run):
    spawns = False  # the workers are its processes

    def __init__(self, home: Home, dagster_run: dg.DagsterRun, overrides: dict[str, object]) -> None:
        self.folder = RunFolder(home, dagster_run.run_id)
        own = Settings(**self.folder.once("settings", lambda: home.settings().model_dump()))
        layers = self.folder.once("overrides", lambda: [standing_overrides(), overrides])
        super().__init__(home, own, layers, unattended=UNATTENDED_TAG in dagster_run.tags)
        self.selected = [key.path[-1] for key in dagster_run.asset_selection or ()] or list(self.graph)

    @cached_property
    def stamps(self) -> dict[str, Stamp]:
        found = self.folder.once("stamps", lambda: _STAMPS.dump_python(super(SharedRun, self).stamps))
        return _STAMPS.validate_python(found)

    @cached_property
    def batches(self) -> list[list[str]]:
        """The names of the files that may need parsing, so many to a step. No file is read to find them."""

        def find() -> list[list[str]]:
            known = (each.input for each in known_sources(self.home).values())
            same = (file for file in known if file.stamp == self.stamps.get(file.name))
            erased = self.home.erased()
            names = sorted(
                set(self.stamps)
                - {file.name for file in same if self.home.pieces.has(source_piece(file, self.settings, erased))}
            )
            ends = zip(names, accumulate(sum(self.stamps[name].sizes) for name in names), strict=True)
            return [[name for name, _ in batch] for _, batch in groupby(ends, lambda end: end[1] // BATCH_BYTES)]

        return list(self.folder.once("batches", find))

    def batch(self, index: int) -> list[ParsedInput]:
        """Those files, parsed by the first step to ask. A re-execution may find fewer batches."""
        stamps = {name: self.stamps[name] for names in self.batches[index : index + 1] for name in names}
        found = self.folder.once(
            f"batch {index}", lambda: _SOURCES.dump_python(read_sources(self.home, self.settings, stamps))
        )
        return _SOURCES.validate_python(found)

    def _sources(self) -> list[ParsedInput]:
        new = [each for index in range(len(self.batches)) for each in self.batch(index)]
        rest = {name: self.stamps[name] for name in set(self.stamps).difference(*self.batches)}
        return sorted([*new, *read_sources(self.home, self.settings, rest)], key=lambda each: each.input.name)

    def _planned(self) -> dict[str, Facts]:
        return dict(self.folder.once("plan", super()._planned))

    def publish(self, name: str) -> None:
        with self.home.lock("publish"):
            if not self.folder.is_open():
                raise FingerprintError(f"The run ended before {name} was made, so it is not published.")
            super().publish(name)


@settings_resource
def shared_run(context: dg.InitResourceContext) -> SharedRun:
    assert context.run is not None
    return SharedRun(Home.find(), context.run, context.resource_config)
