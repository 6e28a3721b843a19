"""Dagster's SQLite event log, with connections that are kept.

Dagster builds an engine and reopens the file for every event, which is half of what a small run costs.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy
from dagster import EventLogEntry
from dagster._core.storage.event_log import SqliteEventLogStorage
from dagster._serdes import ConfigurableClassData

KEPT_FILES = 4  # the index, and the runs that are being written or watched
BUSY_TIMEOUT_S = 30


class KeptEventLog(SqliteEventLogStorage):
    def __init__(self, base_dir: str, inst_data: ConfigurableClassData | None = None) -> None:
        self._engines: dict[str, sqlalchemy.Engine] = {}  # the least recently used first
        super().__init__(str(Path(base_dir, "history", "runs")), inst_data)

    @classmethod
    def from_config_value(cls, inst_data: ConfigurableClassData | None, config_value: Any) -> "KeptEventLog":
        return cls(config_value["base_dir"], inst_data)

    def store_event(self, event: EventLogEntry) -> None:
        super().store_event(event)
        # The UI's live log watches this file, and while it is open, writes go to the journal beside it.
        Path(self.path_for_shard(event.run_id)).touch()

    def dispose(self) -> None:
        super().dispose()
        while self._engines:
            self._engines.popitem()[1].dispose()

    @contextmanager
    def _connect(self, shard: str) -> Iterator[sqlalchemy.Connection]:
        with self._db_lock:
            self._engines[shard] = self._engines.pop(shard) if shard in self._engines else self._open(shard)
            if len(self._engines) > KEPT_FILES:
                self._engines.pop(next(iter(self._engines))).dispose()
            with self._engines[shard].begin() as connection:
                yield connection

    def _open(self, shard: str) -> sqlalchemy.Engine:
        def connect() -> sqlite3.Connection:
            connection = sqlite3.connect(self.path_for_shard(shard), BUSY_TIMEOUT_S, check_same_thread=False)
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute("PRAGMA synchronous = NORMAL")  # a power cut may lose the last events, but not the file
            return connection

        engine = sqlalchemy.create_engine("sqlite://", creator=connect, poolclass=sqlalchemy.QueuePool)
        self._initdb(engine)
        return engine
