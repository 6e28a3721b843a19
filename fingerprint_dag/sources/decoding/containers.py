"""Files inside .gz and .zip, read as streams. No member's name ever becomes a path."""

import gzip
import io
import zipfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from fingerprint_dag.sources import files
from fingerprint_dag.sources.parts import BadContentError

Opener = Callable[[], AbstractContextManager[IO[bytes]]]
HEAD_BYTES = 1 << 14  # enough to tell what a file is
_BLOCK_BYTES = 1 << 24

# Bounds on what a file may ask of the machine. Each is far above any real trajectory file.
MOST_LINE_BYTES = 1 << 20
MOST_ARCHIVE_MEMBERS = 100_000
MOST_ARCHIVE_DEPTH = 3
MOST_UNPACKED_BYTES = 64 << 30
MOST_PACKING_RATIO = 200  # trajectories pack about tenfold. This refuses a bomb long before its size does.
ALWAYS_UNPACKED_BYTES = 32 << 20
MOST_TEMPORARY_BYTES = 2 << 30  # Parquet and archives inside an archive are unpacked to a temporary file
MOST_WORKBOOK_BYTES = 128 << 20
MOST_UNPACKED_WORKBOOK_BYTES = 2 << 30


@dataclass(frozen=True)
class Member:
    """A file, on disk or in an archive."""

    name: str
    open: Opener
    size: int  # of the file on disk that holds it
    siblings: Callable[[], dict[str, "Member"]]
    packed: bool = False
    inner_path: str = ""  # where it lies in the archive, if it is in one

    def head(self, size: int) -> bytes:
        return self._start[:size] if size <= HEAD_BYTES else self._read(size)

    @cached_property
    def _start(self) -> bytes:
        return self._read(HEAD_BYTES)

    def _read(self, size: int) -> bytes:
        with self.open() as stream:
            return stream.read(size)

    @contextmanager
    def seekable(self) -> Iterator[IO[bytes]]:
        with self.open() as stream:
            if not self.packed:
                yield stream
                return
            with SpooledTemporaryFile(_BLOCK_BYTES) as content:
                while block := stream.read(_BLOCK_BYTES):
                    content.write(block)
                    require_unpacked_size(content.tell(), self.size, MOST_TEMPORARY_BYTES)
                content.seek(0)
                yield content

    def gunzipped(self) -> "Member":
        if self.head(2) != b"\x1f\x8b":
            return self

        @contextmanager
        def unpack() -> Iterator[IO[bytes]]:
            with self.open() as packed, gzip.open(packed) as stream:
                yield io.BufferedReader(_Bounded(stream, self.size))

        return replace(self, open=unpack, packed=True)


def file_member(path: Path, listing: files.Listing = files.companion_names) -> Member:
    def siblings() -> dict[str, Member]:
        return {other.name: file_member(other) for other in files.companions(path, listing)}

    return Member(path.name, lambda: path.open("rb"), path.stat().st_size, siblings)


def memory_member(name: str, content: bytes) -> Member:
    return Member(name, lambda: io.BytesIO(content), len(content), dict)


def unpack(member: Member, depth: int = 0) -> Iterator[Member]:
    """The member itself or, if it is an archive, each file in it that may hold trajectories."""
    member = member.gunzipped()
    if member.head(4) not in (b"PK\x03\x04", b"PK\x05\x06"):
        yield member
        return
    if depth >= MOST_ARCHIVE_DEPTH:
        raise BadContentError(f"its archives are nested more than {MOST_ARCHIVE_DEPTH} deep. Unpack it first.")
    with member.seekable() as stream, zipfile.ZipFile(stream) as archive:
        entries = {PurePosixPath(entry.filename): entry for entry in archive.infolist() if not entry.is_dir()}
        is_workbook = PurePosixPath("xl/workbook.xml") in entries
        if len(entries) > MOST_ARCHIVE_MEMBERS:
            raise BadContentError(f"it holds more than {MOST_ARCHIVE_MEMBERS:,} files. Unpack it first.")
        limit = MOST_UNPACKED_WORKBOOK_BYTES if is_workbook else MOST_UNPACKED_BYTES
        require_unpacked_size(sum(entry.file_size for entry in entries.values()), member.size, limit)
        if is_workbook:
            if stream.seek(0, 2) > MOST_WORKBOOK_BYTES:
                raise BadContentError(
                    f"it is a workbook above the limit of {MOST_WORKBOOK_BYTES >> 20} MiB. Save it as CSV."
                )
            yield member
            return

        def inner(path: PurePosixPath) -> Member:
            def siblings() -> dict[str, Member]:
                return {other.name: inner(other) for other in entries if other.parent == path.parent}

            inner_path = f"{member.inner_path}/{path}".lstrip("/")
            return Member(path.name, partial(archive.open, entries[path]), member.size, siblings, True, inner_path)

        for path in sorted(entries):
            if files.is_input_name(path.name) and not any(map(files.is_hidden_name, set(path.parts) - {".."})):
                yield from unpack(inner(path), depth + 1)


def require_unpacked_size(unpacked: int, packed: int, limit: int = MOST_UNPACKED_BYTES) -> None:
    if unpacked > min(limit, max(ALWAYS_UNPACKED_BYTES, packed * MOST_PACKING_RATIO)):
        raise BadContentError(
            f"it unpacks to more than the limit of {limit >> 30} GiB or {MOST_PACKING_RATIO} times its own size. "
            "If it really holds trajectories, unpack it yourself and give the data as CSV or Parquet."
        )


class _Bounded(io.RawIOBase):
    """A gzip file does not state its size truthfully, so its bytes are counted as they come."""

    def __init__(self, stream: gzip.GzipFile, packed_size: int) -> None:
        self._stream, self._packed_size = stream, packed_size

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = self._stream.readinto(buffer)
        require_unpacked_size(self._stream.tell(), self._packed_size)
        return size
