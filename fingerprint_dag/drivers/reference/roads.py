"""The roads that a reference knows, where across them vehicles drive, and how fast when alone."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import BaseModel

from fingerprint_dag.drivers.observation.observe import Observations
from fingerprint_dag.drivers.reference.situations import unhindered, with_situations
from fingerprint_dag.drivers.reference.traits import FEWEST_VEHICLES
from fingerprint_dag.schema import RecordingInfo
from fingerprint_dag.trajectories.road.lane_lines import find_lines, nearest_line

ONE_ROUTE_RATIO = 1.25  # logs whose lengths differ by more between their quartiles share a site, but no route


class Road(BaseModel, frozen=True):
    """One carriageway."""

    lines: list[float]  # the lateral positions around which its traffic runs, one a lane
    free_speed_mps: float | None = None  # the median of its drivers where no leader is near them
    # With no site, it is known again in a recording that shares half of these passages, and in this direction.
    passages: frozenset[int] = frozenset()
    direction: int | None = None


Roads = dict[str, Road]  # by `road_key`


def survey(observations: Sequence[Observations]) -> Roads:
    """The roads that enough vehicles drove. Lines come from the traffic itself, so a source needs no lane numbers."""
    tracks, found = defaultdict(list), {}
    for one in observations:
        infos = recording_of_each(one)
        sizes = Counter(info.name for info in infos)
        # With no site, a recording is a road of its own. A trip is on none, nor are logs that see no other traffic.
        if one.info.own_sensors and not one.samples["gap_m"].count():
            sizes.clear()
        counted = np.array([not info.own_road or sizes[info.name] >= FEWEST_VEHICLES for info in infos], bool)
        vehicles = (
            with_situations(one.samples if counted.all() else one.samples.filter(counted[one.samples["vehicle"]]))
            .with_columns(free_speed=pl.when(unhindered).then("speed_mps"))
            .group_by("direction", "vehicle", maintain_order=True)
            .agg(pl.col("lateral_m").drop_nulls(), pl.col("free_speed").mean(), length=pl.col("speed_mps").sum())
        )
        keys = []
        for direction, vehicle in vehicles.select("direction", "vehicle").rows():
            info = infos[vehicle]
            keys.append(_key(info, direction) + (road_key(info.name) if info.own_road else ""))
            found[keys[-1]] = info, direction
        for (key,), own in vehicles.group_by(pl.Series(keys, dtype=pl.String)):
            tracks[key].append(own)
    tables = {key: pl.concat(tracks[key]) for key in sorted(tracks)}
    return {key: _road(table, *found[key]) for key, table in tables.items() if table.height >= FEWEST_VEHICLES}


def recording_of_each(one: Observations) -> list[RecordingInfo]:
    """Row for row with the vehicles."""
    return [one.info.joined.get(vehicle, one.info) for vehicle in one.vehicles["vehicle_id"]]


def road_numbers(one: Observations, roads: Roads) -> NDArray[np.int32]:
    """For each sample, the place of its road among `roads`, or else -1."""
    infos, numbers, known = recording_of_each(one), {key: number for number, key in enumerate(roads)}, {}
    runs, found = one.samples.select(pl.struct("vehicle", "direction").rle()).to_series().struct.unnest(), []
    for vehicle, direction in runs["value"].struct.unnest().rows():
        if (way := ((info := infos[vehicle]).name, direction)) not in known:
            known[way] = numbers.get(_key(info, direction), -1)
            if info.passages and known[way] < 0:
                known[way] = _same_traffic(set(info.passages), direction, roads)
        found.append(known[way])
    return np.repeat(np.array(found, np.int32), runs["len"].to_numpy())


def place(samples: pl.DataFrame, road: NDArray[np.int32], roads: Roads) -> pl.DataFrame:
    """For each sample: the numbers of its `road` and `line` (else -1), `offset_m` from that, and `road_speed_mps`."""
    lateral, listed = samples["lateral_m"].to_numpy(), list(roads.values())
    line, (offset, speed) = np.full(len(road), -1), np.full((2, len(road)), np.nan)
    for number in np.unique(road[road >= 0]):
        rows, known = road == number, listed[number]
        speed[rows] = known.free_speed_mps or np.nan
        if known.lines:
            nearest, offset[rows] = nearest_line(np.array(known.lines), lateral[rows])
            line[rows] = nearest * len(roads) + number
    return pl.DataFrame({"road": road, "line": line, "offset_m": offset, "road_speed_mps": speed}, nan_to_null=True)


def road_key(name: str) -> str:
    """A saved reference keeps only a digest of a road's name, which may come from a folder named after a person."""
    return hashlib.sha256(name.encode()).hexdigest()[:16]


def _key(info: RecordingInfo, direction: int) -> str:
    """That of a site's road. References of format 2 also have it for a road with no site."""
    return road_key(f"{info.site}/{info.own_road}/{direction}" if info.own_road else f"{info.site}/{direction}")


def _same_traffic(passages: set[int], direction: int, roads: Roads) -> int:
    """The road that shares most of the passages of the smaller recording, if that is half and no mere handful."""
    shares = {
        number: len(passages & road.passages) / max(min(len(passages), len(road.passages)), FEWEST_VEHICLES)
        for number, road in enumerate(roads.values())
        if road.direction == direction
    }
    return max((number for number, share in shares.items() if share >= 0.5), key=shares.__getitem__, default=-1)


def _road(tracks: pl.DataFrame, info: RecordingInfo, direction: int) -> Road:
    speeds = tracks["free_speed"].drop_nulls().to_numpy()
    shorter, longer = np.quantile(tracks["length"], [0.25, 0.75])
    one_route = not info.own_sensors or longer <= ONE_ROUTE_RATIO * shorter
    return Road(
        lines=find_lines(tracks["lateral_m"].explode().drop_nulls().to_numpy()),
        free_speed_mps=float(np.median(speeds)) if one_route and len(speeds) >= FEWEST_VEHICLES else None,
        passages=frozenset(info.passages),
        direction=direction,
    )
