"""Stored pieces of work. A piece is a folder named by a digest of all that it depends on, and never changes."""

import json
import shutil
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xxhash
from filelock import FileLock

from fingerprint_dag.atomic import attempt_path

Facts = dict[str, Any]  # what a piece says of itself: counts, thresholds, the outcome of its checks


def digest(*ingredients: Any) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(ingredients, sort_keys=True).encode())


@dataclass(frozen=True)
class Pieces:
    root: Path

    def path(self, name: str) -> Path:
        return self.root / name

    def has(self, name: str) -> bool:
        return self.path(name).is_dir()

    def facts(self, name: str) -> Facts:
        return dict(json.loads((self.path(name) / "facts.json").read_bytes()))

    def make(self, name: str, fill: Callable[[Path], Facts]) -> None:
        """Have `fill` write the piece into an empty folder, unless it exists. A second maker waits for the first."""
        if self.has(name):
            return
        with FileLock(self.root / f"{name}.lock"):
            if self.has(name):
                return
            attempt = attempt_path(self.path(name))
            attempt.mkdir()
            try:
                (attempt / "facts.json").write_text(json.dumps(fill(attempt)))
                attempt.rename(self.path(name))
            finally:
                shutil.rmtree(attempt, ignore_errors=True)

    def keep_only(self, names: Collection[str]) -> None:
        """Delete every other piece. Nothing else may be making pieces meanwhile."""
        for path in list(self.root.glob("*")):
            if path.name in names:
                continue
            if path.is_dir():
                _remove(path)
            else:
                path.unlink(missing_ok=True)

    def remove_attempts(self) -> None:
        """Free the disk of what killed runs left unfinished."""
        for path in list(self.root.glob(".*.tmp")):
            _remove(path)


def _remove(folder: Path) -> None:
    # Renamed first, or half a piece could end up under a finished piece's name.
    with suppress(FileNotFoundError):
        shutil.rmtree(folder.rename(attempt_path(folder)), ignore_errors=True)
