"""The built-in fleet's town: a grid of streets and motorways, and routes through it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

LINES = 25  # roads in each direction
BLOCK_M = 500
LIMITS_KMH = np.resize([50, 30, 60, 50, 100, 50, 30, 60], LINES)
MOTORWAY_KMH = 100
# Where trips start and end. A junction is its column + 1j * its row.
YARDS = np.add.outer([6, 11, 18], [6j, 13j, 18j]).ravel()
HOMING_S = 180  # so long before its end, a drive heads for the nearest yard
CORNER_M = 41  # the length over which a turn is rounded, which gives it a radius of 14 m at its tightest
STOP_LINE_M = 25  # before the middle of a junction

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Route:
    """A point about every metre."""

    place: NDArray[np.complex128]  # metres east + 1j * metres north
    limit_kmh: NDArray[np.integer]
    stop_lines: NDArray[np.integer]  # the point before each junction
    stop_chance: Floats  # at each of those
    hazard: Floats  # how many times as often as at a usual junction something comes as a surprise there


@dataclass(frozen=True)
class Town:
    lines_m: Floats  # where each road lies, the same to the east and to the north
    stop_chance: Floats  # [column, row]
    hazard: Floats  # [column, row]

    @classmethod
    def draw(cls, random: np.random.Generator) -> Self:
        lines_m = (np.arange(LINES) - LINES // 2 + random.uniform(-0.25, 0.25, LINES)) * BLOCK_M
        black_spots = random.random((LINES, LINES)) < 0.03
        return cls(lines_m, random.choice([0.1, 0.3, 0.6], (LINES, LINES)), np.where(black_spots, 15.0, 0.6))

    def walk(self, start: complex, seconds: float, motorway: float, random: np.random.Generator) -> list[complex]:
        """The junctions of a drive of about this long, to a yard. `motorway` is the liking for it, from 0 to 1."""
        junctions, way = [start], 1j ** random.integers(4)
        while seconds > HOMING_S or len(junctions) < 3 or junctions[-1] not in YARDS:
            here, ways = junctions[-1], way * np.array([1, 1j, -1j])
            fast = _limit_kmh(np.full(3, here), ways) == MOTORWAY_KMH
            odds = np.array([5.0, 1, 1]) * np.where(fast, [1 + 8 * motorway, *[20 * motorway**2 + 1e-6] * 2], 1)
            odds *= [0 <= each.real < LINES and 0 <= each.imag < LINES for each in here + ways]
            if seconds <= HOMING_S:
                blocks = (here + ways)[:, None] - YARDS
                odds *= 1e-6 ** (np.abs(blocks.real) + np.abs(blocks.imag)).min(axis=1)
            else:
                odds *= [1e-6 if each in junctions else 1 for each in here + ways]
            way = random.choice(ways, p=odds / odds.sum())
            junctions.append(here + way)
            limit_kmh = float(_limit_kmh(np.array(here), np.array(way)))
            seconds -= BLOCK_M / (0.9 * limit_kmh / 3.6) + 16 * (limit_kmh < MOTORWAY_KMH)
        return junctions

    def route(self, junctions: list[complex]) -> Route:
        nodes = np.array(junctions)
        column, row = nodes.real.round().astype(int), nodes.imag.round().astype(int)
        corners = self.lines_m[column] + 1j * self.lines_m[row]
        along = np.append(0, np.abs(np.diff(corners)).cumsum())
        place = np.convolve(np.interp(np.arange(along[-1]), along, corners), np.ones(CORNER_M) / CORNER_M, "valid")
        bent = place + 150 * (np.sin(place.imag / 700) + 1j * np.sin(place.real / 900))  # no road is quite straight
        limit_kmh, middles = _limit_kmh(nodes[:-1], np.diff(nodes)), along[1:-1].astype(int) - CORNER_M // 2
        # Nothing crosses a motorway, and a street passes under it.
        level = np.minimum(limit_kmh[:-1], limit_kmh[1:]) < MOTORWAY_KMH
        inner = column[1:-1][level], row[1:-1][level]
        limits = limit_kmh[np.searchsorted(middles, np.arange(len(place)))]
        return Route(bent, limits, middles[level] - STOP_LINE_M, self.stop_chance[inner], self.hazard[inner])


def _limit_kmh(start: NDArray[np.complex128], way: NDArray[np.complex128]) -> NDArray[np.integer]:
    return LIMITS_KMH[np.where(np.abs(way.real) > 0.5, start.imag, start.real).round().astype(int)]
