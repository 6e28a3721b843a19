"""Draw drivers, and send them down a freeway in SUMO. A bottleneck beyond the study section sends waves back up it."""

from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.schema import FRAME_RATE_HZ, METRES_PER_FOOT
from fingerprint_dag.sources.parts import CLASS_CODES
from fingerprint_dag.sources.simulation.programs import add, run_program, write_network, write_xml

LANES = 5
LANE_WIDTH_M = 12 * METRES_PER_FOOT
STUDY_LENGTH_M = 640  # that of US-101
MARGIN_M = 25  # recorded at each end of the study section, for the smoothing to run in
RUSH_AND_LULL_VEHICLES = (360, 170)
# Where each edge starts and ends.
EDGES = {
    "approach": (-350, -MARGIN_M),
    "study": (-MARGIN_M, STUDY_LENGTH_M + MARGIN_M),
    "exit": (STUDY_LENGTH_M + MARGIN_M, STUDY_LENGTH_M + 80),
    "bottleneck": (STUDY_LENGTH_M + 80, STUDY_LENGTH_M + 160),
}
EVERY_DRIVER = {"carFollowModel": "IDM", "speedDev": 0, "lcKeepRight": 0, "lcOvertakeRight": 1}
# With its usual checks, SUMO lets drivers in only behind long gaps, and the road never fills.
ENTRY = {"departLane": "free", "departSpeed": "avg", "insertionChecks": "collision"}
# Everyone misjudges gaps and speeds by an amount that drifts, so that a driver's spacing varies as a real one's does.
PERCEPTION = {
    "probability": 1,
    "initialAwareness": 0.5,
    "errorTimeScaleCoefficient": 30,
    "errorNoiseIntensityCoefficient": 0.7,
    "headwayErrorCoefficient": 0.75,
    "speedDifferenceErrorCoefficient": 0.1,
}
TRUCK_SHARE = 0.03
# The correlation of each habit with aggressiveness. The rest of a habit is personal, and independent of the others.
LOADING = 0.8


@dataclass(frozen=True)
class Traffic:
    """The conditions that a population is driven in."""

    speed_limit_mps: float = 18.5
    arrivals_per_s: tuple[float, float] = (2.4, 1.35)  # in a rush, and in the lull after it
    # The bottleneck's speed limit cycles through four phases, each drawn between these. None leaves the road open.
    bottleneck_mps: tuple[tuple[float, float], ...] | None = ((16, 20), (8, 13), (0.3, 1.5), (12, 16))


STOP_AND_GO = Traffic()
FREE = Traffic(arrivals_per_s=(0.9, 0.9), bottleneck_mps=None)
CONGESTED = Traffic(arrivals_per_s=(2.4, 2.4), bottleneck_mps=((4, 7), (7, 11), (0.3, 1.5), (7, 11)))
FAST = Traffic(speed_limit_mps=34, arrivals_per_s=(1.8, 1.1), bottleneck_mps=None)


def draw_population(vehicles: int, random: np.random.Generator) -> pl.DataFrame:
    """One row a vehicle. Aggressiveness is a standard normal; `vType` holds what SUMO is told, under SUMO's names."""
    aggressiveness = random.standard_normal(vehicles)
    truck = random.random(vehicles) < TRUCK_SHARE

    def habit(median: float | NDArray[np.float64], spread: float) -> NDArray[np.float64]:
        """A log-normal parameter that rises with aggressiveness, or falls with it if `spread` is negative."""
        leaning = LOADING * aggressiveness + np.sqrt(1 - LOADING**2) * random.standard_normal(vehicles)
        return median * np.exp(spread * leaning.clip(-3, 3))

    length = np.where(truck, random.uniform(7.5, 16, vehicles), random.normal(4.7, 0.6, vehicles).clip(3.3, 6.7))
    width = np.where(truck, 2.6, random.normal(1.9, 0.25, vehicles).clip(1.4, 2.5))
    types = pl.DataFrame(
        {
            "length": length,
            "width": width,
            "tau": habit(np.where(truck, 1.2, 0.78), -0.33),
            "minGap": habit(2.3, -0.25),
            "accel": habit(np.where(truck, 0.9, 1.6), 0.25),
            "decel": habit(np.where(truck, 1.8, 2.3), 0.2),
            "speedFactor": habit(np.where(truck, 0.9, 1.0), 0.08),
            "lcSpeedGain": habit(np.where(truck, 0.4, 1.2), 0.8),
            "lcAssertive": habit(1.6, 0.25),
        }
    )
    return pl.DataFrame(
        {
            "number": np.arange(1, vehicles + 1),
            "aggressiveness": aggressiveness.round(4),
            "v_Class": np.where(truck, CLASS_CODES["truck"], CLASS_CODES["car"]),
            "vType": types.select(pl.all().round(3)).to_struct(),
        }
    )


