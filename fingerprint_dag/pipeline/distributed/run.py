"""A run as each of its steps sees it: the same settings, inputs and plan on every worker."""

from collections.abc import Collection
from functools import cached_property

import dagster as dg

from fingerprint_dag.pipeline.distributed.folder import RunFolder
from fingerprint_dag.pipeline.resource import UNATTENDED_TAG, config_schema, standing_settings
from fingerprint_dag.pipeline.run import Run
from fingerprint_dag.settings import Settings
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.inputs import Input
from fingerprint_dag.store.plan import Plan


class SharedRun(Run):
    def __init__(self, home: Home, dagster_run: dg.DagsterRun, overrides: dict[str, object]) -> None:
        self.folder = RunFolder(home, dagster_run.run_id)
        values = self.folder.once("settings", lambda: standing_settings(home, overrides).model_dump())
        super().__init__(home, Settings(**values), unattended=UNATTENDED_TAG in dagster_run.tags)

    @cached_property
    def inputs(self) -> list[Input]:
        found = self.folder.once("inputs", lambda: [file.model_dump() for file in super(SharedRun, self).inputs])
        return [Input(**file) for file in found]

    @cached_property
    def plan(self) -> Plan:
        return Plan.model_validate_json(self.folder.once("plan", lambda: super(SharedRun, self).plan.model_dump_json()))

    def publish_when_done(self, selected: Collection[str]) -> None:
        self.too_little_data |= self.folder.marked("too_little_data")
        super().publish_when_done(selected)

    def _publish(self) -> None:
        if self.too_little_data:
            self.folder.mark("too_little_data")
        # Locked while the finished stages are listed too, or a shorter, older list could be written last.
        with self.home.lock("publish"):
            if self.folder.is_open():
                super()._publish()
                self.folder.mark("published")


@dg.resource(config_schema=config_schema(), description="Settings for this run alone, over the home's settings.toml.")
def shared_run_resource(context: dg.InitResourceContext) -> SharedRun:
    assert context.run is not None
    return SharedRun(Home.find(), context.run, context.resource_config)
