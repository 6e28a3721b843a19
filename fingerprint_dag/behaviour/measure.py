"""From a cleaned recording to its feature tables."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.behaviour.features import FEATURE_NAMES, features_of
from fingerprint_dag.behaviour.moments import pool_moments, window_moments
from fingerprint_dag.behaviour.segments import cut_segments, cut_windows
from fingerprint_dag.schema import SEGMENT_KEY, Recording, RecordingInfo
from fingerprint_dag.settings import Settings
from fingerprint_dag.settings.behaviour import SegmentSettings


@dataclass(frozen=True)
class Features:
    """A recording's features. Overlapping segments share sub-windows, so each is held once."""

    info: RecordingInfo
    windows: pl.DataFrame  # the columns of `cut_windows`; tracks too short for a segment are here too
    moments: pl.DataFrame  # row for row with `windows`; `features_of` turns them into the 27 features
    segments: pl.DataFrame  # the columns of `cut_segments`, and the 27 features
    vehicles: pl.DataFrame  # of the recording
    recording: Callable[[], Recording]  # its frames are large, so they are fetched only when needed


def measure(recording: Recording, settings: Settings, offset: int = 0) -> Features:
    """Cut the recording, starting `offset` frames into each track, and compute the features."""
    windows = cut_windows(recording, settings, offset)
    moments = window_moments(recording, windows, settings)
    segments = with_features(cut_segments(windows, settings), moments, settings)
    return Features(recording.info, windows, moments, segments, recording.vehicles, lambda: recording)


def with_features(segments: pl.DataFrame, moments: pl.DataFrame, settings: SegmentSettings) -> pl.DataFrame:
    """The segments, each with its 27 features."""
    return segments.hstack(features_of(pool_moments(moments, window_rows(segments, settings.windows_per_segment))))


def window_rows(segments: pl.DataFrame, windows_per_segment: int) -> NDArray[np.integer]:
    """For each segment, the rows of its sub-windows."""
    return segments["first_window"].to_numpy()[:, None] + np.arange(windows_per_segment)


def segment_table(segments: pl.DataFrame) -> pl.DataFrame:
    """The `segment_features` table."""
    return segments.select(*SEGMENT_KEY, *FEATURE_NAMES)


def sub_window_table(features: Features, windows_per_segment: int) -> pl.DataFrame:
    """One row for each sub-window of each segment."""
    rows = window_rows(features.segments, windows_per_segment).ravel()
    segment, place = np.divmod(np.arange(len(rows)), windows_per_segment)
    keys = features.segments.select(SEGMENT_KEY)[segment].with_columns(sub_window=pl.Series(place, dtype=pl.Int16))
    return keys.hstack(features_of(features.moments)[rows])
