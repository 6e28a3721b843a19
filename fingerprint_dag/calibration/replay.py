"""Following episodes, driven again in SUMO behind their real leaders.

Each episode has a road of its own. A variable speed sign moves the leader along its recorded trajectory, and the
follower has so large a speed factor that only its `maxSpeed` binds it.
"""

from pathlib import Path
from tempfile import TemporaryDirectory
from xml.etree.ElementTree import Element

import numpy as np
import polars as pl

from fingerprint_dag.calibration.driving import Simulated, drive
from fingerprint_dag.drivers.observation.samples import SAMPLE_S
from fingerprint_dag.drivers.reference.idm import Episodes
from fingerprint_dag.schema import FRAME_RATE_HZ
from fingerprint_dag.sources.simulation.programs import add, write_network, write_xml

FEWEST_SAMPLES = 10  # 5 s; over less, any model stays near the start that it was given
START_M = 30  # of the follower's front, so that the longest truck is on the road
SLOWEST_MPS, FASTEST_MPS = 0.001, 1000
# It reaches any speed within a step, and followers expect it to brake as a default car does.
LEADER = {"accel": 1e4, "decel": 1e4, "emergencyDecel": 1e4, "apparentDecel": 4.5, "sigma": 0, "speedDev": 0}
LEADER_LENGTH_M = 5


def real_following(episodes: Episodes) -> pl.DataFrame:
    """The samples of the episodes that are long enough. Each is a `vehicle`, and `unit` is whose it is."""
    position, given = pl.col("position_m"), pl.col("given")
    starts = given & given.shift(-1, fill_value=True) & ~given.shift(-2, fill_value=True)
    is_stray = given & ~starts & ~starts.shift(fill_value=False)  # of an episode with no more than its given samples
    rows = pl.DataFrame(
        {"unit": episodes.driver, "position_m": episodes.position, "gap_m": episodes.gap, "given": episodes.given}
    )
    return (
        rows.with_columns(vehicle=starts.cum_sum().cast(pl.Int64))
        .filter(~is_stray)
        .filter(pl.len().over("vehicle") >= FEWEST_SAMPLES)
        .select(
            "vehicle",
            pl.int_range(pl.len()).over("vehicle").alias("step"),
            (position - position.first() + START_M).over("vehicle"),
            _speed(position).alias("speed_mps"),
            "gap_m",
            pl.col("unit").cast(pl.Int64),
        )
    )


def replay(real: pl.DataFrame, types: pl.DataFrame) -> Simulated:
    """`types` has a row of vType attributes for each `unit`, with its desired speed as `maxSpeed`."""
    real = real.with_columns(rear_m=pl.col("position_m") + pl.col("gap_m"))
    leader_speed = _speed(pl.col("rear_m").cum_max()).clip(SLOWEST_MPS, FASTEST_MPS).round(3)
    episodes = real.with_columns(leader=leader_speed).group_by("vehicle", maintain_order=True)
    nodes, edges, routes, signs = map(Element, ("nodes", "edges", "routes", "additional"))
    add(routes, "vType", id="leader", length=LEADER_LENGTH_M, maxSpeed=FASTEST_MPS, **LEADER)
    for number, unit, speed, gap, end, leader in episodes.agg(
        pl.col("unit", "speed_mps", "gap_m").first(), pl.col("rear_m").max() + START_M, "leader"
    ).iter_rows():
        add(nodes, "node", id=f"start{number}", x=0, y=10 * number)
        add(nodes, "node", id=f"end{number}", x=end, y=10 * number)
        add(edges, "edge", id=number, speed=FASTEST_MPS, **{"from": f"start{number}", "to": f"end{number}"})
        sign = add(signs, "variableSpeedSign", id=number, lanes=f"{number}_0")
        for step, value in enumerate([*leader[1:], FASTEST_MPS]):
            add(sign, "step", time=round(step * SAMPLE_S + 1 / FRAME_RATE_HZ, 1), speed=value)
        own = types.row(unit, named=True)
        add(routes, "vType", id=number, **own)
        add(routes, "route", id=number, edges=number)
        start = {"route": number, "depart": 0, "insertionChecks": "none"}
        ahead = {"departPos": START_M + gap + LEADER_LENGTH_M, "departSpeed": leader[0]}
        add(routes, "vehicle", id=f"{number}_leader", type="leader", **ahead, **start)
        behind = {"departPos": START_M, "departSpeed": np.clip(speed, 0, own["maxSpeed"]), "speedFactor": 1e6}
        add(routes, "vehicle", id=number, type=number, **behind, **start)
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        write_network(folder / "roads.xml", node=nodes, edge=edges)
        write_xml(routes, folder / "pairs.xml")
        write_xml(signs, folder / "signs.xml")
        driven = drive(folder, {"net-file": "roads.xml", "route-files": "pairs.xml", "additional-files": "signs.xml"})
    samples = driven.samples.join(
        real["vehicle", "step", "unit", "rear_m", "gap_m"], ["vehicle", "step"], maintain_order="left"
    )
    gap = pl.col("rear_m") - pl.col("position_m")
    return driven._replace(samples=samples.with_columns(gap_m=gap, gap_error_m=gap - pl.col("gap_m")))


def _speed(position: pl.Expr) -> pl.Expr:
    """The mean over the half second up to each sample, or for the first, after it."""
    return (position.diff() / SAMPLE_S).backward_fill().over("vehicle")
