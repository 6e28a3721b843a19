"""The split-half test: is the first half of a vehicle's driving more like its own second half than like another's?"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Pairs = NDArray[np.intp]  # rows of a vehicle and an impostor


def nearness(first: NDArray, second: NDArray) -> NDArray[np.float64]:
    return -((first - second) ** 2).sum(axis=1)


def recognition(
    first: NDArray, second: NDArray, pairs: Pairs, match: Callable[[NDArray, NDArray], NDArray] = nearness
) -> NDArray[np.float64]:
    """For each vehicle, the share of impostors whose second half is less like its first than its own; else NaN."""
    vehicle, impostor = pairs.T
    own, other = (match(first[vehicle], second[rows]) for rows in (vehicle, impostor))
    counts = np.bincount(vehicle, minlength=len(first))
    return np.bincount(vehicle, (1 + np.sign(own - other)) / 2, len(first)) / np.where(counts > 0, counts, np.nan)
