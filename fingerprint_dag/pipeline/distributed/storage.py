"""Dagster's PostgreSQL storage, with connections that are kept.

Dagster builds its storage anew for each step and connects anew for each event, which is most of what a step costs.
"""

import os
from typing import Any

import sqlalchemy
from dagster_postgres import DagsterPostgresStorage

_engines: dict[tuple[int, str], sqlalchemy.Engine] = {}


class KeptStorage(DagsterPostgresStorage):
    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> "KeptStorage":
        url = config_value["postgres_url"]
        key = os.getpid(), url  # a forked process must not use its parent's connections
        storage: Any = cls(url, should_autocreate_tables=key not in _engines, inst_data=inst_data)
        if key not in _engines:
            _engines[key] = sqlalchemy.create_engine(
                url,
                isolation_level="AUTOCOMMIT",
                pool_size=1,
                max_overflow=-1,
                pool_pre_ping=True,
                # A power cut may lose the last events, but not the database.
                connect_args={"options": "-c synchronous_commit=off"},
            )
        # Private: dagster-postgres has no setting for its pool.
        storage.run_storage._engine = storage.event_log_storage._engine = _engines[key]
        return storage
