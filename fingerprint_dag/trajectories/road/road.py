"""From positions in the plane to positions along and across the main road, which is found from the traffic."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.polynomial import Legendre
from numpy.typing import NDArray

from fingerprint_dag.sources.parts import with_series
from fingerprint_dag.trajectories.quality import QualityReport
from fingerprint_dag.trajectories.road.centre_line import (
    FEWEST_VEHICLES,
    LANE_WIDTH_M,
    centre_line,
    straightened,
)
from fingerprint_dag.trajectories.road.plane import Points, headings, points
from fingerprint_dag.trajectories.runs import Floats, Runs, by_vehicles, changes

_SURVEY_ROWS = 150_000  # the road is fitted to about this many, whatever the recording's length
_WIDEST_BEND = np.radians(68)  # from the road's mean heading; a steeper road is no polynomial y(x)
# Between the road and a vehicle that drives along it. A lane change in 3 s stays under this from 5 m/s up.
_WIDEST_ANGLE = np.radians(15)
_FURTHEST_ASIDE_M = 40  # eleven lanes from the middle of the traffic; further off is a parallel street
_SHORTEST_STRETCH_M = 20  # a vehicle that turns may point along the road for a few car lengths
_WIDEST_SWERVE_M = 5  # more than one lane, and less than two
# With this share of the driving along it, a road is all that there is. With less it takes several vehicles to find it.
_ONLY_ROAD_SHARE = 0.98
_MAIN_ROAD_SHARE = 0.5
_ONE_ROAD_ROWS = 0.9  # the rest may be on ramps
_NO_ROAD = "The traffic follows no single road, so there is no lateral position and no speed of the traffic."

Ways = NDArray[np.int8]


def is_one_road(frames: pl.DataFrame) -> bool:
    """Whether `position_m` of these cleaned frames runs along one road, and not along the arms of a junction."""
    return "x_m" not in frames or frames["lateral_m"].count() >= _ONE_ROAD_ROWS * frames["x_m"].count()


def along_own_path(rows: pl.DataFrame) -> pl.DataFrame:
    """Rows that have their `course`, with no road: `position_m` is the distance that each vehicle has driven."""
    nowhere = pl.Series("lateral_m", dtype=pl.Float32).clear(rows.height)
    off_road = pl.Series("on_road", np.zeros(rows.height, dtype=bool))
    rows = with_series(rows, rows["distance_m"].alias("position_m"), nowhere, off_road)
    rows.drop_in_place("distance_m")
    return rows


def along_road(rows: pl.DataFrame, tracks: Runs, is_traffic: bool, quality: QualityReport) -> pl.DataFrame:
    """Rows that have their `course`, with `position_m`, `lateral_m` and `on_road`.

    Off the main road, as on a side street, `position_m` goes on by the distance driven and `lateral_m` is null.
    `is_traffic` is false for trips and platoons, which show a road only if they never leave it.
    """
    survey = rows.filter(_some_tracks(tracks)) if rows.height > _SURVEY_ROWS else rows
    road = _Road().surveyed(survey) if "position_m" in rows else _main_road(survey, is_traffic)
    if road is None:
        quality.add("no_single_road", 1, _NO_ROAD if is_traffic else None)
        return along_own_path(rows)
    rows = by_vehicles(rows, road.places).drop("distance_m")
    quality.add("rows_off_main_road", rows.height - rows["on_road"].sum())
    return rows


def _some_tracks(tracks: Runs) -> NDArray[np.bool_]:
    """True on whole tracks from all over the recording, of about `_SURVEY_ROWS` rows in all."""
    every = max(min(int(tracks.lengths.sum()) // _SURVEY_ROWS, len(tracks) // 100), 1)
    return tracks.spread(np.arange(len(tracks)) % every == 0)


@dataclass(frozen=True)
class _Road:
    line: Legendre | None = None  # None where the source's own `position_m` and `lateral_m` follow the road
    turn: complex = 1  # from the source's axes to those of the line
    sides: tuple[float, ...] = (-np.inf, np.nan, np.inf)  # the least, middle and greatest lateral place of its traffic

    def surveyed(self, rows: pl.DataFrame) -> "_Road":
        """With its sides."""
        _, aside, heading = self._located(rows)
        driving = aside[(np.abs(heading.real) > np.cos(_WIDEST_ANGLE)) & ~np.isnan(aside)]
        return replace(self, sides=tuple(np.quantile(driving, [0.001, 0.5, 0.999]))) if len(driving) else self

    def places(self, rows: pl.DataFrame, tracks: Runs) -> pl.DataFrame:
        (along, aside, heading), distance = self._located(rows), rows["distance_m"].to_numpy()
        way = _longest_stretches(self._ways(heading, aside), aside, distance, tracks)
        nearest = tracks.filled(np.arange(rows.height, dtype=float), way != 0)
        joins = ~np.isnan(nearest)
        junction, position = nearest[joins].astype(np.intp), distance.copy()
        position[joins] = along[junction] + way[junction] * (distance[joins] - distance[junction])
        lateral = np.where(way != 0, aside, np.nan).astype(np.float32)
        return pl.DataFrame({"position_m": position, "lateral_m": lateral, "on_road": way != 0}, nan_to_null=True)

    def _located(self, rows: pl.DataFrame) -> tuple[Floats, Floats, Points]:
        """Each row's place along and across the road, and its heading from the road's."""
        if self.line is None:
            return rows["position_m"].to_numpy(), rows["lateral_m"].to_numpy(), headings(rows)
        along, aside, tangent = straightened(points(rows) * self.turn, self.line)
        return along, aside, headings(rows) * self.turn * tangent.conj()

    def _ways(self, heading: Points, aside: Floats) -> Floats:
        """1 or -1 where a row goes with or against the road, and 0 elsewhere."""
        left, middle, right = self.sides
        way = np.where(np.abs(heading.real) > np.cos(_WIDEST_ANGLE), np.sign(heading.real), 0)
        # A vehicle that never moves is on the road if it stands among those that drive along it.
        way[np.isnan(heading) & ~((aside < left - 2 * LANE_WIDTH_M) | (aside > right + 2 * LANE_WIDTH_M))] = 1
        way[np.abs(aside - middle) > _FURTHEST_ASIDE_M] = 0
        return way


def _main_road(rows: pl.DataFrame, is_traffic: bool) -> _Road | None:
    """The road that most of the driving follows, if there is one."""
    tracks, heading = Runs.of(rows["track"]), headings(rows)
    driven = np.abs(np.diff(rows["distance_m"].to_numpy(), prepend=0))
    driven[tracks.starts] = 0
    turn = _mean_heading(heading, driven).conjugate()
    point, stay = points(rows) * turn, changes(rows["track"].to_numpy())
    if "lane" in rows:
        stay |= changes(rows["lane"].forward_fill().fill_null(0).to_numpy())
    chosen = np.isfinite(point) & ~(np.abs((heading * turn).real) < np.cos(_WIDEST_BEND))
    for _ in range(2):
        vehicles = rows["vehicle"].filter(chosen).n_unique()
        needed = _MAIN_ROAD_SHARE if is_traffic and vehicles >= FEWEST_VEHICLES else _ONLY_ROAD_SHARE
        if not chosen.any() or driven[chosen].sum() < needed * driven[np.isfinite(point)].sum():
            return None
        line, error = centre_line(point[chosen], stay.cumsum()[chosen], vehicles)
        road = _Road(line, turn).surveyed(rows)
        on_road = road.places(rows, tracks)["on_road"].to_numpy()
        share = driven[on_road].sum() / driven.sum() if driven.any() else 1
        if share >= _ONLY_ROAD_SHARE:
            break
        chosen &= on_road  # fit it again without the side roads
    return road if share >= needed and error < LANE_WIDTH_M / 2 else None


def _mean_heading(heading: Points, driven: Floats) -> complex:
    """The axis along which most driving goes, by mean shift from the commonest heading. It points right or up."""
    known = np.flatnonzero(np.isfinite(heading))
    angle, weight = np.angle(heading[known]) % np.pi, driven[known]
    counts, edges = np.histogram(angle, 18, (0, np.pi), weights=weight)
    axis = edges[counts.argmax()] + np.pi / 36 if counts.any() else 0.0
    for _ in range(5 if counts.any() else 0):
        aside = (angle - axis + np.pi / 2) % np.pi - np.pi / 2
        axis += np.average(aside, weights=weight * (np.abs(aside) < _WIDEST_BEND))
    return complex(np.exp(1j * ((axis + np.pi / 4) % np.pi - np.pi / 4)))


def _longest_stretches(way: Floats, aside: Floats, distance: Floats, tracks: Runs) -> Ways:
    """Each track's way on its longest stretch along the road, and 0 elsewhere. A swerve does not end a stretch."""

    def stretches(way: Floats) -> tuple[Runs, Floats]:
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
