"""The roads that a reference knows, where across them vehicles drive, and how fast when alone."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import polars as pl
from pydantic import BaseModel

from fingerprint_dag.drivers.observation.observe import Observations
from fingerprint_dag.drivers.reference.situations import unhindered, with_situations
from fingerprint_dag.drivers.reference.traits import FEWEST_VEHICLES
from fingerprint_dag.schema import RecordingInfo
from fingerprint_dag.trajectories.road.lane_lines import find_lines, nearest_line


class Road(BaseModel, frozen=True):
    """One carriageway."""

    lines: list[float]  # the lateral positions around which its traffic runs, one a lane
    free_speed_mps: float | None = None  # the median of its drivers where no leader is near them


Roads = dict[str, Road]  # by `road_key`


def survey(observations: Sequence[Observations]) -> Roads:
    """The roads that enough vehicles drove. Lines come from the traffic itself, so a source needs no lane numbers."""
    tracks = defaultdict(list)
    for one in observations:
        vehicles = (
            with_situations(one.samples)
            .with_columns(free_speed=pl.when(unhindered).then("speed_mps"))
            .group_by("direction", "vehicle", maintain_order=True)
            .agg(pl.col("lateral_m").drop_nulls(), pl.col("free_speed").mean())
        )
        for (direction,), own in vehicles.group_by("direction"):
            tracks[_key(one.info, direction)].append(own)
    tables = {key: pl.concat(tracks[key]) for key in sorted(tracks)}
    return {key: _road(table) for key, table in tables.items() if table.height >= FEWEST_VEHICLES}


def place(samples: pl.DataFrame, info: RecordingInfo, roads: Roads) -> pl.DataFrame:
    """For each sample: the numbers of its `road` and `line` (else -1), `offset_m` from that, and `road_speed_mps`."""
    direction, lateral = (samples[name].to_numpy() for name in ("direction", "lateral_m"))
    (road, line), (offset, speed) = np.full((2, len(lateral)), -1), np.full((2, len(lateral)), np.nan)
    for way in np.unique(direction):
        if (key := _key(info, way)) in roads:
            rows = direction == way
            road[rows] = number = list(roads).index(key)
            speed[rows] = roads[key].free_speed_mps or np.nan
            if roads[key].lines:
                nearest, offset[rows] = nearest_line(np.array(roads[key].lines), lateral[rows])
                line[rows] = nearest * len(roads) + number
    return pl.DataFrame({"road": road, "line": line, "offset_m": offset, "road_speed_mps": speed}, nan_to_null=True)


def road_key(name: str) -> str:
    """A saved reference keeps only a digest of a road's name, which may come from a folder named after a person."""
    return hashlib.sha256(name.encode()).hexdigest()[:16]


def _key(info: RecordingInfo, direction: int) -> str:
    return road_key(f"{info.site}/{info.own_road}/{direction}" if info.own_road else f"{info.site}/{direction}")


def _road(tracks: pl.DataFrame) -> Road:
    speeds = tracks["free_speed"].drop_nulls().to_numpy()
    return Road(
        lines=find_lines(tracks["lateral_m"].explode().drop_nulls().to_numpy()),
        free_speed_mps=float(np.median(speeds)) if len(speeds) >= FEWEST_VEHICLES else None,
    )
