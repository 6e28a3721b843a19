"""The lateral positions around which traffic runs, one a lane. They need no lane numbers."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from fingerprint_dag.trajectories.road.centre_line import LANE_WIDTH_M

BIN_M = 0.1
HALF_LANE_BINS = round(LANE_WIDTH_M / 2 / BIN_M)
NEAR_LINE_M = LANE_WIDTH_M / 4  # half of all samples would be this near by chance
DISTINCT_SHARE = 0.7  # of samples near a line; with fewer, lateral position does not follow the lanes
WIDEST_ROAD_M = 200  # a stray position must not size the histogram


def nearest_line(lines: NDArray, lateral: NDArray) -> tuple[NDArray, NDArray]:
    """For each lateral position, the number of the nearest line and the offset from it."""
    nearest = np.searchsorted((lines[1:] + lines[:-1]) / 2, lateral)
    return nearest, lateral - lines[nearest]


def find_lines(lateral: NDArray) -> list[float]:
    """The peaks of the lateral distribution."""
    if not len(lateral):
        return []
    on_road = np.abs(lateral - np.quantile(lateral, 0.5, method="lower")) < WIDEST_ROAD_M
    bins = np.rint(lateral[on_road] / BIN_M).astype(int)
    kernel = np.hanning(2 * HALF_LANE_BINS + 1) ** 2
    density = np.convolve(np.bincount(bins - bins.min()), kernel)
    highest_nearby = sliding_window_view(np.pad(density, HALF_LANE_BINS), len(kernel)).max(axis=1)
    peaks = np.flatnonzero((density == highest_nearby) & (density > 0.02 * density.max()))
    lines = (peaks - HALF_LANE_BINS + bins.min()) * BIN_M
    return lines.tolist() if np.mean(np.abs(nearest_line(lines, lateral)[1]) < NEAR_LINE_M) >= DISTINCT_SHARE else []
