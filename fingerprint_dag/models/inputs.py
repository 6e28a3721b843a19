"""The models' inputs: a row for each sub-window, and a column for each feature, ours or a user's."""

import warnings
from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.behaviour.features import FEATURE_NAMES, FEATURES, features_of
from fingerprint_dag.behaviour.measure import Features
from fingerprint_dag.errors import UsageError
from fingerprint_dag.extensions import Extension, blamed_on
from fingerprint_dag.schema import METRES_PER_FOOT
from fingerprint_dag.settings import Settings

WINDOWS_AT_ONCE = 40_000


def chosen_features(settings: Settings, own: Sequence[Extension] = ()) -> list[str]:
    """Ours and then the user's, without `exclude_features`."""
    names = [*FEATURE_NAMES, *(feature.name for feature in own)]
    for feature in own:
        if feature.name in FEATURES:
            raise UsageError(f"{feature.name} is a built-in feature. Rename the one in {feature.requirement.file}.")
    for name in settings.exclude_features:
        if name not in names:
            raise UsageError(f"Bad setting: exclude_features names {name!r}. The features are {', '.join(names)}.")
    if not (kept := [name for name in names if name not in settings.exclude_features]):
        raise UsageError("Bad setting: exclude_features leaves the classifiers no feature.")
    return kept


def model_inputs(
    features: Features, names: Sequence[str], own: Sequence[Extension], sub_window_frames: int
) -> NDArray[np.float32]:
    """[sub-windows, names], with NaN for null."""
    columns = features_of(features.moments, [name for name in names if name in FEATURES]).to_dict()
    if wanted := [feature for feature in own if feature.name in names]:
        columns |= _own_features(features, wanted, sub_window_frames).to_dict()
    for name in set(names) - set(columns):
        warnings.warn(f"The model was trained with {name}, which no longer exists and counts as unknown.", stacklevel=2)
        columns[name] = pl.repeat(None, features.windows.height, dtype=pl.Float32, eager=True)
    return pl.DataFrame({name: columns[name] for name in names}).cast(pl.Float32).to_numpy(order="c", writable=True)


def fill_values(fill_missing_headway: bool, names: Sequence[str]) -> NDArray[np.float32]:
    """What stands in for a null in each feature; NaN leaves it missing."""
    fills = {"critical_headway_pct": 0.0}
    for statistic, power in {"mean": 1, "var": 2, "std": 1, "min": 1}.items():
        fills |= {f"space_headway_{statistic}": 1000 * METRES_PER_FOOT**power, f"time_headway_{statistic}": 1000.0}
    chosen = fills if fill_missing_headway else {}
    return np.array([chosen.get(name, np.nan) for name in names], np.float32)


def _own_features(features: Features, own: Sequence[Extension], size: int) -> pl.DataFrame:
    frames, first_rows = features.recording().frames, features.windows["row"].to_numpy()
    parts = []
    for starts in np.split(first_rows, range(WINDOWS_AT_ONCE, len(first_rows), WINDOWS_AT_ONCE)):
        block = frames[(starts[:, None] + np.arange(size)).ravel()].with_columns(_window=starts.repeat(size))
        parts.append(pl.DataFrame([_aggregated(block, feature) for feature in own]))
    return pl.concat(parts)


def _aggregated(frames: pl.DataFrame, feature: Extension) -> pl.Series:
    with blamed_on(feature.name):
        values = frames.group_by("_window", maintain_order=True).agg(feature().alias(feature.name))[feature.name]
        if not (values.dtype.is_numeric() or values.dtype in (pl.Boolean, pl.Null)):
            raise TypeError(f"it must give one number for a sub-window, as .mean() does, and gives {values.dtype}")
    values = values.cast(pl.Float32)
    return values.set(values.is_infinite().fill_null(False), None)  # as after a division by zero
