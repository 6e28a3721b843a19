"""The team's Dagster instance in PostgreSQL, and making a home ready for it."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from importlib.resources import files
from typing import Any

import dagster as dg
import psycopg2
import yaml
from psycopg2 import sql

from fingerprint_dag.errors import FingerprintError
from fingerprint_dag.pipeline.distributed.environment import POSTGRES_VARIABLE, team_folder
from fingerprint_dag.store.configuration import read_settings_file
from fingerprint_dag.store.files import replace_text
from fingerprint_dag.store.home import Home

MLFLOW_DATABASE = "mlflow"  # apart from Dagster's, since both have a table named runs


def open_team_instance(home: Home) -> dg.DagsterInstance:
    if not (config := team_folder(home) / "dagster.yaml").exists():
        settings = yaml.safe_load(files("fingerprint_dag.pipeline").joinpath("dagster.yaml").read_text())
        settings["storage"] = {"postgres": {"postgres_url": {"env": POSTGRES_VARIABLE}}}
        replace_text(config, yaml.safe_dump(settings, sort_keys=False))
    with _cursor():  # one message for a server that is down, where Dagster would retry and end in a traceback
        return dg.DagsterInstance.from_config(str(config.parent))


def prepare(home: Home, defaults: Mapping[str, Any]) -> None:
    """Create the databases, which services that start together would race for, and fill in missing settings."""
    home.create().settings(defaults)
    present = read_settings_file(home.settings_file)
    if lines := [f"{name} = {json.dumps(value)}\n" for name, value in defaults.items() if name not in present]:
        # At the top, where they cannot fall inside one of the file's tables.
        replace_text(home.settings_file, "".join(lines) + home.settings_file.read_text(encoding="utf-8-sig"))
    open_team_instance(home).dispose()
    with _cursor() as cursor:
        cursor.execute("SELECT 1 FROM pg_database WHERE datname = %s", [MLFLOW_DATABASE])
        if not cursor.fetchone():
            cursor.execute(sql.SQL("CREATE DATABASE {}").format(sql.Identifier(MLFLOW_DATABASE)))


@contextmanager
def _cursor() -> Iterator[Any]:
    url = os.environ[POSTGRES_VARIABLE].replace("postgresql+psycopg2:", "postgresql:", 1)
    try:
        connection = psycopg2.connect(url, connect_timeout=20)
    except psycopg2.OperationalError as error:
        cause = str(error).splitlines()[0]
        raise FingerprintError(f"PostgreSQL cannot be used: {cause}\nStart it, or check {POSTGRES_VARIABLE}.") from None
    with closing(connection):
        connection.autocommit = True
        yield connection.cursor()
