"""The folder that holds one study: where things are in it, its settings and its lock."""

import errno
import json
import logging
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from filelock import BaseFileLock, FileLock, Timeout

from fingerprint_dag.atomic import replace_text
from fingerprint_dag.errors import FingerprintError, NewerFormatError, UsageError, unless_damaged
from fingerprint_dag.settings import Settings
from fingerprint_dag.settings.loading import build_settings, read_settings_file
from fingerprint_dag.settings.profiles import RatingSettings
from fingerprint_dag.sources.erased import NOBODY, Erased
from fingerprint_dag.store.migration import upgrade_files
from fingerprint_dag.store.pieces import Pieces

FORMAT = 3
LEAST_FREE_BYTES = 20_000_000
HOME_VARIABLE = "FINGERPRINT_HOME"
REPORT_MARKS = b'<p class="eyebrow">Behavioural fingerprints</p>', b'<meta name="generator" content="fingerprint-dag">'
NEW_SETTINGS = "# One `name = value` a line. `fingerprint settings` lists every setting with its meaning.\n"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Home:
    root: Path

    @staticmethod
    def location(folder: str | os.PathLike[str] | None = None) -> Path:
        """`folder`, else $FINGERPRINT_HOME, else ./fingerprint_home."""
        return Path(folder or os.environ.get(HOME_VARIABLE) or "fingerprint_home").expanduser().resolve()

    @classmethod
    def find(cls, folder: str | os.PathLike[str] | None = None) -> Self:
        """The home at that location, if this release can use it. Nothing is created."""
        home = cls(cls.location(folder))
        if home.root.exists() and not home.root.is_dir():
            raise FingerprintError(f"{home.root} is a file. A home is a folder: choose another with --home.")
        if home._marker.exists() and (found := home._description()["format"]) > FORMAT:
            raise NewerFormatError(
                f"{home.root} has format {found}, and this release reads up to {FORMAT}. Upgrade fingerprint-dag."
            )
        return home

    def create(self) -> Self:
        """Make whatever is missing, and bring an older format up to date."""
        if not self._marker.exists() and not (self.root / "locks").is_dir():
            for name in ("manifest.json", "inputs.json"):
                if (self.root / name).exists():
                    raise UsageError(f"{self.root} has a {name} that is not ours. Choose another folder with --home.")
        self.root.mkdir(parents=True, exist_ok=True)
        if shutil.disk_usage(self.root).free < LEAST_FREE_BYTES:  # or Dagster would fail at its own bookkeeping
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(self.root))
        self.landing.mkdir(parents=True, exist_ok=True)
        if not self.settings_file.exists():
            replace_text(self.settings_file, NEW_SETTINGS)
        with self.lock("create"):
            found = self._description() if self._marker.exists() else {"id": uuid.uuid4().hex}
            if found.get("format") == 1:
                upgrade_files(self.root)
            if found.get("format") != FORMAT:
                replace_text(self._marker, json.dumps(found | {"format": FORMAT}))
        return self

    @property
    def id(self) -> str:
        """Tells this home from others on a shared MLflow server, wherever it is moved."""
        return str(self._description()["id"])

    @property
    def landing(self) -> Path:
        return self.root / "landing"

    def ratings_files(self, settings: RatingSettings) -> list[Path]:
        """The one that these settings name, if any."""
        return [(self.root / Path(name).expanduser()).resolve() for name in filter(None, [settings.ratings_file])]

    @property
    def settings_file(self) -> Path:
        return self.root / "settings.toml"

    @property
    def calibration_file(self) -> Path:
        """The last calibration's evidence, for the report."""
        return self.root / ".calibration.parquet"

    @property
    def erased_file(self) -> Path:
        return self.root / "erased.json"

    def erased(self) -> Erased:
        with unless_damaged(self.erased_file, "Restore it, or delete it and erase those people again."):
            return Erased.model_validate_json(self.erased_file.read_bytes()) if self.erased_file.exists() else NOBODY

    @property
    def report(self) -> Path:
        """reports/report.html, unless that is a page of the user's own."""
        usual = self.root / "reports" / "report.html"
        if usual.exists():
            with usual.open("rb") as page:
                start = page.read(50_000).strip(b"\0")  # a power cut can leave it empty, or full of zeros
            if start and not any(mark in start for mark in REPORT_MARKS):
                return usual.with_name("fingerprint-report.html")
        return usual

    @property
    def dagster(self) -> Path:
        return self.root / "dagster"

    @property
    def mlflow(self) -> Path:
        return self.root / "mlflow"

    @property
    def pieces(self) -> Pieces:
        return Pieces(self.root / "pieces")

    def settings(self, *overrides: Mapping[str, Any]) -> Settings:
        return build_settings(read_settings_file(self.settings_file), *overrides)

    def lock(self, purpose: str) -> BaseFileLock:
        """A lock that the system frees when its holder dies, and that its holder may take again."""
        return FileLock(self.root / "locks" / purpose, is_singleton=True)

    @contextmanager
    def exclusively(self) -> Iterator[None]:
        """Be the only run in this home, waiting for another if need be."""
        if not self.lock("run").is_locked and self.busy():
            log.warning("Another run is using %s. Waiting for it to end.", self.root)
        lock = self.lock("run")
        with nullcontext() if lock.is_locked else self.lock("waiting"):
            held = lock.acquire()
        with held:
            yield

    def busy(self) -> bool:
        """Whether another run is using the home, or waiting for it."""
        try:
            with self.lock("run").acquire(blocking=False), self.lock("waiting").acquire(blocking=False):
                return False
        except Timeout:
            return True

    @property
    def _marker(self) -> Path:
        return self.root / "home.json"

    def _description(self) -> dict[str, Any]:
        with unless_damaged(self._marker, "Restore it, or delete it: MLflow then takes this home for a new one."):
            found = json.loads(self._marker.read_bytes())
            return {**found, "format": int(found["format"])}
