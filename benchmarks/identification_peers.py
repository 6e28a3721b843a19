"""Other ways to name a driver. Each learns from 30 s windows, and a stretch gets the mean of its windows' scores."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import gaussian_filter1d
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import RidgeClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

RATE_HZ = 5
WINDOW, HOP = 30 * RATE_HZ, 15 * RATE_HZ
Namer = Callable[[list[pl.DataFrame]], list[str]]


def minirocket(trips: list[pl.DataFrame], drivers: list[str]) -> Namer:
    from aeon.transformations.collection.convolution_based import MiniRocket

    ridge = RidgeClassifierCV(alphas=np.logspace(-3, 5, 12))
    return _fit(make_pipeline(MiniRocket(random_state=0), StandardScaler(with_mean=False), ridge), trips, drivers)


def traits(trips: list[pl.DataFrame], drivers: list[str]) -> Namer:
    return _fit(_lda(_traits), trips, drivers)


def context(trips: list[pl.DataFrame], drivers: list[str]) -> Namer:
    return _fit(_lda(_context), trips, drivers)


def _lda(features: Callable[[np.ndarray], np.ndarray]) -> Any:
    return make_pipeline(FunctionTransformer(features), LinearDiscriminantAnalysis("lsqr", shrinkage="auto"))


def _fit(model: Any, trips: list[pl.DataFrame], drivers: list[str]) -> Namer:
    windows = list(map(_windows, trips))
    model.fit(np.concatenate(windows), np.repeat(drivers, list(map(len, windows))))

    def name(stretches: list[pl.DataFrame]) -> list[str]:
        windows = list(map(_windows, stretches))
        scores = np.split(model.decision_function(np.concatenate(windows)), np.cumsum(list(map(len, windows)))[:-1])
        return [str(model.classes_[each.mean(axis=0).argmax()]) for each in scores]

    return name


def _windows(frames: pl.DataFrame) -> np.ndarray:
    """(window, channel, sample) of log speed, log time gap, opening speed, and own and leader's acceleration."""
    values = frames.select("speed_mps", "gap_m", "leader_speed_mps").to_numpy()[: frames.height // 2 * 2]
    speed, gap, leader = values.reshape(-1, 2, 3).mean(axis=1).T
    own, ahead = (np.gradient(each).clip(-1, 1) * RATE_HZ for each in (speed, leader))
    channels = np.stack([np.log(speed), np.log(gap / speed), leader - speed, own, ahead])
    return sliding_window_view(channels, WINDOW, axis=1)[:, ::HOP].swapaxes(0, 1).astype(np.float32)


def _traits(windows: np.ndarray) -> np.ndarray:
    """The time gap and its spread, acceleration in three bands and its skew, and the response's lag, fit and gain."""
    _, time_gap, opening, accel, _ = windows.swapaxes(0, 1)
    slow, medium = (gaussian_filter1d(accel, seconds * RATE_HZ) for seconds in (2, 0.5))
    spreads = [np.log(each.std(axis=1) + 1e-3) for each in (time_gap, opening, slow, medium - slow, accel - medium)]
    cause, effect = (
        (each - each.mean(1, keepdims=True)) / (each.std(1, keepdims=True) + 1e-6) for each in (opening, medium)
    )
    fits = np.stack([(cause[:, : WINDOW - lag] * effect[:, lag:]).mean(axis=1) for lag in range(3 * RATE_HZ)])
    gain = fits.max(axis=0) * medium.std(axis=1) / (opening.std(axis=1) + 0.05)
    return np.column_stack([time_gap.mean(1), *spreads, (effect**3).mean(1), fits.argmax(0), fits.max(0), gain])


def _context(windows: np.ndarray) -> np.ndarray:
    log_speed, _, opening, _, ahead = windows.swapaxes(0, 1)
    spreads = (np.log(each.std(axis=1) + 1e-3) for each in (np.exp(log_speed) + opening, ahead))
    return np.column_stack([log_speed.mean(axis=1), *spreads])
