"""From positions in the plane to positions along and across the road, whose course is found from the traffic."""

from collections import defaultdict

import numpy as np
import polars as pl
from numpy.polynomial import Legendre
from numpy.typing import NDArray

from fingerprint_dag.schema import FRAME_RATE_HZ
from fingerprint_dag.trajectories.quality import Tally
from fingerprint_dag.trajectories.runs import Runs, changes, track_starts

_MOVE_FRAMES = 5
_MIN_MOVE_M = 1.0
_MAX_MOVES = 20_000
_METRES_PER_DEGREE_OF_FIT = 100
_MAX_DEGREE = 12
_MAX_SLOPE = 2.5  # about 70° off the road's mean heading
_NO_ROAD = "The traffic follows no single road, so there is no lateral position and no leaders are derived."

Vector = NDArray[np.float64]


def along_road(rows: pl.DataFrame, tally: Tally) -> pl.DataFrame:
    """With `position` and `lateral` in place of `x` and `y`.

    Where there is no single road, as in a town, `position` is each vehicle's own distance, and `x` and `y` stay.
    """
    if not {"x", "y"} <= set(rows.columns):
        return rows.drop("x", "y", strict=False)
    point = rows["x"].to_numpy() + 1j * rows["y"].to_numpy()
    track = Runs.starting(track_starts(rows)).numbers()
    lag = _MOVE_FRAMES if (track[_MOVE_FRAMES:] == track[:-_MOVE_FRAMES]).any() else 1
    starts = np.flatnonzero(track[lag:] == track[:-lag])
    starts = starts[:: len(starts) // _MAX_MOVES + 1]
    moves = point[starts + lag] - point[starts]
    if "speed" in rows.columns:
        driven = np.nansum(np.abs(rows["speed"].to_numpy()[starts])) * lag / FRAME_RATE_HZ
        if np.nansum(np.abs(moves)) < driven / 100:  # longitude and latitude
            tally.add("positions_unusable", 1, "Positions are not in metres, and are not used.")
            return rows.drop("x", "y")
    moving = np.abs(moves) > _MIN_MOVE_M * lag / _MOVE_FRAMES
    moves, middles = moves[moving], point[starts[moving]] + moves[moving] / 2

    # Doubling the angles makes the two directions of travel agree.
    heading = np.angle(np.sum(moves**2)) / 2
    turn = np.exp(-1j * (heading if heading > -np.pi / 4 else heading + np.pi))
    steep = np.abs((moves * turn).imag) > _MAX_SLOPE * np.abs((moves * turn).real)
    if steep.sum() > 0.02 * len(moves):
        tally.add("no_single_road", 1, _NO_ROAD)
        distance = np.nancumsum(np.where(changes(track), 0, np.abs(np.diff(point, prepend=point[0]))))
        vehicles = Runs.of(rows["vehicle"])
        return rows.with_columns(position=distance - vehicles.spread(distance[vehicles.starts]))
    moves, middles, point = moves[~steep] * turn, middles[~steep] * turn, point * turn
    position, lateral = _straightened(point, _slope(middles.real, moves.imag / moves.real))
    return rows.drop("x", "y").with_columns(
        position=pl.Series(position, nan_to_null=True), lateral=pl.Series(lateral, nan_to_null=True)
    )


def _slope(places: Vector, slopes: Vector) -> Legendre:
    """The road's slope against its mean heading. A fit of least absolute error ignores lane changes."""
    if not len(places):
        return Legendre([0.0])
    straight = Legendre([np.median(slopes)])
    degree = min(int(np.ptp(places) // _METRES_PER_DEGREE_OF_FIT) + 1, _MAX_DEGREE)
    if len(np.unique(places.round())) < 10 * degree:
        return straight
    curve = straight
    for _ in range(15):
        curve = Legendre.fit(places, slopes, degree, w=np.maximum(np.abs(slopes - curve(places)), 1e-4) ** -0.5)
    # Sway and noise would bend a straight road a little, so a curve has to explain much more.
    errors = [np.abs(slopes - fit(places)).mean() for fit in (straight, curve)]
    return curve if errors[1] < 0.7 * errors[0] else straight


def _straightened(point: NDArray[np.complex128], slope: Legendre) -> tuple[Vector, Vector]:
    """Each point's distance along a line with that slope, and to its right."""
    if np.isnan(point).all():
        return point.real, point.real
    grid = np.linspace(np.nanmin(point.real) - 100, np.nanmax(point.real) + 100, 4096)
    slopes = slope(np.clip(grid, *slope.domain))
    step = grid[1] - grid[0]
    height = np.cumulative_sum((slopes[1:] + slopes[:-1]) / 2 * step, include_initial=True)
    line = grid + 1j * (height + np.nanmedian(point.imag - np.interp(point.real, grid, height)))
    distance = grid[0] + np.cumulative_sum(np.abs(np.diff(line)), include_initial=True)
    tangents = (1 + 1j * slopes) / np.hypot(1, slopes)
    foot = point.real
    for _ in range(2):  # towards the foot of the perpendicular
        tangent = np.interp(foot, grid, tangents)
        offset = (point - np.interp(foot, grid, line)) * tangent.conj()
        position, foot = np.interp(foot, grid, distance) + offset.real, foot + offset.real * tangent.real
    return position, -offset.imag


def number_lanes(rows: pl.DataFrame) -> pl.DataFrame:
    """SUMO counts lanes from the right, anew on each edge. This gives a lane one number along the road, 1 leftmost.

    `new_edge` marks the rows that enter an edge, where no lane change is counted.
    """
    if "edge" not in rows.columns:
        return rows
    edge, lane = pl.col("edge"), pl.col("lane")
    rows = rows.with_columns(new_edge=(edge != edge.shift()).fill_null(False) & ~pl.Series(track_starts(rows)))
    crossings = (
        rows.select("edge", "new_edge", previous=edge.shift(), step=lane.shift() - lane)
        .filter("new_edge")
        .group_by("previous", "edge", "step")
        .len()
        .sort("len", "previous", "edge", "step", descending=True)
    )
    neighbours = defaultdict(list)
    for previous, entered, step, _ in crossings.iter_rows():
        neighbours[previous].append((entered, step))
        neighbours[entered].append((previous, -step))
    highest = dict(rows.group_by("edge").agg(lane.max()).drop_nulls().sort("edge").iter_rows())
    leftmost: dict[str, int] = {}  # for each edge, the index that lane 1 has or would have on it
    for start in highest:
        if start not in leftmost:
            offsets = _offsets(start, neighbours)
            top = max(highest[name] + offset for name, offset in offsets.items())
            leftmost |= {name: top - offset for name, offset in offsets.items()}
    return rows.with_columns(lane=edge.replace_strict(leftmost, default=None, return_dtype=pl.Int16) - lane + 1).drop(
        "edge"
    )


def _offsets(start: str, neighbours: dict[str, list[tuple[str, int]]]) -> dict[str, int]:
    """For each edge connected to `start`, what turns its lane indices into those of `start`."""
    offsets, queue = {start: 0}, [start]
    for edge in queue:
        for other, step in neighbours[edge]:
            if other not in offsets:
                offsets[other] = offsets[edge] + step
                queue.append(other)
    return offsets
