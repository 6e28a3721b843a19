"""The recorded stretch of road as a SUMO scenario: its through lanes, real arrivals and downstream speeds.

Ramps and short lanes are not built. A vehicle from one appears where it first entered a through lane, and one bound for
one must reach the lane and the place at which it left. A recording may begin behind traffic that it does not show, so
a row of pace cars leads the way, at the mean speed of whoever was in front.
"""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self
from xml.etree.ElementTree import Element

import polars as pl

from fingerprint_dag.calibration.driving import OPTIONS, Simulated, drive
from fingerprint_dag.calibration.vehicle_types import DISTRIBUTION, SUMO_CLASSES, TYPES_FILE, write_types
from fingerprint_dag.drivers.observation.samples import SAMPLE_FRAMES, SAMPLE_S
from fingerprint_dag.schema import Recording
from fingerprint_dag.settings.observation import ObservationSettings
from fingerprint_dag.sources.simulation.programs import add, write_network, write_xml
from fingerprint_dag.trajectories.traffic.context import context_blocks

SCENARIO_FILES = {
    "net-file": "road.net.xml",
    "route-files": "arrivals.rou.xml",
    "additional-files": "downstream.add.xml",
}
CONFIGURATION_FILE = "scenario.sumocfg"
THROUGH_SHARE = 0.8  # of the stretch, which a through lane covers
EDGE_M = 30  # a vehicle that appears or vanishes this near an end of the stretch came or went by that end
ENTRY_S = 2  # the longest that a vehicle is traced back
SIGN_STEPS = 4  # samples that share one downstream speed
CRAWLING_MPS, OPEN_MPS = 0.1, 100  # limits that stand for a queue, and for none
# SUMO gives a car near the exit a new downstream speed within one step, and would report that as emergency braking.
NO_BRAKING_WARNINGS = {"emergencydecel.warning-threshold": 2}
SUMO_LENGTH_M = 5.0
PACE_CAR = {"sigma": 0, "speedFactor": "norm(10,0)", "lcSpeedGain": 0, "lcKeepRight": 0, "lcCooperative": -1}


