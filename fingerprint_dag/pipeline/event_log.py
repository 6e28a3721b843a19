"""Keeps the files of Dagster's SQLite event log open during a run.

Dagster reopens them for every event, and SQLite rebuilds its write-ahead log each time that the last connection has
closed. That is a third of what a small run costs.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from threading import Event, Thread

import dagster as dg

from fingerprint_dag.runtime import sqlite_synchronous

CHECKPOINT_EVERY_S = 0.2


@contextmanager
def event_log_kept_open(instance: dg.DagsterInstance, run_id: str) -> Iterator[None]:
    """With any other storage, the files never appear and this does nothing."""
    stop = Event()

    def hold(file: Path) -> None:
        with suppress(sqlite3.Error):  # Dagster reports a damaged file
            while not file.exists():
                if stop.wait(CHECKPOINT_EVERY_S):
                    return
            with closing(sqlite3.connect(file)) as connection:
                while not stop.wait(CHECKPOINT_EVERY_S):
                    connection.execute("PRAGMA wal_checkpoint")  # the UI's live log watches the main file

    folder = Path(instance.root_directory, "history", "runs")
    holders = [Thread(target=hold, args=[folder / f"{name}.db"], daemon=True) for name in ("index", run_id)]
    for holder in holders:
        holder.start()
    try:
        # With a write-ahead log, a power cut then loses only the last events, and the next run reports those again.
        with sqlite_synchronous(folder, "NORMAL"):
            yield
    finally:
        stop.set()
        for holder in holders:
            holder.join()
