"""Rectangles that move at constant velocity: which of them come near each other, and exactly when two touch.

Points and vectors are complex numbers. By the separating axis theorem, two rectangles touch if their shadows do on
each of the four axes that their sides lie along.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.complexfloating]
Numbers = NDArray[np.floating]
Rows = NDArray[np.signedinteger]

_QUERY_BOXES = 5_000  # at a time, which bounds the memory of their pairs
_STILL = 1e-12  # in place of a rate of 0, so that "always" and "never" need no cases of their own


@dataclass(frozen=True)
class Boxes:
    centre: Vectors
    heading: Vectors  # of length 1
    velocity: Vectors
    half_length: Numbers
    half_width: Numbers

    def __getitem__(self, rows: Rows | slice) -> "Boxes":
        return Boxes(*(values[rows] for values in vars(self).values()))

    def shadow(self, axis: Vectors | complex) -> Numbers:
        """Half the extent along a unit vector."""
        heading = self.heading * np.conj(axis)
        return self.half_length * np.abs(heading.real) + self.half_width * np.abs(heading.imag)

    def bounds(self, start_s: float, end_s: float) -> Numbers:
        """The least x and y, then the greatest, of all that each covers between these times."""
        middle, way = self.centre + self.velocity * (start_s + end_s) / 2, self.velocity * (end_s - start_s) / 2
        reach = np.array([np.abs(way.real) + self.shadow(1), np.abs(way.imag) + self.shadow(1j)])
        place = np.array([middle.real, middle.imag])
        return np.concatenate([place - reach, place + reach])


def touching_times(one: Boxes, other: Boxes) -> tuple[Numbers, Numbers]:
    """When each pair starts and stops touching. The start is after the stop for those that never do."""
    offset, own_speed, other_speed, reach = _shadows(one, other)
    return _within_reach(offset, other_speed - own_speed, reach)


def share_a_spot(one: Boxes, other: Boxes, span_s: float) -> NDArray[np.bool_]:
    """False where the ground that the two cover within `span_s` of now is certainly not the same."""
    offset, own_speed, other_speed, reach = _shadows(one, other)
    return np.all(np.abs(offset) <= reach + (np.abs(own_speed) + np.abs(other_speed)) * span_s, axis=0)


def touching_lags(one: Boxes, other: Boxes, span_s: float) -> tuple[Numbers, Numbers]:
    """The least and greatest lag with which `other` touches where `one` was, with each within `span_s` of now.

    Each condition reads |offset + by_time * time + by_lag * lag| <= reach. Fourier-Motzkin elimination drops the time.
    """
    offset, own_speed, other_speed, reach = _shadows(one, other)
    zero, unit = np.zeros((1, offset.shape[1])), np.ones((1, offset.shape[1]))
    offset, reach = np.concatenate([offset, zero, zero]), np.concatenate([reach, unit * span_s, unit * span_s])
    by_time, by_lag = np.concatenate([other_speed - own_speed, unit, unit]), np.concatenate([other_speed, zero, unit])
    i, j = np.transpose(list(combinations(range(len(offset)), 2)))
    return _within_reach(
        by_time[j] * offset[i] - by_time[i] * offset[j],
        by_time[j] * by_lag[i] - by_time[i] * by_lag[j],
        np.abs(by_time[j]) * reach[i] + np.abs(by_time[i]) * reach[j] + _STILL**0.5,
    )


def intersecting(bounds: Numbers, second: Rows, asked: Rows, lags: range) -> Iterator[tuple[Rows, Rows]]:
    """Pairs of one of the `asked` and another whose bounds intersect, and whose `second` is later by one of `lags`.

    One R-tree holds all the bounds, with each period of time moved aside to ground of its own.
    """
    import shapely

    corners, stride = bounds.T.reshape(-1, 2, 2), bounds[3].max() - bounds[1].min() + 1

    def diagonals(rows: Rows | slice, period: Rows) -> np.ndarray:
        """A diagonal has the bounds of its rectangle, and is quicker to make."""
        return np.asarray(shapely.linestrings(corners[rows] + period[:, None, None] * [0, stride]))

    tree = shapely.STRtree(diagonals(slice(None), second // len(lags)))
    for own in np.array_split(asked, len(asked) // _QUERY_BOXES + 1):
        first, last = ((second[own] + lag) // len(lags) for lag in (lags[0], lags[-1]))
        own, period = np.r_[own, own[last > first]], np.r_[first, last[last > first]]
        found, other = tree.query(diagonals(own, period))
        lag = second[other] - second[own[found]]
        in_time = (lag >= lags[0]) & (lag <= lags[-1])
        yield own[found[in_time]], other[in_time]


def _shadows(one: Boxes, other: Boxes) -> tuple[Numbers, Numbers, Numbers, Numbers]:
    """On each of the four axes: how far apart the centres are, the two speeds, and the distance at which they touch."""
    axes = np.array([one.heading, one.heading * 1j, other.heading, other.heading * 1j])
    offset, own, others = (
        (vector * axes.conj()).real for vector in (other.centre - one.centre, one.velocity, other.velocity)
    )
    return offset, own, others, one.shadow(axes) + other.shadow(axes)


def _within_reach(offset: Numbers, rate: Numbers, reach: Numbers) -> tuple[Numbers, Numbers]:
    """The interval of t in which |offset + rate * t| <= reach holds in every row."""
    rate = np.where(np.abs(rate) < _STILL, _STILL, rate)
    middle, half = -offset / rate, reach / np.abs(rate)
    return (middle - half).max(axis=0), (middle + half).min(axis=0)
