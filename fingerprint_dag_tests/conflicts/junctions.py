"""Junctions simulated by SUMO, with what its SSM device says of them."""

import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
import shapely

ARMS = {"w": (-1, 0), "s": (0, -1), "e": (1, 0), "n": (0, 1)}
ARM_M, RING_M = 150, 20


def _crossroads(control, lanes=1, skew=0):
    nodes = [f'<node id="c" x="0" y="0" type="{control}"/>']
    edges = []
    for arm, (x, y) in ARMS.items():
        nodes.append(f'<node id="{arm}" x="{(x + skew * y) * ARM_M}" y="{y * ARM_M}"/>')
        road = f'priority="{2 if y == 0 else 1}" speed="13.9" numLanes="{lanes}"'
        edges += [
            f'<edge id="{arm}_in" from="{arm}" to="c" {road}/>',
            f'<edge id="{arm}_out" from="c" to="{arm}" {road}/>',
        ]
    return nodes, edges


def _roundabout():
    nodes, edges, arms = [], [], list(ARMS)
    for arm, following in zip(arms, [*arms[1:], arms[0]], strict=True):
        place = complex(*ARMS[arm])
        arc = " ".join(
            f"{p.real:.2f},{p.imag:.2f}" for p in RING_M * place * np.exp(1j * np.linspace(0, np.pi / 2, 10))
        )
        nodes += [
            f'<node id="{name}" x="{place.real * far}" y="{place.imag * far}"/>'
            for name, far in ((arm, ARM_M), (f"r{arm}", RING_M))
        ]
        edges += [
            f'<edge id="{arm}_in" from="{arm}" to="r{arm}" speed="13.9"/>',
            f'<edge id="{arm}_out" from="r{arm}" to="{arm}" speed="13.9"/>',
            f'<edge id="ring_{arm}" from="r{arm}" to="r{following}" speed="8.3" priority="3" shape="{arc}"/>',
        ]
    return nodes, edges


def _merge():
    places = {"w": (-300, 0), "s": (-250, -70), "c": (0, 0), "e": (250, 0)}
    nodes = [f'<node id="{name}" x="{x}" y="{y}"/>' for name, (x, y) in places.items()]
    return nodes, [
        '<edge id="w_in" from="w" to="c" priority="2" speed="22" numLanes="2"/>',
        '<edge id="s_in" from="s" to="c" priority="1" speed="17"/>',
        '<edge id="e_out" from="c" to="e" priority="2" speed="22" numLanes="2"/>',
    ]


def _flows(per_hour, seconds):
    return [
        f'<flow id="{way}" from="{way[0]}_in" to="{way[1]}_out" end="{seconds}" period="exp({rate / 3600})" '
        'departSpeed="max" departLane="best"/>'
        for way, rate in per_hour.items()
    ]


_ALL_WAYS = [one + other for one in ARMS for other in ARMS if one != other]
_THROUGH = ("we", "ew", "ns", "sn")
SCENES = {  # the network, and vehicles an hour from one arm to another
    "priority": (_crossroads("priority"), dict.fromkeys(_ALL_WAYS, 50) | {"we": 250, "ew": 250}),
    "skewed": (_crossroads("priority", skew=0.7), dict.fromkeys(_ALL_WAYS, 60) | {"we": 200, "ew": 200}),
    "signals": (_crossroads("traffic_light"), dict.fromkeys(_ALL_WAYS, 70) | dict.fromkeys(_THROUGH, 200)),
    "wide_signals": (_crossroads("traffic_light", 2), dict.fromkeys(_ALL_WAYS, 110) | dict.fromkeys(_THROUGH, 350)),
    "merge": (_merge(), {"we": 1500, "se": 400}),
    "roundabout": (_roundabout(), dict.fromkeys(_ALL_WAYS, 110)),
}


def _run(folder, network, routes, seed, *options):
    programs = Path(pytest.importorskip("sumo").SUMO_HOME) / "bin"
    for name, tag, lines in (
        ("a.nod.xml", "nodes", network[0]),
        ("a.edg.xml", "edges", network[1]),
        ("a.rou.xml", "routes", routes),
    ):
        (folder / name).write_text("\n".join([f"<{tag}>", *lines, f"</{tag}>"]))
    for program, arguments in {
        "netconvert": "-n a.nod.xml -e a.edg.xml -o a.net.xml --no-turnarounds --offset.disable-normalization",
        "sumo": f"-n a.net.xml -r a.rou.xml --step-length 0.1 --seed {seed} --fcd-output fcd.csv {' '.join(options)}",
    }.items():
        subprocess.run([programs / program, *arguments.split()], cwd=folder, check=True, capture_output=True)
    return folder / "fcd.csv"


