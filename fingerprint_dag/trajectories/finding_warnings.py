"""Loading for notebooks and scripts, where findings come as Python warnings."""

import inspect
import warnings
from collections.abc import Iterable, Iterator
from itertools import takewhile

import polars as pl

from fingerprint_dag.schema import Recording
from fingerprint_dag.settings import Settings
from fingerprint_dag.sources.inputs import Source, paths_or_rows
from fingerprint_dag.trajectories.load import load_recordings, unpooled
from fingerprint_dag.trajectories.quality import findings

MOST_PLACES = 3


class FindingWarning(UserWarning):
    """Something was found in the data, or done to it. The `quality` table has the counts."""


def warn_of_findings(quality: pl.DataFrame, notes: Iterable[str] = ()) -> None:
    # A warning should point to the caller's own line, however deep in this package it arises.
    ours = takewhile(
        lambda each: each.frame.f_globals.get("__name__", "").startswith("fingerprint_dag."), inspect.stack(0)
    )
    level = len(list(ours)) + 1
    for note, places in findings(quality).items():
        more = f" and {len(places) - MOST_PLACES} more" if len(places) > MOST_PLACES else ""
        warnings.warn(f"{note} ({', '.join(places[:MOST_PLACES])}{more})", FindingWarning, level)
    for note in notes:
        warnings.warn(note, FindingWarning, level)


def recordings_of(source: Source, settings: Settings) -> Iterator[Recording]:
    """Findings come as warnings after the last, so that each names all the places that it is about."""
    tables = []

    def loaded() -> Iterator[Recording]:
        for recording, quality in load_recordings(paths_or_rows(source), settings):
            tables.append(quality)
            yield recording

    yield from unpooled(loaded(), settings)
    warn_of_findings(pl.concat(tables))
