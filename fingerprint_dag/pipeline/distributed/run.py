"""A run as each of its steps sees it: the same settings, inputs and plan on every worker."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import dagster as dg
from pydantic import TypeAdapter

from fingerprint_dag.pipeline.distributed.folder import RunFolder
from fingerprint_dag.pipeline.planning import known_inputs
from fingerprint_dag.pipeline.run import Run
from fingerprint_dag.pipeline.session import UNATTENDED_TAG, Session, settings_resource, standing_overrides
from fingerprint_dag.settings import Settings
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.inputs import Input, Stamp, identify, unchanged
from fingerprint_dag.store.parsed import source_piece
from fingerprint_dag.store.plan import Plan

_STAMPS = TypeAdapter(dict[str, Stamp])


class SharedRun(Run):
    def __init__(self, home: Home, dagster_run: dg.DagsterRun, overrides: dict[str, object]) -> None:
        self.folder = RunFolder(home, dagster_run.run_id)
        own = Settings(**self.folder.once("settings", lambda: home.settings().model_dump()))
        layers = self.folder.once("overrides", lambda: [standing_overrides(), overrides])
        super().__init__(home, own, layers, unattended=UNATTENDED_TAG in dagster_run.tags)

    @cached_property
    def stamps(self) -> dict[str, Stamp]:
        found = self.folder.once("stamps", lambda: _STAMPS.dump_python(super(SharedRun, self).stamps))
        return _STAMPS.validate_python(found)

    @cached_property
    def inputs(self) -> list[Input]:
        return [self.input(name) for name in sorted(self.stamps)]

    def input(self, name: str) -> Input:
        """One file with its digests, which only the first step to ask has to take."""

        def identified() -> dict[str, Any]:
            return identify(self.home, {name: self.stamps[name]}, [])[0].model_dump()

        return self._unchanged.get(name) or Input(**self.folder.once(f"input {name}", identified))

    def is_parsed(self, name: str) -> bool:
        """Whether that is known without reading the file."""
        return name in self._unchanged and self.home.pieces.has(source_piece(self._unchanged[name], self.settings))

    @cached_property
    def _unchanged(self) -> dict[str, Input]:
        return unchanged(self.stamps, known_inputs(self.home))

    @cached_property
    def plan(self) -> Plan:
        return Plan.model_validate_json(self.folder.once("plan", lambda: super(SharedRun, self).plan.model_dump_json()))


@dataclass
class SharedSession(Session):
    run: SharedRun

    def finish(self, asset: str) -> None:
        folder = self.run.folder
        folder.mark(f"finished {asset}")
        with self.run.home.lock("publish"):
            if folder.is_open() and all(folder.marked(f"finished {name}") for name in self.selected):
                self.run.publish(self.selected)


@settings_resource
def shared_session(context: dg.InitResourceContext) -> SharedSession:
    assert context.run is not None
    run = SharedRun(Home.find(), context.run, context.resource_config)
    return SharedSession(run, run.folder.once("selected", list))
