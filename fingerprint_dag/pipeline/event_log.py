"""Keeps Dagster's SQLite event log open during a run.

For every event and query, Dagster makes a new engine, which compiles its SQL anew and has SQLite rebuild its
write-ahead log. That would be a quarter of what a small run costs.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from threading import Event, Thread
from typing import Any

import dagster as dg
from sqlalchemy import Connection, Engine, create_engine, event
from sqlalchemy.exc import DBAPIError

from fingerprint_dag.runtime import creating_databases

CHECKPOINT_EVERY_S = 0.2  # how far the UI's live log may lag
BUSY_TIMEOUT_S = 30  # as Dagster's own connections have


@contextmanager
def event_log_kept_open(instance: dg.DagsterInstance, run_id: str) -> Iterator[None]:
    """With any other storage than the default one, this does nothing."""
    storage: Any = instance.event_log_storage
    if not storage.is_run_sharded:
        yield
        return
    # Private: the storage has no setting for its connections.
    reconnect, engines, stop = storage._connect, dict[str, Engine](), Event()

    def connect(shard: str) -> AbstractContextManager[Connection]:
        return engines[shard].begin() if shard in engines else reconnect(shard)

    def show_in_ui() -> None:
        with suppress(DBAPIError), engines[run_id].connect() as connection:  # the run itself reports a full disk
            while not stop.wait(CHECKPOINT_EVERY_S):
                connection.exec_driver_sql("PRAGMA wal_checkpoint").all()  # the live log watches the main file

    for shard in ("index", run_id):
        file = Path(storage.path_for_shard(shard))
        # Dagster's first connection to a file makes its tables.
        with nullcontext() if file.exists() else creating_databases(file), reconnect(shard) as first:
            engines[shard] = create_engine(first.engine.url, connect_args={"timeout": BUSY_TIMEOUT_S})
        # With a write-ahead log, a power cut then loses only the last events, and the next run reports those again.
        event.listen(engines[shard], "connect", lambda connection, _: connection.execute("PRAGMA synchronous = NORMAL"))
    storage._connect = connect
    (checkpoints := Thread(target=show_in_ui, daemon=True)).start()
    try:
        yield
    finally:
        stop.set()
        checkpoints.join()
        storage._connect = reconnect
        for engine in engines.values():
            engine.dispose()
