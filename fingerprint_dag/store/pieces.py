"""Stored pieces of work. A piece is a folder named by a digest of all that it depends on."""

import errno
import json
import os
import re
import shutil
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl
import xxhash
from filelock import FileLock

from fingerprint_dag.atomic import attempt_path, replace_text
from fingerprint_dag.errors import FingerprintError

Facts = dict[str, Any]  # what a piece says of itself: counts, thresholds, the outcome of its checks

FACTS_FILE = "facts.json"
END_BYTES = 4096
# The folder may hold files of the user's too, and only these names are ever deleted.
_PIECE = re.compile(r"\w+-[0-9a-f]{32}(\.lock)?")
_ATTEMPT = re.compile(r"\.[0-9a-f]{32}\.tmp")


def digest(*ingredients: Any) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(ingredients, sort_keys=True).encode())


@dataclass(frozen=True)
class Piece:
    folder: Path

    @cached_property
    def facts(self) -> Facts:
        try:
            return dict(json.loads((self.folder / FACTS_FILE).read_bytes()))
        except (FileNotFoundError, ValueError):
            raise self.damaged() from None

    @property
    def absence(self) -> str | None:
        """Why an optional asset, such as a classifier, was not made."""
        return self.facts.get("absence")

    @property
    def holds_anything(self) -> bool:
        return not self.absence and self.facts["counts"].get("rows") != 0

    @property
    def parts(self) -> list["Piece"]:
        """A shard has a part for each table of recordings in it. Any other piece is its own only part."""
        if "parts" not in self.facts:
            return [self]
        return [Piece(self.folder / str(number)) for number in range(self.facts["parts"])]

    def read(self, table: str, columns: list[str] | None = None, rows: pl.Expr | None = None) -> pl.DataFrame:
        file = self.folder / f"{table}.parquet"
        try:
            if columns:  # frames have some columns only where their source does
                columns = list(filter(pl.scan_parquet(file, glob=False).collect_schema().__contains__, columns))
            if rows is None:
                return pl.read_parquet(file, columns=columns, glob=False)
            return pl.scan_parquet(file, glob=False).filter(rows).select(columns or pl.all()).collect().rechunk()
        except (FileNotFoundError, pl.exceptions.ComputeError):
            if file.exists():
                (self.folder / FACTS_FILE).unlink(missing_ok=True)  # so that the next run makes it again
            raise self.damaged() from None

    def has_table(self, table: str) -> bool:
        return (self.folder / f"{table}.parquet").exists()

    def is_whole(self) -> bool:
        """Pieces are not flushed to disk, so a power cut can leave their files short, or filled with zeros."""
        try:
            return all(_mark(self.folder / file) == mark for file, mark in self.facts.get("marks", {}).items())
        except (FingerprintError, FileNotFoundError):
            return False

    def damaged(self) -> FingerprintError:
        return FingerprintError(f"{self.folder} is missing or damaged. `fingerprint run` makes it again.")


@dataclass(frozen=True)
class Pieces:
    root: Path

    def __getitem__(self, name: str) -> Piece:
        return Piece(self.root / name)

    def has(self, name: str) -> bool:
        return self[name].is_whole()

    def make(self, name: str, fill: Callable[[Path], Facts]) -> None:
        """Write the piece, unless it exists. A second maker waits for the first."""
        if not self.has(name):
            with FileLock(self.root / f"{name}.lock"):
                if not self.has(name):
                    self.write(name, fill)

    def write(self, name: str, fill: Callable[[Path], Facts]) -> None:
        """Have `fill` write into an empty folder, which then takes the place of whatever has that name."""
        (attempt := attempt_path(self.root / name)).mkdir(parents=True)
        try:
            facts = fill(attempt)
            files = (Path(folder, file) for folder, _, names in os.walk(attempt) for file in names)
            marks = {str(file.relative_to(attempt)): _mark(file) for file in files}
            (attempt / FACTS_FILE).write_text(json.dumps(facts | {"marks": marks}))
            _remove(self.root / name)
            attempt.rename(self.root / name)
        except OSError as error:
            if error.errno != errno.ENOTEMPTY:  # otherwise another writer has just put the same there
                raise
        finally:
            shutil.rmtree(attempt, ignore_errors=True)

    def retain(self, label: str, names: Collection[str], most_labels: int) -> None:
        """Keep these pieces, under this label, until that many other labels have been used."""
        with FileLock(self.root / ".retained.lock"):
            retained = self._retained()
            if list(retained)[-1:] != [label] or not set(names) <= set(retained[label]):
                retained[label] = sorted({*retained.pop(label, []), *names})
                replace_text(self.root / ".retained.json", json.dumps(dict(list(retained.items())[-most_labels:])))

    def keep_only(self, names: Collection[str]) -> None:
        """Delete the pieces that are neither these nor retained. Nothing else may be making pieces meanwhile."""
        kept = {*names, *(name for each in self._retained().values() for name in each)}
        for path in list(self.root.glob("*")):
            if _PIECE.fullmatch(path.name) and path.name not in kept:
                _remove(path) if path.is_dir() else path.unlink(missing_ok=True)

    def remove_all(self) -> None:
        (self.root / ".retained.json").unlink(missing_ok=True)
        self.keep_only(())
        self.remove_attempts()

    def remove_attempts(self) -> None:
        """Free the disk of what killed runs left unfinished."""
        for path in list(self.root.glob(".*.tmp")):
            if _ATTEMPT.fullmatch(path.name):
                _remove(path)

    def _retained(self) -> dict[str, list[str]]:
        with suppress(FileNotFoundError, ValueError):
            return dict(json.loads((self.root / ".retained.json").read_bytes()))
        return {}


def _mark(file: Path) -> str:
    """A digest of the file's size and of its two ends."""
    with file.open("rb") as stream:
        start, size = stream.read(END_BYTES), stream.seek(0, os.SEEK_END)
        stream.seek(max(size - END_BYTES, 0))
        return xxhash.xxh3_64_hexdigest(start + stream.read(), seed=size)


def _remove(folder: Path) -> None:
    # Renamed first, or half a piece could end up under a finished piece's name.
    with suppress(FileNotFoundError):
        shutil.rmtree(folder.rename(attempt_path(folder)), ignore_errors=True)
