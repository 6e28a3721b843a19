"""From positions in the plane to positions along and across the road, whose course is found from the traffic."""

import numpy as np
import polars as pl
from numpy.polynomial import Legendre
from numpy.polynomial.legendre import legvander
from numpy.typing import NDArray

from fingerprint_dag.schema import FRAME_RATE_HZ
from fingerprint_dag.trajectories.quality import Tally
from fingerprint_dag.trajectories.runs import Runs, changes, track_starts

_MOVE_FRAMES = 5
_MIN_MOVE_M = 1.0
_SAMPLE_ROWS = 20_000
_METRES_PER_DEGREE_OF_FIT = 100
_MAX_DEGREE = 16
_LANE_WIDTH_M = 3.6
_MAX_SLOPE = 2.5  # about 70° off the road's mean heading
_NO_ROAD = "The traffic follows no single road, so there is no lateral position and no leaders are derived."

Vector = NDArray[np.float64]
Points = NDArray[np.complex128]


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
    starts = starts[:: len(starts) // _SAMPLE_ROWS + 1]
    moves = point[starts + lag] - point[starts]
    if "speed" in rows.columns:
        driven = np.nansum(np.abs(rows["speed"].to_numpy()[starts])) * lag / FRAME_RATE_HZ
        if np.nansum(np.abs(moves)) < driven / 100:  # longitude and latitude
            tally.add("positions_unusable", 1, "Positions are not in metres, and are not used.")
            return rows.drop("x", "y")
    moves = moves[np.abs(moves) > _MIN_MOVE_M * lag / _MOVE_FRAMES]

    # Doubling the angles makes the two directions of travel agree.
    heading = np.angle(np.sum(moves**2)) / 2
    turn = np.exp(-1j * (heading if heading > -np.pi / 4 else heading + np.pi))
    steep = np.abs((moves * turn).imag) > _MAX_SLOPE * np.abs((moves * turn).real)
    if steep.sum() > 0.02 * len(moves):
        tally.add("no_single_road", 1, _NO_ROAD)
        distance = np.nancumsum(np.where(changes(track), 0, np.abs(np.diff(point, prepend=point[0]))))
        vehicles = Runs.of(rows["vehicle"])
        return rows.with_columns(position=distance - vehicles.spread(distance[vehicles.starts]))
    stays = changes(track) | (changes(rows["lane"].fill_null(0).to_numpy()) if "lane" in rows.columns else False)
    point *= turn
    position, lateral = _straightened(point, _centre_line(point, stays.cumsum(), rows["vehicle"].n_unique()))
    return rows.drop("x", "y").with_columns(
        position=pl.Series(position, nan_to_null=True), lateral=pl.Series(lateral, nan_to_null=True)
    )


def _centre_line(point: Points, stay: NDArray[np.integer], vehicles: int) -> Legendre:
    """The line from which each vehicle keeps a constant distance for as long as it stays in a lane."""
    sample = np.flatnonzero(np.isfinite(point))
    sample = sample[:: len(sample) // _SAMPLE_ROWS + 1]
    point, stay = point[sample], np.unique(stay[sample], return_inverse=True)[1]
    if not len(point) or np.ptp(point.real) < 1:
        return Legendre([np.median(point.imag) if len(point) else 0.0])
    straight, straight_error = _fitted(point, stay, 1)
    degree = min(int(np.ptp(point.real) // _METRES_PER_DEGREE_OF_FIT) + 2, _MAX_DEGREE)
    curve, curve_error = _fitted(point, stay, degree)
    # Sway would bend a straight road a little, and a lone vehicle's lane change would look like a bend.
    is_curved = curve_error < 0.7 * straight_error and (vehicles >= 3 or straight_error > _LANE_WIDTH_M / 2)
    return curve if is_curved else straight


def _fitted(point: Points, stay: NDArray[np.integer], degree: int) -> tuple[Legendre, float]:
    """The centre line as a polynomial, and the mean distance left unexplained. Lane changes count as outliers."""
    line = Legendre(np.zeros(degree + 1), domain=(point.real.min(), point.real.max()))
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


def _projected(point: Points, line: Legendre) -> tuple[Vector, Vector, Vector]:
    """For each point, an x near the foot of its perpendicular, and its place along and left of the line there."""
    slope, foot = line.deriv(), point.real
    for is_last in (False, True):
        tangent = np.exp(1j * np.arctan(slope(foot)))
        offset = (point - foot - 1j * line(foot)) * tangent.conj()
        if not is_last:
            foot = np.clip(foot + offset.real * tangent.real, np.nanmin(point.real), np.nanmax(point.real))
    return foot, offset.real, offset.imag


def _straightened(point: Points, line: Legendre) -> tuple[Vector, Vector]:
    """Each point's distance along the line, and to its right."""
    if np.isnan(point).all():
        return point.real, point.real
    foot, along, left = _projected(point, line)
    grid = np.linspace(np.nanmin(foot), np.nanmax(foot), 4096)
    distance = grid[0] + np.cumulative_sum(np.abs(np.diff(grid + 1j * line(grid))), include_initial=True)
    return np.interp(foot, grid, distance) + along, -left
