"""The home's own MLflow store: SQLite and a folder of artifacts."""

import atexit
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import mkdtemp
from urllib.parse import quote

from fingerprint_dag.atomic import attempt_path
from fingerprint_dag.runtime import creating_databases
from fingerprint_dag.store.home import Home
from fingerprint_dag.tracking.location import EXPERIMENT, EXPERIMENT_TAGS

# MLflow stores absolute artifact paths in these, and has no call to change them.
PATH_COLUMNS = [
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
    ("logged_models", "artifact_location"),
]


def open_database(home: Home) -> str:
    """The store's URI, once it exists and points at wherever the home now is."""
    database = home.mlflow / "mlflow.db"
    if database.exists() and not os.access(home.mlflow, os.W_OK):
        # MLflow writes to a database even to open it, so a read-only home is read through a copy.
        atexit.register(shutil.rmtree, folder := mkdtemp(), ignore_errors=True)
        _follow_move(copy := Path(shutil.copyfile(database, Path(folder, database.name))), artifact_root(home))
        return _uri(copy)
    with home.lock("mlflow"):
        if database.exists():
            _follow_move(database, artifact_root(home))
        else:
            _create(database, artifact_root(home))
    return _uri(database)


def artifact_root(home: Home) -> str:
    return (home.mlflow / "artifacts").as_uri()


def _uri(database: Path) -> str:
    return f"sqlite:///{quote(str(database))}"


def _create(database: Path, artifacts: str) -> None:
    from mlflow.entities import ExperimentTag
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    # MLflow cannot resume its migrations after a kill, so they run on a file that is renamed afterwards.
    attempt = attempt_path(database)
    attempt.mkdir(parents=True)
    try:
        with creating_databases(attempt):
            store = SqlAlchemyStore(_uri(attempt / database.name), artifacts)
            store.create_experiment(EXPERIMENT, artifacts, [ExperimentTag(*tag) for tag in EXPERIMENT_TAGS.items()])
            store.engine.dispose()
        (attempt / database.name).rename(database)
    finally:
        shutil.rmtree(attempt, ignore_errors=True)


def _follow_move(database: Path, artifacts: str) -> None:
    with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
        row = connection.execute("SELECT artifact_location FROM experiments WHERE name = ?", [EXPERIMENT]).fetchone()
        if row is None or row[0] == artifacts:
            return
        for table, column in PATH_COLUMNS:
            connection.execute(
                f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                f"WHERE substr({column}, 1, length(:old)) = :old",
                {"old": row[0], "new": artifacts},
            )