def simulate(scene, folder, seed, seconds=1800):
    """The floating-car file. `ssm.xml` lies beside it."""
    network, per_hour = SCENES[scene]
    device = "--device.ssm.probability 1 --device.ssm.file ssm.xml --device.ssm.measures PET,TTC"
    return _run(folder, network, _flows(per_hour, seconds), seed, device, "--device.ssm.thresholds 3,3")


def ssm_encroachments(folder):
    """Each pair with a post-encroachment time, once."""
    rows = [
        (*sorted((each.get("ego"), each.get("foe"))), float(pet.get("time")), float(pet.get("value")))
        for each in ElementTree.parse(folder / "ssm.xml").iter("conflict")
        if (pet := each.find("PET")) is not None and pet.get("value") != "NA"
    ]
    table = pl.DataFrame(
        rows, {"one": pl.String, "other": pl.String, "time_s": float, "ssm_pet_s": float}, orient="row"
    )
    return table.sort("ssm_pet_s").unique(["one", "other"], keep="first")


def simulate_gap_takers(folder, seed, drivers=40, passages=10):
    """The floating-car file, in which driver `d7` makes the trips `d7.0`, `d7.1`…, and each one's `jmTimegapMinor`."""
    random = np.random.default_rng(seed)
    margins, every_s = random.uniform(0.5, 4, drivers), 30
    types = [
        f'<vType id="d{number}" jmTimegapMinor="{margin:.2f}" accel="{random.uniform(2, 3):.2f}"/>'
        for number, margin in enumerate(margins)
    ]
    trips = [
        f'<trip id="d{trip % drivers}.{trip // drivers}" type="d{trip % drivers}" depart="{order * every_s}" '
        f'from="s_in" to="{random.choice(list("wne"))}_out" departSpeed="max"/>'
        for order, trip in enumerate(random.permutation(drivers * passages))
    ]
    major = _flows({"we": 400, "ew": 400}, len(trips) * every_s + 60)
    file = _run(folder, _crossroads("priority"), [*types, *major, *trips], seed)
    return file, pl.DataFrame({"driver": [f"d{number}" for number in range(drivers)], "margin_s": margins})


def _boxes(rows):
    """A car of SUMO's default size in each row, from SUMO's own front bumpers and angles."""
    front = rows["vehicle_x"].to_numpy() + 1j * rows["vehicle_y"].to_numpy()
    heading = np.exp(1j * np.radians(90 - rows["vehicle_angle"].to_numpy()))
    corners = front[:, None] + heading[:, None] * np.array([0.9j, -0.9j, -5 - 0.9j, -5 + 0.9j])
    return shapely.polygons(np.stack([corners.real, corners.imag], axis=-1))


def beside_ssm(conflicts, folder):
    """Each pair that has a crossing of ours or one of the device's, with `box_pet_s` by brute force.

    That is null where the two boxes share no spot, and up to two frames too long.
    """
    pair = ("vehicle_id", "other_vehicle_id")
    ours = conflicts.drop_nulls("pet_s").with_columns(one=pl.min_horizontal(pair), other=pl.max_horizontal(pair))
    ours = ours.sort(pl.col("kind") != "crossing", "pet_s").unique(["one", "other"], keep="first")
    both = ours.join(ssm_encroachments(folder), ["one", "other"], "full", coalesce=True)
    both = both.filter((pl.col("kind") == "crossing") | (pl.col("ssm_pet_s") < 2))
    cars = pl.read_csv(folder / "fcd.csv", separator=";").partition_by("vehicle_id", as_dict=True)

    def box_pet_s(one, other, time_s):
        near = pl.col("timestep_time").is_between(time_s - 6, time_s + 4)
        own, others = cars[one,].filter(near), cars[other,].filter(near)
        i, j = shapely.STRtree(_boxes(others)).query(_boxes(own), "intersects")
        return (own["timestep_time"][i] - others["timestep_time"][j]).abs().min()

    moments = both.select("one", "other", pl.coalesce("time_s", pl.col("frame") / 10))
    return both.with_columns(box_pet_s=pl.Series([box_pet_s(*row) for row in moments.rows()], dtype=float))


def agreement(both):
    """The share of the device's crossings that we find, their median error, and the share of ours that it has."""
    found, its = (
        (pl.col("kind") == "crossing").fill_null(False),
        (pl.col("ssm_pet_s") < 2) & pl.col("box_pet_s").is_not_null(),
    )
    return both.select(
        its=its.sum(),
        found=found.filter(its).mean(),
        error_s=(pl.col("pet_s") - pl.col("ssm_pet_s")).abs().filter(its & found).median(),
        ours=found.sum(),
        confirmed=pl.col("ssm_pet_s").is_not_null().filter(found).mean(),
    ).row(0, named=True)
