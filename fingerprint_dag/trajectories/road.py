"""From positions in the plane to positions along and across the road, whose course is found from the traffic."""

import numpy as np
import polars as pl
from numpy.polynomial import Legendre
from numpy.polynomial.legendre import legvander
from numpy.typing import NDArray

from fingerprint_dag.trajectories.plane import Points, headings, points
from fingerprint_dag.trajectories.quality import Tally
from fingerprint_dag.trajectories.runs import Runs, changes

_SAMPLE_ROWS = 10_000
_METRES_PER_DEGREE_OF_FIT = 100
_MAX_DEGREE = 16
_LANE_WIDTH_M = 3.6
_WIDEST_BEND = np.radians(68)  # from the road's mean heading
_WIDEST_ANGLE = np.radians(15)  # between the road and a vehicle that drives along it
_FURTHEST_ASIDE_M = 40
_SHORTEST_STRETCH_M = 20
_WIDEST_SWERVE_M = 5
# With this share of the driving along it, a road is all that there is. With less it takes several vehicles to find it.
_ONLY_ROAD_SHARE = 0.98
_MAIN_ROAD_SHARE = 0.5
_FEWEST_VEHICLES = 3
_NO_ROAD = "The traffic follows no single road, so there is no lateral position and no speed of the traffic."

Vector = NDArray[np.float64]
Flags = NDArray[np.bool_]


def along_own_path(rows: pl.DataFrame) -> pl.DataFrame:
    """The result of `with_course`, with no road: `position` is the distance that each vehicle has driven."""
    vehicles = Runs.of(rows["vehicle"])
    start = pl.Series(vehicles.spread(rows["distance"].to_numpy()[vehicles.starts]))
    return rows.with_columns(position=pl.col("distance") - start, lateral=pl.lit(None, pl.Float32), on_road=False)


def along_road(rows: pl.DataFrame, tracks: Runs, is_traffic: bool, tally: Tally) -> pl.DataFrame:
    """The result of `with_course`, with `position`, `lateral` and `on_road`.

    Off the main road, as on a side street, `position` goes on by the distance driven and `lateral` is null.
    `is_traffic` is false for trips and platoons, which show a road only if they never leave it.
    """
    distance = rows["distance"].to_numpy()
    if "position" in rows:  # the source gives the road
        along, aside = rows["position"].to_numpy(), rows["lateral"].to_numpy()
        way = _ways(headings(rows), aside, distance, tracks)
    elif found := _main_road(rows, tracks, is_traffic):
        along, aside, way = found
    else:
        tally.add("no_single_road", 1, _NO_ROAD if is_traffic else None)
        return along_own_path(rows)
    tally.add("rows_off_main_road", np.count_nonzero(way == 0))
    position = along_own_path(rows)["position"].to_numpy(writable=True)
    nearest = tracks.filled(np.arange(rows.height, dtype=float), way != 0)
    joins = ~np.isnan(nearest)
    junction = nearest[joins].astype(np.intp)
    position[joins] = along[junction] + way[junction] * (distance[joins] - distance[junction])
    return rows.with_columns(
        position=pl.Series(position, nan_to_null=True),
        lateral=pl.Series(np.where(way != 0, aside, np.nan), nan_to_null=True).cast(pl.Float32),
        on_road=way != 0,
    )


def _main_road(rows: pl.DataFrame, tracks: Runs, is_traffic: bool) -> tuple[Vector, Vector, NDArray[np.int8]] | None:
    """Each row's place along and across the road that most of the driving follows, and its way along it."""
    point, heading, distance = points(rows), headings(rows), rows["distance"].to_numpy()
    driven = np.abs(np.diff(distance, prepend=distance[0]))
    turn = _mean_heading(heading, driven).conjugate()
    point, heading = point * turn, heading * turn
    stay = changes(rows["track"].to_numpy()) | (
        changes(rows["lane"].forward_fill().fill_null(0).to_numpy()) if "lane" in rows else False
    )
    chosen = np.isfinite(point) & ~(np.abs(heading.real) < np.cos(_WIDEST_BEND))
    for is_last in (False, True):
        vehicles = rows["vehicle"].filter(chosen).n_unique()
        needed = _MAIN_ROAD_SHARE if is_traffic and vehicles >= _FEWEST_VEHICLES else _ONLY_ROAD_SHARE
        if not chosen.any() or driven[chosen].sum() < needed * driven[np.isfinite(point)].sum():
            return None
        line, error = _centre_line(point[chosen], stay.cumsum()[chosen], vehicles)
        along, aside, tangent = _straightened(point, line)
        way = _ways(heading * tangent.conj(), aside, distance, tracks)
        share = driven[way != 0].sum() / driven.sum() if driven.any() else 1
        if share >= _ONLY_ROAD_SHARE or is_last:
            break
        chosen &= way != 0  # fit it again without the side roads
    return (along, aside, way) if share >= needed and error < _LANE_WIDTH_M / 2 else None


