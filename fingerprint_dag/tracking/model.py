"""A trained model as users hold it: the champion or a saved folder, with the settings to score by."""

import json
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from fingerprint_dag.errors import UsageError, unless_damaged
from fingerprint_dag.settings import Settings
from fingerprint_dag.settings.cleaning import CleaningSettings
from fingerprint_dag.settings.loading import build_settings, read_settings_file
from fingerprint_dag.settings.operation import OperationSettings
from fingerprint_dag.settings.reading import SourceSettings
from fingerprint_dag.sources.inputs import PathLike, Source, paths_or_rows
from fingerprint_dag.store.home import Home
from fingerprint_dag.tracking.location import PROFILER_IN_MODEL, PROVENANCE_FILE

if TYPE_CHECKING:
    from fingerprint_dag.drivers.profiler import Profiler

# The two that are left out change what a feature means, so the model's thresholds would no longer fit.
_FREE = {*CleaningSettings.model_fields, "device"} - {"min_lane_stay_frames", "derivation_frames"}


@dataclass(frozen=True)
class Model:
    """A trained profiler, with its settings, scaler and thresholds."""

    profiler: "Profiler"
    name: str
    settings: Settings  # the model's own, but for how files are read and which vehicles are selected
    provenance: dict[str, Any] | None  # the release, inputs, thresholds and settings of its training

    def profile(self, source: Source) -> pl.DataFrame:
        """The `drivers` table for these rows."""
        from fingerprint_dag.drivers.scoring import score

        scored = score(self.profiler, paths_or_rows(source), self.settings)
        for note in scored.notes:
            warnings.warn(note, stacklevel=2)
        return scored.drivers

    def save(self, folder: PathLike) -> None:
        """Write the model as a plain folder, for `load_model` and `fingerprint score --model`."""
        folder = Path(folder).expanduser()
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise UsageError(f"{folder} exists and is not an empty folder. Choose a new one.")
        self.profiler.save(folder)
        if self.provenance:
            (folder / PROVENANCE_FILE).write_text(json.dumps(self.provenance, indent=1))


def load_model(folder: PathLike | None = None, *, home: PathLike | None = None, **settings: Any) -> Model:
    """The model saved in `folder`, or else the home's champion."""
    found = Home.find(home)
    server = found.settings(settings).mlflow_uri
    if folder is None:
        from fingerprint_dag.tracking.registry import champion_folder

        with champion_folder(found, server) as (copy, name):
            return _load(copy, name, found, settings)
    folder = Path(folder).expanduser()
    inside_mlflow_model = folder / PROFILER_IN_MODEL
    return _load(
        inside_mlflow_model if inside_mlflow_model.is_dir() else folder, folder.resolve().name, found, settings
    )


def _load(folder: Path, name: str, home: Home, asked: Mapping[str, Any]) -> Model:
    from fingerprint_dag.drivers.profiler import Profiler

    profiler, record = Profiler.load(folder), folder / PROVENANCE_FILE
    settings = _scoring_settings(profiler.settings, read_settings_file(home.settings_file), asked)
    with unless_damaged(record, "Copy the model again, or delete that file."):
        return Model(profiler, name, settings, dict(json.loads(record.read_bytes())) if record.exists() else None)


def _scoring_settings(trained: Settings, of_home: Mapping[str, Any], asked: Mapping[str, Any]) -> Settings:
    """How to read files is the reader's to say, and whom to select the caller's. The rest was fixed by training."""
    reading = {*SourceSettings.model_fields, *OperationSettings.model_fields}
    settings = build_settings(
        trained.model_dump(exclude=reading), {name: of_home[name] for name in reading if name in of_home}, asked
    )
    for name in set(asked) - reading - _FREE:
        if getattr(settings, name) != getattr(trained, name):
            raise UsageError(f"The model was trained with {name}={getattr(trained, name)}. Train again to change it.")
    return settings
