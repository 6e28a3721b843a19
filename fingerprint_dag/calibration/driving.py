"""Run SUMO, and read its driving back in the form in which the real driving is measured."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import parse

import polars as pl

from fingerprint_dag.drivers.observation.samples import SAMPLE_S
from fingerprint_dag.schema import FRAME_RATE_HZ
from fingerprint_dag.sources.simulation.programs import run_program
from fingerprint_dag.trajectories.traffic.context import MOVING_MPS

OPTIONS = {
    "step-length": 1 / FRAME_RATE_HZ,
    "time-to-teleport": -1,
    "collision.action": "warn",
    "collision.mingap-factor": 0,  # by default, coming nearer than `minGap` would count
}
LONGEST_GAP_M = 100  # beyond it, nobody is being followed
TIME_GAP = pl.when(pl.col("speed_mps") >= MOVING_MPS, pl.col("gap_m") <= LONGEST_GAP_M).then(
    pl.col("gap_m").clip(0) / pl.col("speed_mps")
)


class Simulated(NamedTuple):
    """`samples` has `vehicle`, `step` (of half a second), `position_m`, `speed_mps` and more, in that order."""

    samples: pl.DataFrame
    collision_steps: tuple[float, ...] = ()  # when each pair of vehicles first touched


def drive(folder: Path, options: Mapping[str, object]) -> Simulated:
    """The samples also have SUMO's `lane` and `type`. Vehicles whose id ends in no number are left out."""
    outputs = {
        "fcd-output": "driving.parquet",
        "fcd-output.attributes": "x,speed,lane,type",
        "device.fcd.period": SAMPLE_S,
        "collision-output": "collisions.xml",
        "no-step-log": "true",
    }
    run_program("sumo", folder, {**OPTIONS, **options, **outputs})
    samples = pl.read_parquet(folder / "driving.parquet").select(
        vehicle=pl.col("vehicle_id").str.extract(r"(\d+)$").cast(pl.Int64),
        step=(pl.col("timestep_time") / SAMPLE_S).round().cast(pl.Int64),
        position_m=pl.col("vehicle_x").cast(pl.Float64),
        speed_mps=pl.col("vehicle_speed").cast(pl.Float64),
        lane=pl.col("vehicle_lane").str.extract(r"(\d+)$").cast(pl.Int64),
        type="vehicle_type",
    )
    touches = reversed(parse(folder / "collisions.xml").findall("collision"))
    pairs = {frozenset([each.get("collider"), each.get("victim")]): float(each.attrib["time"]) for each in touches}
    return Simulated(samples.drop_nulls("vehicle").sort("vehicle", "step"), tuple(t / SAMPLE_S for t in pairs.values()))