def _mean_heading(heading: Points, driven: Vector) -> complex:
    """The axis along which most driving goes, by mean shift from the commonest heading. It points right or up."""
    sample = np.flatnonzero(np.isfinite(heading))
    sample = sample[:: len(sample) // _SAMPLE_ROWS + 1]
    angle, weight = np.angle(heading[sample]) % np.pi, driven[sample]
    counts, edges = np.histogram(angle, 18, (0, np.pi), weights=weight)
    axis = edges[counts.argmax()] + np.pi / 36 if counts.any() else 0.0
    for _ in range(5 if counts.any() else 0):
        aside = (angle - axis + np.pi / 2) % np.pi - np.pi / 2
        axis += np.average(aside, weights=weight * (np.abs(aside) < _WIDEST_BEND))
    return complex(np.exp(1j * ((axis + np.pi / 4) % np.pi - np.pi / 4)))


def _ways(heading: Points, aside: Vector, distance: Vector, tracks: Runs) -> NDArray[np.int8]:
    """1 or -1 on each track's longest stretch with or against the road, and 0 elsewhere. Headings are to the road."""
    way = np.where(np.abs(heading.real) > np.cos(_WIDEST_ANGLE), np.sign(heading.real), 0)
    # A vehicle that never moves is on the road if it stands among those that drive along it.
    driving = aside[(way != 0) & ~np.isnan(aside)]
    left, middle, right = np.quantile(driving, [0.001, 0.5, 0.999]) if len(driving) else (-np.inf, np.nan, np.inf)
    way[np.isnan(heading) & ~((aside < left - 2 * _LANE_WIDTH_M) | (aside > right + 2 * _LANE_WIDTH_M))] = 1
    way[np.abs(aside - middle) > _FURTHEST_ASIDE_M] = 0

    def stretches(way: Vector) -> tuple[Runs, Vector]:
        starts = changes(way)
        starts[tracks.starts] = True
        runs = Runs.starting(starts)
        return runs, np.abs(distance[runs.ends] - distance[runs.starts])

    runs, length = stretches(way)
    turns_off = (way[runs.starts] == 0) & (np.abs(aside[runs.ends] - aside[runs.starts]) > _WIDEST_SWERVE_M)
    settled = tracks.filled(way, runs.spread((length >= _SHORTEST_STRETCH_M) | turns_off))
    commonest = np.sign(tracks.sum(way)) * (2 * tracks.count(way != 0) >= tracks.lengths)
    way = np.where(np.isnan(settled), tracks.spread(commonest), settled)
    runs, length = stretches(way)
    length = np.where(way[runs.starts] != 0, length, -1)
    of_track = Runs.starting(changes(tracks.holding(runs.starts)))
    longest = length == of_track.spread(np.maximum.reduceat(length, of_track.starts))
    return (way * runs.spread(longest)).astype(np.int8)


def _centre_line(point: Points, stay: NDArray[np.integer], vehicles: int) -> tuple[Legendre, float]:
    """The line from which each vehicle keeps a constant distance while it stays in a lane, and their mean deviation."""
    domain, every = (point.real.min(), point.real.max()), len(point) // _SAMPLE_ROWS + 1
    point, stay = point[::every], np.unique(stay[::every], return_inverse=True)[1]
    if np.ptp(point.real) < 1:
        return Legendre([np.median(point.imag)], (domain[0], domain[1] + 1)), 0
    straight = _fitted(point, stay, 1, domain)
    curve = _fitted(point, stay, min(int(np.ptp(domain) // _METRES_PER_DEGREE_OF_FIT) + 2, _MAX_DEGREE), domain)
    # Sway would bend a straight road a little, and a lone vehicle's lane change would look like a bend.
    is_curved = curve[1] < 0.7 * straight[1] and (vehicles >= _FEWEST_VEHICLES or straight[1] > _LANE_WIDTH_M / 2)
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


def _projected(point: Points, line: Legendre) -> tuple[Vector, Vector, Vector]:
    """For each point, an x near the foot of its perpendicular, and its place along and left of the line there."""
    slope, foot = line.deriv(), np.clip(point.real, *line.domain)
    for is_last in (False, True):
        tangent = np.exp(1j * np.arctan(slope(foot)))
        offset = (point - foot - 1j * line(foot)) * tangent.conj()
        if not is_last:
            foot = np.clip(foot + offset.real * tangent.real, *line.domain)
    return foot, offset.real, offset.imag


def _straightened(point: Points, line: Legendre) -> tuple[Vector, Vector, Points]:
    """Each point's distance along the line and to its right, and the line's direction there."""
    foot, along, left = _projected(point, line)
    grid = np.linspace(line.domain[0], line.domain[1], 4096)
    distance = grid[0] + np.cumulative_sum(np.abs(np.diff(grid + 1j * line(grid))), include_initial=True)
    tangent = np.exp(1j * np.interp(foot, grid, np.arctan(line.deriv()(grid))))
    return np.interp(foot, grid, distance) + along, -left, tangent
