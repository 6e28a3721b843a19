"""The course of a road, fitted to the traffic as a polynomial y(x) by iteratively reweighted least squares."""

import numpy as np
from numpy.polynomial import Legendre
from numpy.polynomial.legendre import legvander
from numpy.typing import NDArray

from fingerprint_dag.trajectories.road.plane import Points
from fingerprint_dag.trajectories.runs import Floats

LANE_WIDTH_M = 3.6  # 12 ft, as on American freeways
FEWEST_VEHICLES = 3  # with fewer, a lane change cannot be told from a bend
_SAMPLE_ROWS = 10_000
# The polynomial gains a degree for each such length of road: enough for its bends, and too few for a driver's sway.
_METRES_PER_DEGREE_OF_FIT = 100
_MAX_DEGREE = 16


def centre_line(point: Points, stay: NDArray[np.integer], vehicles: int) -> tuple[Legendre, float]:
    """The line from which each vehicle keeps a constant distance while it stays in a lane, and their mean deviation."""
    domain, every = (point.real.min(), point.real.max()), len(point) // _SAMPLE_ROWS + 1
    point, stay = point[::every], np.unique(stay[::every], return_inverse=True)[1]
    if np.ptp(point.real) < 1:
        return Legendre([np.median(point.imag)], (domain[0], domain[1] + 1)), 0
    straight = _fitted(point, stay, 1, domain)
    curve = _fitted(point, stay, min(int(np.ptp(domain) // _METRES_PER_DEGREE_OF_FIT) + 2, _MAX_DEGREE), domain)
    # Sway would bend a straight road a little, and a lone vehicle's lane change would look like a bend.
    is_curved = curve[1] < 0.7 * straight[1] and (vehicles >= FEWEST_VEHICLES or straight[1] > LANE_WIDTH_M / 2)
    return curve if is_curved else straight


def _fitted(
    point: Points, stay: NDArray[np.integer], degree: int, domain: tuple[float, float]
) -> tuple[Legendre, float]:
    """The centre line as a polynomial, and the mean distance left unexplained. Lane changes count as outliers."""
    line = Legendre(np.zeros(degree + 1), domain)
    offset, scale = line.mapparms()
    weight = np.ones(len(point))
    for _ in range(8):
        foot, _, beside = _projected(point, line)
        terms = legvander(offset + scale * foot, degree)[:, 1:] / np.hypot(1, line.deriv()(foot))[:, None]
        columns = np.column_stack([terms, beside])
        means = np.column_stack([np.bincount(stay, weight * column) for column in columns.T])
        columns -= (means / np.bincount(stay, weight)[:, None])[stay]
        weighted = columns * np.sqrt(weight)[:, None]
        correction = np.linalg.lstsq(weighted[:, :-1], weighted[:, -1], rcond=1e-6)[0]
        # The line runs through the middle of the traffic, since lengths on a bend depend on where they are taken.
        line += Legendre([np.median(beside - terms @ correction), *correction], line.domain)
        error = np.abs(columns[:, -1] - columns[:, :-1] @ correction)
        weight = 1 / (1 + (error / max(3 * np.median(error), 0.05)) ** 2)
    return line, float(error.mean())


def _projected(point: Points, line: Legendre) -> tuple[Floats, Floats, Floats]:
    """For each point, an x near the foot of its perpendicular, and its place along and left of the line there."""
    slope, foot = line.deriv(), np.clip(point.real, *line.domain)
    for is_last in (False, True):
        tangent = np.exp(1j * np.arctan(slope(foot)))
        offset = (point - foot - 1j * line(foot)) * tangent.conj()
        if not is_last:
            foot = np.clip(foot + offset.real * tangent.real, *line.domain)
    return foot, offset.real, offset.imag


def straightened(point: Points, line: Legendre) -> tuple[Floats, Floats, Points]:
    """Each point's distance along the line and to its right, and the line's direction there."""
    foot, along, left = _projected(point, line)
    grid = np.linspace(line.domain[0], line.domain[1], 4096)
    distance = grid[0] + np.cumulative_sum(np.abs(np.diff(grid + 1j * line(grid))), include_initial=True)
    tangent = np.exp(1j * np.interp(foot, grid, np.arctan(line.deriv()(grid))))
    return np.interp(foot, grid, distance) + along, -left, tangent
