"""The one resource: the home and the settings of a run."""

import json
import os
import types
import typing
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import dagster as dg
from dagster._utils.schedules import is_valid_cron_schedule

from fingerprint_dag.errors import FingerprintError, InputError, TooLittleDataError, UsageError, describe
from fingerprint_dag.pipeline.run import Run
from fingerprint_dag.settings import Settings
from fingerprint_dag.store.home import Home

RESOURCE = "settings"
OVERRIDES_VARIABLE = "FINGERPRINT_OVERRIDES"  # how `--set` reaches the processes that `ui` starts
UNATTENDED_TAG = "fingerprint/unattended"
REFUSED_TAG = "fingerprint/refused"  # the data was at fault, so trying again would not help
ERROR_KIND = "kind"


def standing_overrides() -> dict[str, Any]:
    return dict(json.loads(os.environ.get(OVERRIDES_VARIABLE, "{}")))


def standing_settings(home: Home, *overrides: Mapping[str, Any]) -> Settings:
    settings = home.settings(standing_overrides(), *overrides)
    if not is_valid_cron_schedule(settings.schedule_cron):  # checked here, since only Dagster can say
        raise UsageError(
            f"Bad setting: schedule_cron={settings.schedule_cron!r}: write five fields, as in '0 2 * * *'."
        )
    return settings


def config_schema() -> dict[str, dg.Field]:
    """The settings as launchpad fields. They have no defaults there, so that what is left out follows settings.toml."""
    return {
        name: dg.Field(
            _config_type(field.annotation),
            is_required=False,
            description=f"{field.description} Default: {json.dumps(field.get_default(call_default_factory=True))}.",
        )
        for name, field in Settings.model_fields.items()
    }


def _config_type(annotation: Any) -> Any:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        return dg.Noneable(_config_type(arguments[0]))
    if origin is list:
        return dg.Array(_config_type(arguments[0]))
    if origin is dict:
        return dg.Map(str, _config_type(arguments[1]))
    if origin is typing.Annotated:
        return _config_type(arguments[0])
    return type(arguments[0]) if origin is typing.Literal else annotation


@contextmanager
def as_failure(context: dg.AssetExecutionContext | dg.OpExecutionContext | None = None) -> Iterator[None]:
    """Show an error that is meant for users as its message alone."""
    try:
        yield
    except (FingerprintError, OSError) as error:
        if context and isinstance(error, InputError | TooLittleDataError):
            context.instance.add_run_tags(context.run.run_id, {REFUSED_TAG: "true"})
        raise dg.Failure(describe(error), metadata={ERROR_KIND: type(error).__name__}, allow_retries=False) from None


def settings_resource(provide: Callable[[dg.InitResourceContext], Any]) -> dg.ResourceDefinition:
    """`provide` gives the `Run`."""
    return dg.ResourceDefinition(
        provide, config_schema(), "Settings for this run alone, over the home's settings.toml."
    )


@settings_resource
def run_resource(context: dg.InitResourceContext) -> Iterator[Run]:
    with as_failure():
        home = Home.find().create()
        standing_settings(home, context.resource_config)
    unattended = context.run is not None and UNATTENDED_TAG in context.run.tags
    with home.exclusively():
        with as_failure():
            run = Run(home, home.settings(), [standing_overrides(), context.resource_config], unattended)
        home.pieces.remove_attempts()
        yield run
        run.tidy()
