"""Other ways to name a driver. Each learns from 30 s windows, and a stretch gets the mean of its windows' scores."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import gaussian_filter1d
from scipy.special import log_softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import RidgeClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

RATE_HZ = 5
WINDOW, HOP = 30 * RATE_HZ, 15 * RATE_HZ
KERNELS = 2000  # a fifth of MiniRocket's usual number, so that a ridge fits Chicago's windows in memory
Scorer = Callable[[list[pl.DataFrame]], np.ndarray]  # (stretch, driver in order of name)
Fit = Callable[[list[pl.DataFrame], list[str]], Scorer]


def minirocket(trips: list[pl.DataFrame], drivers: list[str]) -> Scorer:
    from aeon.transformations.collection.convolution_based import MiniRocket

    ridge = RidgeClassifierCV(alphas=np.logspace(-3, 5, 12), class_weight="balanced")
    return _fit(
        make_pipeline(MiniRocket(KERNELS, random_state=0), StandardScaler(with_mean=False), ridge), trips, drivers
    )


def statistics(trips: list[pl.DataFrame], drivers: list[str]) -> Scorer:
    return _fit(_lda(_statistics, drivers), trips, drivers)


def context(trips: list[pl.DataFrame], drivers: list[str]) -> Scorer:
    return _fit(_lda(_context, drivers), trips, drivers)


def _lda(features: Callable[[np.ndarray], np.ndarray], drivers: list[str]) -> Any:
    """With even priors, or it would gain from knowing that only those who drive much are asked about."""
    priors = np.full(len(set(drivers)), 1 / len(set(drivers)))
    return make_pipeline(FunctionTransformer(features), LinearDiscriminantAnalysis("lsqr", "auto", priors))


def _fit(model: Any, trips: list[pl.DataFrame], drivers: list[str]) -> Scorer:
    windows = list(map(_windows, trips))
    model.fit(np.concatenate(windows), np.repeat(drivers, list(map(len, windows))))

    def score(stretches: list[pl.DataFrame]) -> np.ndarray:
        windows = list(map(_windows, stretches))
        scores = np.split(model.decision_function(np.concatenate(windows)), np.cumsum(list(map(len, windows)))[:-1])
        return log_softmax([each.mean(axis=0) for each in scores], axis=1)

    return score


def _windows(frames: pl.DataFrame) -> np.ndarray:
    """(window, channel, sample) of log speed and acceleration, and of the time gap and the leader if known."""
    frames = frames.filter(pl.col("speed_mps") > 0.5)
    values = frames.select("speed_mps", "gap_m", "leader_speed_mps").to_numpy()[: frames.height // 2 * 2]
    speed, gap, leader = values.reshape(-1, 2, 3).mean(axis=1).T
    own, ahead = (np.gradient(each).clip(-1, 1) * RATE_HZ for each in (speed, leader))
    channels = np.stack([np.log(speed), np.log(gap / speed), leader - speed, own, ahead])
    channels = np.pad(channels, ((0, 0), (0, max(WINDOW - len(speed), 0))), "reflect")
    return (
        sliding_window_view(channels[np.isfinite(channels[:, 0])], WINDOW, axis=1)[:, ::HOP]
        .swapaxes(0, 1)
        .astype(np.float32)
    )


def _statistics(windows: np.ndarray) -> np.ndarray:
    """Ten traits of following; or from speed alone, quantiles and spreads of speed, acceleration and jerk."""
    if windows.shape[1] > 2:
        return _traits(windows)
    log_speed, accel = windows[..., ::RATE_HZ].swapaxes(0, 1)
    series = np.exp(log_speed), accel, np.diff(accel)
    quantiles = (np.quantile(each, [0.05, 0.25, 0.5, 0.75, 0.95], axis=1).T for each in series)
    return np.column_stack([*quantiles, *(np.log(each.std(axis=1) + 1e-3) for each in series)])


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
    if windows.shape[1] == 2:
        return windows[:, 0].mean(axis=1, keepdims=True)
    log_speed, _, opening, _, ahead = windows.swapaxes(0, 1)
    spreads = (np.log(each.std(axis=1) + 1e-3) for each in (np.exp(log_speed) + opening, ahead))
    return np.column_stack([log_speed.mean(axis=1), *spreads])
