"""What the processes of one run share through the home: its snapshot, and which of its steps are running."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock, Timeout

from fingerprint_dag.pipeline.distributed.environment import team_folder
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.pieces import Pieces, digest


@dataclass(frozen=True)
class RunFolder:
    home: Home
    run_id: str

    @property
    def path(self) -> Path:
        return _runs(self.home) / self.run_id

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Let workers take this run's steps. Needs the home's lock."""
        with self._orchestrator:
            (self.path / "open").touch()
            try:
                yield
            finally:
                (self.path / "open").unlink()

    def is_open(self) -> bool:
        """False once the run has ended, or the process that orchestrates it has been killed."""
        if not (self.path / "open").exists():
            return False
        try:
            with self._orchestrator.acquire(blocking=False):
                return False
        except Timeout:
            return True

    def once(self, name: str, compute: Callable[[], Any]) -> Any:
        """One value for the whole run: that of the first process to finish computing it."""
        values = Pieces(self.path / "values")
        values.make(digest(name), lambda _: {"value": compute()})
        return values[digest(name)].facts["value"]

    def step_lock(self, step: str) -> BaseFileLock:
        """Held by the worker that is running the step."""
        return FileLock(self.path / "steps" / f"{digest(step)}.lock")

    def count_start(self, step: str) -> int:
        """How often the step has been started, with this time. Needs the step's lock."""
        with (self.path / "steps" / f"{digest(step)}.starts").open("ab") as tally:
            tally.write(b".")
            return tally.tell()

    @property
    def _orchestrator(self) -> BaseFileLock:
        return FileLock(self.path / "orchestrator.lock")


def end_runs(home: Home) -> None:
    """Wait for the steps that earlier runs left running, and delete those runs' folders. Needs the home's lock.

    After this nothing else is writing to the home, so its pieces can be cleaned up.
    """
    for folder in list(_runs(home).glob("*")):
        (folder / "open").unlink(missing_ok=True)
        for step in list(folder.glob("steps/*.lock")):
            with FileLock(step):
                pass
        shutil.rmtree(folder, ignore_errors=True)


def _runs(home: Home) -> Path:
    return team_folder(home) / "runs"