def drive_freeway(
    population: pl.DataFrame, traffic: Traffic, random: np.random.Generator, folder: Path
) -> pl.DataFrame:
    """Exact positions by `number` and `frame`: `along_m` from the start of the section, `across_m` from the left."""
    _write_road(traffic, folder)
    _write_arrivals(population, traffic, random, folder / "arrivals.xml")
    _write_bottleneck(population.height, traffic, random, folder / "bottleneck.xml")
    (folder / "recorded.txt").write_text("edge:study\n")
    run_program(
        "sumo",
        folder,
        {
            "net-file": "road.xml",
            "route-files": "arrivals.xml",
            "additional-files": "bottleneck.xml",
            "step-length": 1 / FRAME_RATE_HZ,
            "seed": random.integers(2**31),
            "lanechange.duration": 4,
            "time-to-teleport": -1,
            "route-steps": 1,  # errors of perception pile up between loading a vehicle and letting it in
            "collision.action": "none",
            "fcd-output": "positions.parquet",
            "fcd-output.attributes": "x,y",
            "fcd-output.filter-edges.input-file": "recorded.txt",
            "precision": 3,
            "no-step-log": "true",
            **{f"device.driverstate.{name}": value for name, value in PERCEPTION.items()},
        },
    )
    return (
        pl.read_parquet(folder / "positions.parquet")
        .drop_nulls("vehicle_id")
        .select(
            number=pl.col("vehicle_id").cast(pl.Int64),
            frame=(pl.col("timestep_time") * FRAME_RATE_HZ).round().cast(pl.Int64),
            along_m=pl.col("vehicle_x").cast(pl.Float64),
            across_m=-pl.col("vehicle_y").cast(pl.Float64),
        )
        .sort("number", "frame")
    )


def _write_road(traffic: Traffic, folder: Path) -> None:
    nodes, edges = Element("nodes"), Element("edges")
    for x in sorted({x for ends in EDGES.values() for x in ends}):
        add(nodes, "node", id=x, x=x, y=0)
    for name, (start, end) in EDGES.items():
        ends = {"from": start, "to": end}
        add(edges, "edge", id=name, numLanes=LANES, width=LANE_WIDTH_M, speed=traffic.speed_limit_mps, **ends)
    write_network(folder / "road.xml", node=nodes, edge=edges)


def _write_arrivals(population: pl.DataFrame, traffic: Traffic, random: np.random.Generator, path: Path) -> None:
    routes = Element("routes")
    add(routes, "route", id="through", edges=" ".join(EDGES))
    rates = np.resize(np.repeat(traffic.arrivals_per_s, RUSH_AND_LULL_VEHICLES), population.height)
    times = random.exponential(1 / rates).cumsum().round(1)
    for number, habits, time in zip(population["number"], population["vType"], times, strict=True):
        add(routes, "vType", id=number, **EVERY_DRIVER, **habits)
        add(routes, "vehicle", id=number, type=number, route="through", depart=time, **ENTRY)
    write_xml(routes, path)


def _write_bottleneck(vehicles: int, traffic: Traffic, random: np.random.Generator, path: Path) -> None:
    """Speed limits that cycle through the traffic's phases, a little differently in each lane."""
    signs = Element("additional")
    if traffic.bottleneck_mps:
        cycles = vehicles // 100 + 1
        seconds = random.uniform([70, 15, 15, 10], [130, 35, 35, 20], (cycles, 4)).ravel()
        lowest, highest = np.transpose(traffic.bottleneck_mps)
        speeds = random.uniform(lowest, highest, (cycles, 4)).ravel()
        starts = seconds.cumsum() - seconds
        for lane in range(LANES):
            sign = add(signs, "variableSpeedSign", id=lane, lanes=f"bottleneck_{lane}")
            for start, speed in zip(starts, speeds * random.uniform(0.8, 1.2, len(speeds)), strict=True):
                add(sign, "step", time=round(start + random.uniform(0, 10)), speed=round(speed, 2))
    write_xml(signs, path)
