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

_QUERIES_AT_ONCE = 20_000  # which bounds the memory of their pairs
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

    def bounds(self, start_s: float, end_s: float) -> Numbers:
        """The least x and y, then the greatest, of all that each covers between these times."""
        middle, way = self.centre + self.velocity * (start_s + end_s) / 2, self.velocity * (end_s - start_s) / 2
        turn = np.abs([self.heading.real, self.heading.imag])
        reach = np.abs([way.real, way.imag]) + self.half_length * turn + self.half_width * turn[::-1]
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

    Sweep and prune: boxes are sorted by x within cells, each one second in one strip of y. It takes a fifth of
    the time of shapely's R-tree, which needs an object for each box.
    """
    left, low, right, high = bounds - np.tile(bounds[:2].min(axis=1), 2)[:, None]
    first_strip, last_strip = ((side / (2 * np.mean(high - low))).astype(np.intp) for side in (low, high))
    strips, cell_m = last_strip.max() + 1, 2 * right.max()

    held, strip = _ranges(first_strip, last_strip + 1)
    cell = (second[held] * strips + strip) * cell_m  # cells lie end to end along x
    order = np.argsort(cell + left[held])
    held, strip, cell = held[order], strip[order], cell[order]
    starts, furthest = cell + left[held], np.maximum.accumulate(cell + right[held])

    queries = np.flatnonzero(np.isin(held, asked))
    for block in np.array_split(queries, len(queries) * len(lags) // _QUERIES_AT_ONCE + 1):
        block, lag = np.tile(block, len(lags)), np.repeat(lags, len(block))
        own = held[block]
        later = ((second[own] + lag) * strips + strip[block]) * cell_m
        query, near = _ranges(
            furthest.searchsorted(later + left[own]), starts.searchsorted(later + right[own], "right")
        )
        own, other = own[query], held[near]
        meet = (low[own] <= high[other]) & (low[other] <= high[own]) & (left[own] <= right[other])
        once = strip[near] == np.maximum(first_strip[own], first_strip[other])
        yield own[meet & once], other[meet & once]


def _ranges(starts: Rows, stops: Rows) -> tuple[Rows, Rows]:
    """Every number from each start up to its stop, after the index of that start."""
    counts = stops - starts
    index = np.repeat(np.arange(len(counts)), counts)
    return index, np.arange(len(index)) + (stops - counts.cumsum())[index]


def _shadows(one: Boxes, other: Boxes) -> tuple[Numbers, Numbers, Numbers, Numbers]:
    """On each of the four axes: how far apart the centres are, the two speeds, and the distance at which they touch."""
    to_own, to_others = one.heading.conj(), other.heading.conj()

    def shadows(vector: Vectors) -> Numbers:
        own, others = vector * to_own, vector * to_others
        return np.array([own.real, own.imag, others.real, others.imag])

    turn = other.heading * to_own
    cos, sin = np.abs(turn.real), np.abs(turn.imag)
    reach = [
        side
        for box, turned in ((one, other), (other, one))
        for side in (
            box.half_length + turned.half_length * cos + turned.half_width * sin,
            box.half_width + turned.half_length * sin + turned.half_width * cos,
        )
    ]
    return shadows(other.centre - one.centre), shadows(one.velocity), shadows(other.velocity), np.array(reach)


def _within_reach(offset: Numbers, rate: Numbers, reach: Numbers) -> tuple[Numbers, Numbers]:
    """The interval of t in which |offset + rate * t| <= reach holds in every row."""
    rate = np.where(np.abs(rate) < _STILL, _STILL, rate)
    middle, half = -offset / rate, reach / np.abs(rate)
    return (middle - half).max(axis=0), (middle + half).min(axis=0)
