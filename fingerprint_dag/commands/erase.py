"""`fingerprint erase`. Models and the reference are fitted to everybody, so all results go, and a run remakes them."""

import difflib
import secrets
import sqlite3
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path, PurePath
from typing import Any

import polars as pl

from fingerprint_dag.atomic import replace_text
from fingerprint_dag.commands.console import say
from fingerprint_dag.engine.graph import Graph
from fingerprint_dag.engine.planning import read_sources, without_erased
from fingerprint_dag.errors import FingerprintError, UsageError
from fingerprint_dag.exports import exported_files
from fingerprint_dag.pipeline.distributed.environment import require_team, uses_workers
from fingerprint_dag.settings import Settings
from fingerprint_dag.sources.erased import Erased, comparable
from fingerprint_dag.sources.parts import OF_ERASED, driver_names
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.inputs import list_inputs, path_of
from fingerprint_dag.store.parsed import parsed_files, read_part
from fingerprint_dag.study.experiment import FOLDER as EXPERIMENTS
from fingerprint_dag.trajectories.planning.naming import named_driver

SERVER_LOGS = ("dagster-webserver.log", "dagster-daemon.log", "mlflow.log")
WHAT_GOES = (
    "This deletes all of the home's tables, models, experiments and reports, with its history in Dagster and MLflow, "
    "since they were made from everybody's data. `fingerprint run` makes the tables again. Your own files stay."
)


def erase(home: Home, overrides: Mapping[str, Any], name: str, confirm: Callable[[str], object] | None) -> None:
    """`confirm` asks, and raises if the answer is no."""
    if not (home.root / "home.json").exists():
        raise FingerprintError(f"{home.root} is no home, so there is nothing to erase. Choose it with --home.")
    if not comparable(name):
        raise UsageError("Give the driver's name, as the `people` table has it.")
    settings = home.settings(overrides)
    graph = Graph.load(home, settings)
    list_inputs(home, settings)  # with an input missing, the others' tables could not be made again
    stored = _stored_trips(home)
    drivers = sorted(set(stored["driver"]) or _drivers_in_inputs(home, settings))
    spellings = [each for each in drivers if comparable(each) == comparable(name)]
    theirs = stored.filter(pl.col("driver").is_in(spellings))
    if not spellings and name not in home.erased():
        alike = difflib.get_close_matches(name, drivers)
        unknown = f"No trip names the driver {name!r}.{' Close to it: ' * bool(alike)}{', '.join(alike)}"
        if confirm is None:
            raise UsageError(f"{unknown}\nTo erase that name all the same, leave out --yes.")
        say(unknown)
    if confirm:
        confirm(f"{WHAT_GOES}\nErase {name!r}?")
    with home.create().exclusively():
        # First, so that they stay out of later runs even if this is interrupted.
        before = home.erased()
        erased = Erased(salt=before.salt or secrets.token_hex(16))
        erased = erased.model_copy(update={"people": before.people | {erased.digest(name)}})
        replace_text(home.erased_file, erased.model_dump_json())
        _delete_results(home, graph)
        holders = _inputs_holding_erased(home, settings)
        _delete_history(home, settings)
    say(f"Erased {name!r}, who stays out of later runs. `fingerprint run` makes the tables again.")
    listed = {path.name for path in holders}
    earlier = sorted({file for file in theirs["file"].drop_nulls() if PurePath(file).name not in listed})
    _print_what_is_left(home, settings, holders, earlier)


def _stored_trips(home: Home) -> pl.DataFrame:
    """Also those of earlier runs, whose inputs may have been forgotten since."""
    files = list(home.pieces.root.glob("trajectories-*/**/vehicles.parquet"))
    tables = (pl.read_parquet(file, columns=["driver", "file"], glob=False) for file in files)
    return pl.concat([pl.DataFrame(schema={"driver": pl.String, "file": pl.String}), *tables]).drop_nulls("driver")


