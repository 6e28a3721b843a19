"""Parsed rows, set aside until their recording's turn."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import SpooledTemporaryFile
from typing import IO

import polars as pl

from fingerprint_dag.sources.parts import Emit

IN_MEMORY_BYTES = 64 << 20


class Spool:
    """Batches in Arrow's format, end to end in one file, so that any number of recordings needs one file handle."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._spans: dict[tuple[str, str], list[tuple[int, int]]] = defaultdict(list)

    def emitter(self, digest: str) -> Emit:
        def emit(part: str, rows: pl.DataFrame) -> None:
            start = self._file.seek(0, 2)
            self._spans[digest, part].append((start, self._file.write(rows.write_ipc_stream(None).getbuffer())))

        return emit

    def rows(self, digest: str, part: str) -> pl.DataFrame:
        batches = []
        for start, size in self._spans[digest, part]:
            self._file.seek(start)
            batches.append(pl.read_ipc_stream(self._file.read(size)))
        return pl.concat(batches)


@contextmanager
def open_spool() -> Iterator[Spool]:
    with SpooledTemporaryFile(IN_MEMORY_BYTES) as file:
        yield Spool(file)
