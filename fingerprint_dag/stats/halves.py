"""The split-half test: is the first half of a vehicle's driving more like its own second half than like a rival's?"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Pairs = NDArray[np.intp]  # rows of a vehicle and its rival


def nearness(first: NDArray, second: NDArray) -> NDArray[np.float64]:
    return -((first - second) ** 2).sum(axis=1)


def recognition(
    first: NDArray, second: NDArray, pairs: Pairs, match: Callable[[NDArray, NDArray], NDArray] = nearness
) -> NDArray[np.float64]:
    """For each vehicle, the share of rivals whose second half matches its first less than its own does; else NaN."""
    vehicle, rival = pairs.T
    own, other = (match(first[vehicle], second[rows]) for rows in (vehicle, rival))
    counts = np.bincount(vehicle, minlength=len(first))
    return np.bincount(vehicle, (1 + np.sign(own - other)) / 2, len(first)) / np.where(counts > 0, counts, np.nan)