def _drivers_in_inputs(home: Home, settings: Settings) -> set[str]:
    """For a home with no tables, as when somebody else has just been erased."""
    names = set[str | None]()
    with home.create().exclusively():
        for source in read_sources(home, settings, list_inputs(home, settings), spawns=True):
            for part in (part for file in parsed_files(home, [source]) for part in file.report.parts):
                names.add(named_driver(settings.name_pattern, source.input.name, part.member))
                if (drivers := driver_names(read_part(home.pieces[str(source.piece)], part.name))) is not None:
                    names.update(drivers.unique())
    return {name for name in names if name}


def _delete_results(home: Home, graph: Graph) -> None:
    (home.root / "manifest.json").unlink(missing_ok=True)
    home.pieces.remove_all()
    records = [*exported_files(home.root / EXPERIMENTS), *exported_files(home.report.parent / "reproduction")]
    topics = {"refusal", *(check for asset in graph.values() for check in asset.warnings)}
    for file in (
        *records,
        *(home.root / "logs" / f"{topic}.txt" for topic in topics),
        home.report,
        home.calibration_file,
    ):
        file.unlink(missing_ok=True)
    for log in (home.root / "logs" / name for name in SERVER_LOGS):
        if log.exists():
            log.write_bytes(b"")  # `ui` may have it open


def _inputs_holding_erased(home: Home, settings: Settings) -> list[Path]:
    """The next run finds every file parsed."""
    sources = read_sources(home, settings, list_inputs(home, settings), spawns=True)
    others = parsed_files(home, without_erased(home, sources))
    names = [source.input.name for source in sources if source.is_erased]
    names += [file.name for file in others if any(each.measure == OF_ERASED for each in file.report.findings)]
    return [path_of(home, name) for name in sorted(names)]


def _delete_history(home: Home, settings: Settings) -> None:
    from fingerprint_dag.pipeline.instance import drop_history, open_instance
    from fingerprint_dag.tracking.history import drop_all_runs
    from fingerprint_dag.tracking.tracker import open_tracker

    with open_instance(home) as instance:
        drop_history(instance)
    if uses_workers():
        require_team()
        from fingerprint_dag.pipeline.distributed.folder import end_runs
        from fingerprint_dag.pipeline.distributed.instance import open_team_instance

        end_runs(home)
        with open_team_instance(home) as instance:
            drop_history(instance)
    if home.mlflow.exists():
        with open_tracker(home, None) as tracker:
            drop_all_runs(tracker)
    # SQLite keeps deleted rows in its free pages, and in its write-ahead log.
    for database in (*home.dagster.glob("*/**/*.db"), *home.mlflow.glob("mlflow.db")):
        with closing(sqlite3.connect(database, timeout=60)) as connection:
            connection.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE);")
    if settings.mlflow_uri:
        with open_tracker(home, settings.mlflow_uri) as tracker:
            drop_all_runs(tracker)


def _print_what_is_left(home: Home, settings: Settings, inputs: list[Path], earlier: list[str]) -> None:
    erased = home.erased()
    named = [file for file in (*home.ratings_files(settings), home.settings_file) if file.is_file()]
    texts = {file: file.read_text(encoding="utf-8", errors="replace") for file in named}
    files = [*inputs, *(file for file, text in texts.items() if erased.redact(text) != text)]
    files += [file for folder in (home.root, home.report.parent) for file in exported_files(folder)]
    if lines := [*map(str, files), *(f"{file}, an earlier input" for file in earlier)]:
        say("\nThese files are yours, and may still hold people who were erased:\n  " + "\n  ".join(lines))
    say("\nSo may backups, and the tables, pages and models that you exported.")
    if (stored := home.dagster / "storage").is_dir() and any(file.is_file() for file in stored.rglob("*")):
        say(f"What your own Dagster assets returned is in {stored}.")
    if settings.mlflow_uri:
        say("The MLflow server only hides the runs' settings and metrics, until `mlflow gc` is run on it.")
