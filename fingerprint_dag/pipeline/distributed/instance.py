"""The team's Dagster instance in PostgreSQL, and making a home ready for it."""

import json
import os
import tomllib
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

import dagster as dg
import sqlalchemy
import yaml

from fingerprint_dag.atomic import replace_text
from fingerprint_dag.errors import FingerprintError
from fingerprint_dag.pipeline.distributed.environment import POSTGRES_VARIABLE, team_folder
from fingerprint_dag.pipeline.distributed.storage import KeptStorage
from fingerprint_dag.store.home import Home

MLFLOW_DATABASE = "mlflow"  # apart from Dagster's, since both have a table named runs
DEFAULT_MARK = "  # set at each start; to keep a value of your own, delete this comment\n"


def open_team_instance(home: Home) -> dg.DagsterInstance:
    if not (config := team_folder(home) / "dagster.yaml").exists():
        settings = yaml.safe_load(files("fingerprint_dag.pipeline").joinpath("dagster.yaml").read_text())
        settings["storage"] = {
            "custom": {
                "module": KeptStorage.__module__,
                "class": KeptStorage.__name__,
                "config": {"postgres_url": {"env": POSTGRES_VARIABLE}},
            }
        }
        replace_text(config, yaml.safe_dump(settings, sort_keys=False))
    with _connect():  # one message for a server that is down, where Dagster would retry and end in a traceback
        return dg.DagsterInstance.local_temp(str(config.parent), overrides=yaml.safe_load(config.read_bytes()))


def prepare(home: Home, defaults: Mapping[str, Any]) -> None:
    """Create the databases, which services that start together would race for, and fill in missing settings."""
    home.create().settings(defaults)
    text = home.settings_file.read_text(encoding="utf-8-sig")
    own = [line for line in text.splitlines(keepends=True) if not line.endswith(DEFAULT_MARK)]
    present = tomllib.loads("".join(own))
    # At the top, where they cannot fall inside one of the file's tables.
    lines = [f"{name} = {json.dumps(value)}{DEFAULT_MARK}" for name, value in defaults.items() if name not in present]
    if (updated := "".join(lines + own)) != text:
        replace_text(home.settings_file, updated)
    open_team_instance(home).dispose()
    with _connect() as connection:
        if MLFLOW_DATABASE not in connection.exec_driver_sql("SELECT datname FROM pg_database").scalars().all():
            connection.exec_driver_sql(f"CREATE DATABASE {MLFLOW_DATABASE}")


def _connect() -> sqlalchemy.Connection:
    url = os.environ[POSTGRES_VARIABLE]
    try:
        return sqlalchemy.create_engine(url, isolation_level="AUTOCOMMIT", poolclass=sqlalchemy.NullPool).connect()
    except sqlalchemy.exc.OperationalError as error:
        cause = str(error.orig).splitlines()[0]
        raise FingerprintError(f"PostgreSQL cannot be used: {cause}\nStart it, or check {POSTGRES_VARIABLE}.") from None
