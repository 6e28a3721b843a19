"""The Python API, for notebooks and scripts. It runs no Dagster.

A source is a path, several paths, or a table of raw rows. Keyword arguments are settings.
"""

import warnings
from collections.abc import Iterator
from typing import Any

import polars as pl

from fingerprint_dag.behaviour.labels import RULE_FEATURES, LabelRule
from fingerprint_dag.behaviour.measure import measure, segment_table, sub_window_table
from fingerprint_dag.errors import FingerprintError, InputError
from fingerprint_dag.schema import SEGMENT_KEY, Recording
from fingerprint_dag.settings import Settings
from fingerprint_dag.settings.loading import build_settings
from fingerprint_dag.sources.inputs import PathLike, Source, paths_or_rows
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.results import Results, outdated_note
from fingerprint_dag.tracking.model import Model, load_model
from fingerprint_dag.trajectories.load import load_recordings, unpooled

__all__ = ["FingerprintError", "Model", "features", "labels", "load_model", "read", "sub_window_features", "table"]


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
    return _checked(Results.with_table(Home.find(home), name), name)


def _checked(results: Results, name: str) -> pl.DataFrame:
    if results.outdated:
        warnings.warn(outdated_note(name), stacklevel=3)
    return results.table(name)


def _recordings(source: Source, settings: Settings) -> Iterator[Recording]:
    return unpooled((recording for recording, _ in load_recordings(paths_or_rows(source), settings)), settings)
