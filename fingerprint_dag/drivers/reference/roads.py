"""The roads that a reference knows, and where across them vehicles drive."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from fingerprint_dag.drivers.observation.observe import Observations

BIN_M = 0.1
HALF_LANE_BINS = 18
NEAR_LINE_M = 0.9
DISTINCT_SHARE = 0.7  # of samples near a line; with fewer, lateral position does not follow the lanes
WIDEST_ROAD_M = 200

# By name, each carriageway's lines: the lateral positions around which its traffic runs, one a lane.
Roads = dict[str, list[float]]


def survey(observations: Sequence[Observations]) -> Roads:
    """Lines come from the traffic itself, so a source needs no lane numbers."""
    laterals = defaultdict(list)
    for one in observations:
        for (direction,), samples in one.samples.select("direction", "lateral_m").group_by("direction"):
            laterals[_name(one, direction)].append(samples["lateral_m"].drop_nulls().to_numpy())
    return {name: _lines(np.concatenate(laterals[name])) for name in sorted(laterals)}


def place(observations: Observations, roads: Roads) -> pl.DataFrame:
    """For each sample, the numbers of its `road` and `line` (-1 where unknown), and its `offset_m` from that line."""
    direction, lateral = (observations.samples[name].to_numpy() for name in ("direction", "lateral_m"))
    road, line, offset = np.full(len(lateral), -1), np.full(len(lateral), -1), np.full(len(lateral), np.nan)
    for way in np.unique(direction):
        if (name := _name(observations, way)) in roads:
            rows = direction == way
            road[rows] = number = list(roads).index(name)
            if roads[name]:
                nearest, offset[rows] = _nearest(np.array(roads[name]), lateral[rows])
                line[rows] = nearest * len(roads) + number
    return pl.DataFrame({"road": road, "line": line, "offset_m": offset}, nan_to_null=True)


def _name(observations: Observations, direction: int) -> str:
    info = observations.info
    return f"{info.site}/{info.own_road}/{direction}" if info.own_road else f"{info.site}/{direction}"


def _nearest(lines: NDArray, lateral: NDArray) -> tuple[NDArray, NDArray]:
    nearest = np.searchsorted((lines[1:] + lines[:-1]) / 2, lateral)
    return nearest, lateral - lines[nearest]


def _lines(lateral: NDArray) -> list[float]:
    """The peaks of the lateral distribution."""
    if not len(lateral) or np.ptp(lateral) > WIDEST_ROAD_M:
        return []
    bins = np.rint(lateral / BIN_M).astype(int)
    kernel = np.hanning(2 * HALF_LANE_BINS + 1) ** 2
    density = np.convolve(np.bincount(bins - bins.min()), kernel)
    highest_nearby = sliding_window_view(np.pad(density, HALF_LANE_BINS), len(kernel)).max(axis=1)
    peaks = np.flatnonzero((density == highest_nearby) & (density > 0.02 * density.max()))
    lines = (peaks - HALF_LANE_BINS + bins.min()) * BIN_M
    return lines.tolist() if np.mean(np.abs(_nearest(lines, lateral)[1]) < NEAR_LINE_M) >= DISTINCT_SHARE else []
