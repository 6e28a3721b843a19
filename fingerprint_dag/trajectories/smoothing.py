"""Savitzky-Golay smoothing of many tracks at once, with no phase shift."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from fingerprint_dag.trajectories.runs import Runs, changes

ORDER = 2
_SHORT_KERNEL = 11  # NumPy unrolls its loop up to this length, which is five times as fast


def smooth(values: NDArray[np.floating], track: NDArray[np.integer], window: int, derivative: int = 0) -> NDArray:
    """The value, or its first or second derivative per frame, of a parabola fitted around each row.

    `track` is constant along each unbroken track. Near a track's ends the nearest whole window is used, and a
    track shorter than the window is fitted as one piece. Under three frames, the result is NaN.
    """
    values = values.astype(np.float64, copy=False)
    result = np.full(len(values), np.nan)
    if np.isnan(values).all():
        return result
    tracks = Runs.starting(changes(track))
    starts, lengths, half = tracks.starts, tracks.lengths, window // 2
    if (long := lengths >= window).any():
        weights = _weights(window, derivative)
        result[half : len(values) - half] = _correlated(values, weights[half])
        heads = starts[long, None] + np.arange(window)
        tails = heads + (lengths[long, None] - window)
        result[heads[:, :half]] = values[heads] @ weights[:half].T
        result[tails[:, half + 1 :]] = values[tails] @ weights[half + 1 :].T
    for length in np.unique(lengths[~long]):
        rows = starts[lengths == length, None] + np.arange(length)
        result[rows] = values[rows] @ _weights(length, derivative).T if length > ORDER else np.nan
    return result


def _correlated(values: NDArray[np.float64], kernel: NDArray[np.float64]) -> NDArray[np.float64]:
    """`np.correlate`, a short piece of the kernel at a time."""
    head, rest = kernel[:_SHORT_KERNEL], kernel[_SHORT_KERNEL:]
    result = np.correlate(values[: len(values) - len(rest)], head)
    if len(rest):
        result += _correlated(values[len(head) :], rest)
    return result


@cache
def _weights(window: int, derivative: int) -> NDArray[np.float64]:
    """Row i turns a window's values into the fitted quantity at its i-th frame."""
    offsets = np.arange(window) - (window - 1) / 2
    coefficients = np.linalg.pinv(np.polynomial.polynomial.polyvander(offsets, ORDER))
    return np.polynomial.polynomial.polyval(offsets, np.polynomial.polynomial.polyder(coefficients, derivative)).T
