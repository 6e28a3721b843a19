"""Settings of the interpreter, of Polars' allocator and of SQLite, for the processes that are the product's own."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal


def tune_process() -> None:
    """Call it before Polars is imported."""
    # Importing Dagster and torch makes a million lasting objects, which the collector would walk again and again.
    # That is a tenth to a quarter of a run on a small file.
    gc.set_threshold(200_000)
    # Polars' allocator returns freed memory after half a second, only to fault it in again for the next recording.
    os.environ.setdefault("_RJEM_MALLOC_CONF", "dirty_decay_ms:1500,muzzy_decay_ms:0")
    if sys.platform == "linux":
        os.environ.setdefault("POLARS_THP", "1")  # huge pages take a tenth off the data stages


@contextmanager
def sqlite_synchronous(folder: Path, level: Literal["OFF", "NORMAL"]) -> Iterator[None]:
    """Wait less for the disk in the folder's databases. Dagster and MLflow open them, and have no setting for it."""
    import sqlite3

    from sqlalchemy import Engine, event

    def apply(connection: Any, _: object) -> None:
        if isinstance(connection, sqlite3.Connection):
            _, _, file = connection.execute("PRAGMA database_list").fetchone()
            if Path(file).is_relative_to(folder.resolve()):
                connection.execute(f"PRAGMA synchronous = {level}")

    event.listen(Engine, "connect", apply)
    try:
        yield
    finally:
        event.remove(Engine, "connect", apply)
