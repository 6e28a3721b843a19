"""Settings of the interpreter, of Polars' allocator, of BLAS and of SQLite, for the product's own processes."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


def tune_process(lasting: bool = False) -> None:
    """A `lasting` process is a server. Libraries follow this if they are imported later, here or in a new process."""
    # Importing Dagster, torch and MLflow makes a million objects that stay, which the collector would walk again and
    # again: a quarter of a small run. A run itself leaves few cycles, so only a server needs them collected.
    gc.set_threshold(200_000 if lasting else 2_000_000)
    # Polars' allocator returns freed memory after half a second, only to fault it in again for the next recording.
    os.environ.setdefault("_RJEM_MALLOC_CONF", "dirty_decay_ms:1500,muzzy_decay_ms:0")
    # Work is shared among threads of our own. On matrices as small as ours, OpenBLAS's would mostly spin beside them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if sys.platform == "linux":
        os.environ.setdefault("POLARS_THP", "1")  # huge pages take a tenth off the data stages


@contextmanager
def creating_databases(path: Path) -> Iterator[None]:
    """The databases at or under this path are flushed once, after the block, which must leave no connection open.

    Dagster and MLflow would wait for the disk several times for each table, and have no setting for it.
    """
    import sqlite3

    from sqlalchemy import Engine, event

    files = set()

    def hold_back(connection: Any, _: object) -> None:
        if isinstance(connection, sqlite3.Connection):
            _, _, file = connection.execute("PRAGMA database_list").fetchone()
            if Path(file).is_relative_to(path.resolve()):
                connection.execute("PRAGMA synchronous = OFF")
                files.add(Path(file))

    event.listen(Engine, "connect", hold_back)
    try:
        yield
    finally:
        event.remove(Engine, "connect", hold_back)
    for file in files:
        with file.open("r+b") as stream:
            os.fsync(stream)
