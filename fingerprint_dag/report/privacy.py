"""What a page leaves out since it is sent on: the names of folders, and the places where people live and work."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl
import polars.selectors as cs
from numpy.typing import NDArray
from scipy.spatial import KDTree

from fingerprint_dag.report.data import ReportData
from fingerprint_dag.schema import Recording, RecordingInfo
from fingerprint_dag.sources.geodesy import DEGREE_M, EARTH_RADIUS_M, square_of
from fingerprint_dag.trajectories.runs import Runs

SQUARE_SHARE = 0.5  # of the radius: the side of the square within which a circle does not tell ends apart
SPHERE_ERROR = 1.01  # no length on this sphere is further than this from the ellipsoid's
# The slashes of a run that is named by its date are no folders.
FOLDERS = re.compile(r"^(?:.*/)?(?=[^/]* run \d+/\d+/\d+[^/]*$)|^.*/", re.S)


def trip_ends(frames: pl.DataFrame) -> pl.DataFrame:
    """The first and last fix of each track. Parking ends a track, so that is among them."""
    track = pl.col("track")
    fixes = frames.select("track", "latitude", "longitude").drop_nulls()
    return fixes.filter(track.ne_missing(track.shift()) | track.ne_missing(track.shift(-1))).drop("track")


@dataclass(frozen=True)
class PrivacyZones:
    """Circles that hide all within `radius_m` of these `ends`, from every trip that passes.

    The centre of a circle can be worked out from the paths that stop at its edge. So each is drawn around the middle
    of the grid's square that holds the end (spatial cloaking), and wide enough for any end in that square.
    """

    ends: pl.DataFrame
    radius_m: float

    def allow(self, places: pl.DataFrame, clearance_m: NDArray[np.float64] | float = 0) -> NDArray[np.bool_]:
        """For each `latitude` and `longitude`, whether it lies this far outside every circle."""
        if not self.radius_m:
            return np.ones(places.height, bool)
        distances, _ = self._centres.query(_in_space(places))
        return np.asarray(distances > _reach_m(self.radius_m) + SPHERE_ERROR * clearance_m)

    @cached_property
    def _centres(self) -> KDTree:
        return KDTree(np.unique(_cloaked(self.ends, self.radius_m), axis=0))


def between_ends(frames: pl.DataFrame, radius_m: float) -> pl.Series:
    """Whether each frame comes after its track has left the circle of its start, and before it enters that of its end.

    An event ties a trip to the map. From there, the turns and the distance that its speed shows would lead to the door.
    """
    tracks, places = Runs.of(frames["track"]), _in_space(frames)
    fixes, outside = pl.col("latitude", "longitude").drop_nulls(), {}
    for name, end in {"start": fixes.first(), "end": fixes.last()}.items():
        centres = _cloaked(frames.group_by("track", maintain_order=True).agg(end), radius_m)
        outside[name] = np.linalg.norm(places - centres[tracks.numbers()], axis=1) > _reach_m(radius_m)
    between = pl.col("start").cum_max() & pl.col("end").cum_max(reverse=True)
    is_public = (between | (pl.col("latitude").count() == 0)).over("track")
    return frames.select("track", "latitude", **outside).select(is_public).to_series()


def _cloaked(ends: pl.DataFrame, radius_m: float) -> NDArray[np.float64]:
    """The centre of each end's circle."""
    square_m = radius_m * SQUARE_SHARE
    latitude = (pl.col("north") + 0.5) * square_m / DEGREE_M
    longitude = (pl.col("east") + 0.5) * square_m / DEGREE_M / latitude.radians().cos()
    return _in_space(ends.select(square_of(square_m)).select(latitude=latitude, longitude=longitude))


def _reach_m(radius_m: float) -> float:
    return SPHERE_ERROR * radius_m * (1 + SQUARE_SHARE / math.sqrt(2))


def _in_space(places: pl.DataFrame) -> NDArray[np.float64]:
    latitude, longitude = pl.col("latitude").radians(), pl.col("longitude").radians()
    axes = {"x": latitude.cos() * longitude.cos(), "y": latitude.cos() * longitude.sin(), "z": latitude.sin()}
    return places.select(**axes).to_numpy() * EARTH_RADIUS_M


def without_folders(data: ReportData) -> ReportData:
    """`anna/trip` and `bert/trip` become `trip (1)` and `trip (2)`, and so do the vehicles that are named after them.

    Every table keeps its order.
    """
    names = _bare_names(pl.concat([data.drivers["recording"], data.quality["recording"]]).drop_nulls().unique())
    if not names:
        return data
    ids = {
        vehicle: names[name] + vehicle.removeprefix(name)
        for name, vehicle in data.drivers["recording", "vehicle_id"].rows()
        if name in names and vehicle.startswith(name)
    }

    def in_table(table: pl.DataFrame, ids: dict[str, str] = ids) -> pl.DataFrame:
        named = cs.by_name("recording", require_all=False).replace(names)
        return table.rechunk().with_columns(named, cs.ends_with("vehicle_id").replace(ids))

    def in_info(info: RecordingInfo) -> RecordingInfo:
        joined = {ids.get(vehicle, vehicle): in_info(own) for vehicle, own in info.joined.items()}
        return info.model_copy(update={"name": names.get(info.name, info.name), "joined": joined})

    def in_recording(one: Recording) -> Recording:
        own = {vehicle: ids[vehicle] for vehicle in one.vehicles["vehicle_id"] if vehicle in ids}
        return Recording(in_info(one.info), in_table(one.frames, own), in_table(one.vehicles, own))

    tables = {name: in_table(table) for name, table in vars(data).items() if isinstance(table, pl.DataFrame)}
    return replace(data, recordings=lambda: map(in_recording, data.recordings()), **tables)  # type: ignore[arg-type]


def _bare_names(names: Iterable[str]) -> dict[str, str]:
    """For each name that has folders, one without them that no other recording has."""
    taken, numbers, renamed = set(names), Counter[str](), {}
    for name in sorted(taken):
        if (bare := FOLDERS.sub("", name, count=1)) != name:
            numbers[bare] += 1
            while (new := f"{bare} ({numbers[bare]})") in taken:
                numbers[bare] += 1
            renamed[name] = new
    return renamed
