"""A Dagster run's hold on the home: its settings, the lock, and publishing when its last asset is made."""

import json
import os
import types
import typing
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import dagster as dg

from fingerprint_dag.errors import FingerprintError, InputError, UsageError, describe
from fingerprint_dag.pipeline.job import ALL_PARTITIONS
from fingerprint_dag.pipeline.run import Run
from fingerprint_dag.pipeline.status import reconcile
from fingerprint_dag.settings import Settings
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.manifest import read_manifest
from fingerprint_dag.store.pieces import digest

RESOURCE = "settings"
OVERRIDES_VARIABLE = "FINGERPRINT_OVERRIDES"  # how `--set` reaches the processes that `ui` starts
OURS_TAG = "fingerprint/uses_home"
STATE_TAG = "fingerprint/state"
UNATTENDED_TAG = "fingerprint/unattended"
FINAL_TAG = "fingerprint/final"  # the data was at fault or a person stopped it, so the sensor does not try again
ERROR_KIND = "kind"


@dataclass
class Session:
    run: Run
    selected: Collection[str]  # publishing waits for these; with none, nothing is published
    finished: set[str] = field(default_factory=set)

    def finish(self, asset: str) -> None:
        self.finished.add(asset)
        if self.selected and self.finished >= set(self.selected):
            self.run.publish(self.finished)


def planned_assets(instance: dg.DagsterInstance, run_id: str) -> set[dg.AssetKey]:
    records = instance.get_records_for_run(run_id, of_type=dg.DagsterEventType.ASSET_MATERIALIZATION_PLANNED).records
    return {record.asset_key for record in records if record.asset_key}


def stored_among(keys: Collection[dg.AssetKey], run: Run) -> list[str]:
    return [name for name in run.graph if dg.AssetKey(name) in keys]


def state_of(run: Run) -> str:
    """Changes with anything that could make a failed run succeed."""
    stamps = {name: stamp.model_dump() for name, stamp in run.stamps.items()}
    latest = (manifest := read_manifest(run.home)) and manifest.latest.plan
    code = latest and run.graph.version(run.home, latest.model_copy(update={"settings": run.settings}))
    return digest(stamps, run.settings.model_dump(), code)


@contextmanager
def holding_home(
    run: Run,
    instance: dg.DagsterInstance,
    dagster_run: dg.DagsterRun,
    definitions: dg.Definitions,
    launch: Callable[[list[str]], None],
) -> Iterator[list[str]]:
    """Take the home for a run, and give the stored assets that it selected.

    A run may select any assets. Those that they need, and that are not current, are first made by a run of their own.
    """
    with run.home.exclusively():
        try:
            with as_failure():
                instance.add_run_tags(dagster_run.run_id, {OURS_TAG: "true", STATE_TAG: state_of(run)})
                run.home.pieces.remove_attempts()
                keys = planned_assets(instance, dagster_run.run_id)
                selected = stored_among(keys, run)
                upstream = dg.AssetSelection.assets(*keys).upstream().resolve(definitions.assets or [])  # type: ignore[arg-type]
                # Work is stored by recording, so one partition cannot change without the others.
                whole = ALL_PARTITIONS.items() <= dagster_run.tags.items()
                covered = [name for name in selected if whole or not run.graph[name].partitioned]
                if needed := set(stored_among(upstream, run)).difference(covered):
                    current = run.current()
                    if behind := [
                        name for name in run.graph.with_upstream(needed - set(current)) if name not in current
                    ]:
                        launch(behind)
            yield selected
        finally:
            reconcile(instance, read_manifest(run.home), run.graph)


def standing_overrides() -> dict[str, Any]:
    return dict(json.loads(os.environ.get(OVERRIDES_VARIABLE, "{}")))


def standing_settings(home: Home, *overrides: Mapping[str, Any]) -> Settings:
    settings = home.settings(standing_overrides(), *overrides)
    try:
        dg.ScheduleDefinition(job_name="any", cron_schedule=settings.schedule_cron)  # only Dagster can say
    except dg.DagsterInvalidDefinitionError:
        raise UsageError(
            f"Bad setting: schedule_cron={settings.schedule_cron!r}: write five fields, as in '0 2 * * *'."
        ) from None
    return settings


def launched_run(dagster_run: dg.DagsterRun, overrides: Mapping[str, Any]) -> Run:
    """The run that the UI, the sensor or the schedule asked for."""
    with as_failure():
        home = Home.find().create()
        if standing_settings(home, overrides).extensions != standing_settings(home).extensions:
            raise UsageError("Dagster loads extensions before a run starts, so name them in settings.toml.")
        return Run(home, home.settings(), [standing_overrides(), overrides], UNATTENDED_TAG in dagster_run.tags)


@contextmanager
def as_failure(context: dg.AssetExecutionContext | dg.OpExecutionContext | None = None) -> Iterator[None]:
    """Show an error that is meant for users as its message alone."""
    try:
        yield
    except (FingerprintError, OSError) as error:
        if context and isinstance(error, InputError | UsageError):
            context.instance.add_run_tags(context.run.run_id, {FINAL_TAG: "true"})
        raise dg.Failure(describe(error), metadata={ERROR_KIND: type(error).__name__}, allow_retries=False) from None


def settings_resource(provide: Callable[[dg.InitResourceContext], Any]) -> dg.ResourceDefinition:
    """`provide` gives the `Session`. The fields have no defaults, so that what is left out follows settings.toml."""
    fields = {
        name: dg.Field(
            _config_type(each.annotation),
            is_required=False,
            description=f"{each.description} Default: {json.dumps(each.get_default(call_default_factory=True))}.",
        )
        for name, each in Settings.model_fields.items()
    }
    return dg.ResourceDefinition(provide, fields, "Settings for this run alone, over the home's settings.toml.")


def _config_type(annotation: Any) -> Any:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        kinds = [kind for kind in arguments if kind is not type(None)]
        return dg.Noneable(_config_type(kinds[0])) if len(kinds) == 1 else dg.Any
    if origin is list:
        return dg.Array(_config_type(arguments[0]))
    if origin is dict:
        return dg.Map(str, _config_type(arguments[1]))
    if origin is typing.Annotated:
        return _config_type(arguments[0])
    return type(arguments[0]) if origin is typing.Literal else annotation
