"""A Dagster run's hold on the home: its settings, its tags, the lock, and tidying up at its end."""

import json
import os
import signal
import types
import typing
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from threading import Event, Thread
from typing import Any

import dagster as dg
from sqlalchemy.exc import OperationalError

from fingerprint_dag.atomic import replace_text
from fingerprint_dag.engine.run import Run
from fingerprint_dag.errors import FingerprintError, InputError, UsageError, describe
from fingerprint_dag.pipeline.instance import (
    ALL_PARTITIONS,
    COMMAND_LINE_TAG,
    FINAL_TAG,
    OURS_TAG,
    STATE_TAG,
    UNATTENDED_TAG,
    drop_old_runs,
)
from fingerprint_dag.pipeline.metadata import names_people
from fingerprint_dag.settings import Settings
from fingerprint_dag.settings.loading import build_settings
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.inputs import Stamp, stamp_of
from fingerprint_dag.store.manifest import changing_manifest, clean_up, read_manifest
from fingerprint_dag.store.pieces import digest
from fingerprint_dag.store.plan import Plan
from fingerprint_dag.tracking.location import database_digest

RESOURCE = "settings"
OVERRIDES_VARIABLE = "FINGERPRINT_OVERRIDES"  # how `--set` reaches the processes that `ui` starts
ERROR_KIND = "kind"
KEPT_OUT = "The reason may name people, so it is in the home, in "
LOOK_EVERY_S = 1  # for a Terminate
NO_PLAN = Plan(version="", settings=Settings(), home_settings="", one_off=False, sources=[], recordings=[])


def other_stamps(run: Run) -> list[Stamp]:
    """Of the files that assets read beside the inputs, such as the ratings. A run's own settings do not count."""
    home, settings = run.home, build_settings(run.own_settings.model_dump(), standing_overrides())
    plan = (read_manifest(home).plan_of(home) or NO_PLAN).model_copy(update={"settings": settings})
    files = {file for asset in run.graph.values() if asset.reads for file in asset.reads(home, plan)}
    return list(map(stamp_of, sorted(files)))


def state_of(run: Run, stamps: Mapping[str, Stamp]) -> str:
    """Changes with any file that is read, settings.toml and the code, and not with a run's own settings."""
    files = [[each.sizes, each.changed_ns] for each in (*stamps.values(), *other_stamps(run))]
    code = [asset.code_version for asset in run.graph.values()]
    return digest(list(stamps), files, run.own_settings.model_dump(), standing_overrides(), code)


@contextmanager
def holding_home(run: Run, instance: dg.DagsterInstance, dagster_run: dg.DagsterRun) -> Iterator[None]:
    """Take the home for a run, and tidy up after it."""
    home, run_id = run.home, dagster_run.run_id
    with _heeding_terminate(instance, dagster_run), home.exclusively():
        with as_failure():
            tags = {OURS_TAG: "true", STATE_TAG: state_of(run, run.stamps)}
            if not any(tag in dagster_run.tags for tag in ("dagster/partition", *ALL_PARTITIONS)):
                tags |= ALL_PARTITIONS
            instance.add_run_tags(run_id, tags)
            typing.cast(dict[str, str], dagster_run.tags).update(tags)  # steps in this process do not load it again
            home.pieces.remove_attempts()
        yield
        if instance.get_run_stats(run_id).steps_failed == 0:
            records = instance.get_records_for_run(run_id, of_type=dg.DagsterEventType.ASSET_MATERIALIZATION).records
            made = {each.asset_key.path[-1] for each in records if each.asset_key}
            in_mlflow = {name for name, asset in run.graph.items() if asset.log or not asset.cached}
            with changing_manifest(home) as manifest:
                manifest.ended_well = True
                manifest.mlflow_digest = database_digest(home) if in_mlflow <= made else None
                if made >= set(run.graph):  # the others were an extension's, which has gone
                    manifest.assets = {name: each for name, each in manifest.assets.items() if name in run.graph}
        clean_up(home)
        drop_old_runs(instance, run.settings.kept_history)


@contextmanager
def _heeding_terminate(instance: dg.DagsterInstance, dagster_run: dg.DagsterRun) -> Iterator[None]:
    """The UI interrupts only the processes that it started. That of the command line looks whether it is to stop."""
    over = Event()

    def watch() -> None:
        while COMMAND_LINE_TAG in dagster_run.tags and not over.wait(LOOK_EVERY_S):
            with suppress(OperationalError):  # as on a full disk, which the run itself reports
                if (now := instance.get_run_by_id(dagster_run.run_id)) and now.status.name in ("CANCELING", "CANCELED"):
                    os.kill(os.getpid(), signal.SIGINT)
                    return

    (watcher := Thread(target=watch, daemon=True)).start()
    try:
        yield
    finally:
        over.set()
        watcher.join()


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
def as_failure(context: dg.OpExecutionContext | None = None) -> Iterator[None]:
    """Show an error that is meant for users as its message alone."""
    try:
        yield
    except (FingerprintError, OSError) as error:
        if context and isinstance(error, InputError | UsageError):
            context.instance.add_run_tags(context.run.run_id, {FINAL_TAG: "true"})
        message = describe(error)
        if context and isinstance(error, InputError):
            message = loggable(message, context.resources.settings, "refusal")
        raise dg.Failure(message, metadata={ERROR_KIND: type(error).__name__}, allow_retries=False) from None


def loggable(text: str, run: Run, topic: str) -> str:
    """A message about the inputs, for Dagster's log. Where it may name people, it goes into a file of the home's."""
    plan = run.plan if run.is_prepared else read_manifest(run.home).plan_of(run.home)
    if not names_people(run.settings, plan):
        return text
    replace_text(run.home.root / (file := f"logs/{topic}.txt"), run.home.erased().redact(text))
    return f"{KEPT_OUT}{file}"


def settings_resource(provide: Callable[[dg.InitResourceContext], Any]) -> dg.ResourceDefinition:
    """`provide` gives the `Run`. The fields have no defaults, so that what is left out follows settings.toml."""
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
