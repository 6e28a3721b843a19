"""The Python API, for notebooks and scripts. It runs no Dagster.

A source is a path, several paths, or a table of raw rows. Keyword arguments are settings.
"""

import json
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import polars as pl

from fingerprint_dag.behaviour.labels import RULE_FEATURES, LabelRule
from fingerprint_dag.behaviour.measure import measure, segment_table, sub_window_table
from fingerprint_dag.errors import FingerprintError, InputError, UsageError, unless_damaged
from fingerprint_dag.schema import SEGMENT_KEY, Recording
from fingerprint_dag.settings import CleaningSettings, OperationSettings, Settings, SourceSettings
from fingerprint_dag.sources.dataframes import from_pandas
from fingerprint_dag.store.configuration import build_settings, read_settings_file
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.results import Results
from fingerprint_dag.tracking.location import PROFILER_IN_MODEL, PROVENANCE_FILE
from fingerprint_dag.trajectories.load import load_recordings

if TYPE_CHECKING:
    import pandas as pd

    from fingerprint_dag.drivers.profiler import Profiler

__all__ = ["FingerprintError", "Model", "features", "labels", "load_model", "read", "sub_window_features", "table"]

PathLike = str | os.PathLike[str]
Source: TypeAlias = "PathLike | Iterable[PathLike] | pl.DataFrame | pl.LazyFrame | pd.DataFrame"


def read(source: Source, **settings: Any) -> pl.DataFrame:
    """The `trajectories` table: cleaned frames in SI units."""
    return pl.concat(recording.table() for recording in _recordings(source, build_settings(settings)))


def features(source: Source, **settings: Any) -> pl.DataFrame:
    """The `segment_features` table: the 27 features of each segment."""
    chosen = build_settings(settings)
    return pl.concat(segment_table(measure(recording, chosen).segments) for recording in _recordings(source, chosen))


def sub_window_features(source: Source, **settings: Any) -> pl.DataFrame:
    """The `sub_window_features` table: the models' input."""
    chosen = build_settings(settings)
    measured = (measure(recording, chosen) for recording in _recordings(source, chosen))
    return pl.concat(sub_window_table(each, chosen.windows_per_segment) for each in measured)


def labels(segment_features: pl.DataFrame, **settings: Any) -> pl.DataFrame:
    """The `labels` table for the result of `features`, with thresholds from those segments."""
    if not (
        isinstance(segment_features, pl.DataFrame) and {*SEGMENT_KEY, *RULE_FEATURES} <= {*segment_features.columns}
    ):
        raise InputError("These are not segment features. Give the Polars table that `features` returns.")
    return LabelRule.fit(segment_features, build_settings(settings)).table(segment_features)


def table(name: str, home: PathLike | None = None) -> pl.DataFrame:
    """One of a home's current tables."""
    return Results.published(Home.find(home)).table(name)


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

        scored = score(self.profiler, _normalised(source), self.settings)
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
    for name in set(asked) - reading - set(CleaningSettings.model_fields):
        if getattr(settings, name) != getattr(trained, name):
            raise UsageError(f"The model was trained with {name}={getattr(trained, name)}. Train again to change it.")
    return settings


def _recordings(source: Source, settings: Settings) -> Iterator[Recording]:
    return (recording for recording, _ in load_recordings(_normalised(source), settings))


def _normalised(source: Source) -> list[Path] | pl.DataFrame:
    if isinstance(source, str | os.PathLike):
        source = [source]
    if isinstance(source, pl.LazyFrame):
        return source.collect()
    if isinstance(source, pl.DataFrame):
        return source
    if hasattr(source, "columns"):
        return from_pandas(source)
    return [Path(path).expanduser() for path in source]