@dataclass(frozen=True)
class Stretch:
    """Each `vehicle` of `samples` is one unbroken passage. Lane 0 is the rightmost."""

    samples: pl.DataFrame
    length_m: float
    lanes: int
    first_frame: int

    @classmethod
    def of(cls, recording: Recording, settings: ObservationSettings) -> Self | None:
        """Of a recording with one direction. None where no lane runs all through it."""
        frame, lane, position = pl.col("frame"), pl.col("lane"), pl.col("position_m")
        first_frame = recording.frames.select(frame.min()).item()
        is_through = ~lane.is_in(recording.info.ramp_lanes) & ~pl.col("on_ramp").fill_null(False)
        rows = pl.concat(
            block.with_columns(lane.forward_fill().over("track"))  # through junctions
            .filter((frame - first_frame) % SAMPLE_FRAMES == 0, is_through)
            .select("track", "frame", "position_m", "lateral_m", "speed_mps", "lane", "length_m")
            .drop_nulls(["position_m", "speed_mps"])
            for block in context_blocks(recording, settings)
        ).with_columns(position - position.min())
        length = rows.select(position.quantile(0.99)).item() or 0
        rows = rows.filter((position.max() - position.min()).over("lane") >= THROUGH_SHARE * length, position <= length)
        if rows.is_empty() or length < 4 * EDGE_M:
            return None
        samples = rows.select(
            vehicle=((frame.diff() != SAMPLE_FRAMES) | (pl.col("track").diff() != 0))
            .fill_null(False)
            .cum_sum()
            .cast(pl.Int64),
            step=((frame - first_frame) // SAMPLE_FRAMES).cast(pl.Int64),
            position_m=position,
            speed_mps=pl.col("speed_mps").cast(pl.Float64).clip(0),
            lane=pl.struct(pl.col("lateral_m").median().over("lane"), lane)
            .rank("dense", descending=True)
            .cast(pl.Int64)
            - 1,
            length_m=pl.col("length_m").cast(pl.Float64).fill_null(settings.assumed_length_m),
        )
        return cls(samples, length, rows["lane"].n_unique(), first_frame)

    @property
    def steps(self) -> int:
        return self.samples.select(pl.col("step").max() + 1).item()

    def write(self, folder: Path, limit_mps: float) -> None:
        """All but the drivers."""
        self._write_road(folder / SCENARIO_FILES["net-file"], limit_mps)
        self._write_arrivals(folder / SCENARIO_FILES["route-files"])
        self._write_downstream(folder / SCENARIO_FILES["additional-files"])
        configuration = Element("configuration")
        for option, value in (_inputs(Path(), Path(TYPES_FILE)) | OPTIONS | NO_BRAKING_WARNINGS).items():
            add(configuration, option, value=value)
        write_xml(configuration, folder / CONFIGURATION_FILE)

    def drive(self, scenario: Path, types: pl.DataFrame, seed: int, steps: int) -> Simulated:
        """The first steps of the scenario that was written there, with drivers drawn from these types."""
        with TemporaryDirectory() as temporary:
            lengths = write_types(types, file := Path(temporary, TYPES_FILE))
            driven = drive(file.parent, _inputs(scenario, file) | {"seed": seed, "end": steps * SAMPLE_S})
        samples = driven.samples.filter(pl.col("position_m").is_between(0, self.length_m)).with_columns(
            length_m=pl.col("type").replace_strict(lengths, return_dtype=pl.Float64).fill_null(SUMO_LENGTH_M),
        )
        return driven._replace(samples=samples)

    def _write_road(self, path: Path, limit_mps: float) -> None:
        """The entry and the exit are too short to drive along.

        On the open entry, SUMO need not raise a slow driver's desired speed to the one at which they arrive. On a long
        exit, the downstream speed would become everybody's desired one, which costs capacity and causes a jam.
        """
        nodes, edges, types = map(Element, ("nodes", "edges", "types"))
        for name, x in {"entry": -1, "start": 0, "end": self.length_m, "gone": self.length_m + 1}.items():
            add(nodes, "node", id=name, x=round(x, 2), y=0)
        road = add(types, "type", id="road", numLanes=self.lanes, speed=limit_mps)
        for kind in SUMO_CLASSES.values():  # with these, a sign's speed is not multiplied by a driver's factor
            add(road, "restriction", vClass=kind, speed=limit_mps)
        add(edges, "edge", id="entry", numLanes=self.lanes, speed=OPEN_MPS, **{"from": "entry", "to": "start"})
        add(edges, "edge", id="stretch", type="road", **{"from": "start", "to": "end"})
        add(edges, "edge", id="exit", type="road", **{"from": "end", "to": "gone"})
        write_network(path, node=nodes, edge=edges, type=types)

    def _write_arrivals(self, path: Path) -> None:
        routes = Element("routes")
        add(routes, "route", id="through", edges="entry stretch exit")
        self._add_pace_cars(routes)
        step, position, speed, lane = map(pl.col, ("step", "position_m", "speed_mps", "lane"))
        # Those that were first seen near the start are traced back to it.
        entered_s = step.first() * SAMPLE_S - position.first() / speed.first()
        enters = (position.first() < EDGE_M) & (position.first() < ENTRY_S * speed.first()) & (entered_s >= 0)
        leaves = (position.last() < self.length_m - EDGE_M) & (step.last() < self.steps - 1)
        passages = self.samples.group_by(id="vehicle").agg(
            depart=pl.when(enters).then(entered_s).otherwise(step.first() * SAMPLE_S).round(1),
            departEdge=(~enters).cast(pl.Int8),
            departLane=lane.first(),
            departPos=pl.when(enters).then(0).otherwise(position.first()).round(2),
            departSpeed=speed.first().round(2),
            arrivalEdge=pl.when(leaves).then(1),
            arrivalLane=pl.when(leaves).then(lane.last()),
            arrivalPos=pl.when(leaves).then(position.last()).round(2),
            # Later arrivals wait for the gap that their drawn driver wants. Braking for it would start a jam.
            insertionChecks=pl.when(step.first() > 0)
            .then(pl.lit("collision leaderGap followerGap"))
            .otherwise(pl.lit("collision")),
        )
        for attributes in passages.sort("depart", "id").iter_rows(named=True):
            add(routes, "vehicle", type=DISTRIBUTION, route="through", **attributes)
        write_xml(routes, path)

    def _add_pace_cars(self, routes: Element) -> None:
        position = pl.col("position_m")
        front = self.samples.filter(position == position.max().over("step")).sort("step")
        front = front.filter(position.cum_max() < self.length_m - 2 * EDGE_M)
        if front.is_empty():
            return
        start, speed = front.select(position.first() + EDGE_M, pl.col("speed_mps").mean().clip(CRAWLING_MPS)).row(0)
        add(routes, "vType", id="pace", maxSpeed=round(speed, 2), **PACE_CAR)
        departure = {
            "depart": 0,
            "departEdge": 1,
            "departPos": round(start, 2),
            "departSpeed": "desired",
            "insertionChecks": "none",
        }
        for lane in range(self.lanes):
            add(routes, "vehicle", id=f"{lane}_pace", type="pace", route="through", departLane=lane, **departure)

    def _write_downstream(self, path: Path) -> None:
        speeds = (
            self.samples.filter(pl.col("position_m") > self.length_m - EDGE_M)
            .group_by("lane", period=pl.col("step") // SIGN_STEPS)
            .agg(pl.col("speed_mps").mean().clip(CRAWLING_MPS).round(2))
        )
        signs, known = Element("additional"), {(lane, period): speed for lane, period, speed in speeds.iter_rows()}
        for lane in range(self.lanes):
            sign = add(signs, "variableSpeedSign", id=f"downstream_{lane}", lanes=f"exit_{lane}")
            for period in range(self.steps // SIGN_STEPS + 2):
                add(sign, "step", time=period * SIGN_STEPS * SAMPLE_S, speed=known.get((lane, period), OPEN_MPS))
        write_xml(signs, path)


def _inputs(scenario: Path, types: Path) -> dict[str, object]:
    files = {option: scenario / name for option, name in SCENARIO_FILES.items()}
    return {**files, "additional-files": f"{types},{files['additional-files']}", "eager-insert": "true"}


def with_neighbours(samples: pl.DataFrame) -> pl.DataFrame:
    """With the gaps ahead and behind, and the lanes `moved` to the left since the sample before."""
    lane_now, position = ("step", "lane"), pl.col("position_m")
    gap = ((position - pl.col("length_m")).shift(-1) - position).over(lane_now, order_by="position_m")
    return samples.with_columns(gap_m=gap, moved=pl.col("lane").diff().over("vehicle").fill_null(0)).with_columns(
        lag_gap_m=pl.col("gap_m").shift().over(lane_now, order_by="position_m")
    )
