"""The figures of docs/evidence.md. All but `planted` need $FINGERPRINT_TEST_DATA.

python -m benchmarks.calibration [replay] [second_minute] [planted] [evolution] [whole]
"""

import os
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from xml.etree.ElementTree import Element, parse

import numpy as np
import polars as pl
from scipy.optimize import differential_evolution

from benchmarks.harness import FINGERPRINT, process, show
from fingerprint_dag.calibration.driving import OPTIONS, Simulated, drive
from fingerprint_dag.calibration.evidence import OURS, evidence_table, printed_rows
from fingerprint_dag.calibration.population import pooled_parameters
from fingerprint_dag.calibration.stretch import Stretch, with_neighbours
from fingerprint_dag.calibration.trials import TEST_SEEDS, Scenario, replay_test
from fingerprint_dag.calibration.vehicle_types import write_types
from fingerprint_dag.drivers.observation.observe import observe
from fingerprint_dag.drivers.observation.samples import SAMPLE_FRAMES, SAMPLE_S
from fingerprint_dag.drivers.reference import idm
from fingerprint_dag.settings import Settings
from fingerprint_dag.sources.simulation.programs import add, run_program, write_network, write_xml
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.results import Results
from fingerprint_dag.trajectories.load import load_recordings

DATA = Path(os.environ.get("FINGERPRINT_TEST_DATA", ""))
US101 = DATA / "ngsim" / "us101_first_two_minutes.csv"
US101_LIMIT_MPS = 29  # 65 mph
MINUTE_FRAMES = 600
# Lanes, metres, the limit in m/s, and vehicles a second. Drivers are recorded on one road, and tried on it and another.
ROADS = {
    "motorway": [(3, 1000, 30, 1.2), (2, 1500, 30, 0.7)],
    "fast": [(2, 900, 36, 0.55), (4, 1200, 36, 1.3)],
    "busy": [(4, 700, 22, 1.8), (3, 1200, 22, 1.2)],
}


def replay(folder: Path) -> dict[str, pl.DataFrame]:
    """Held-out following, behind the real leaders."""
    manual = [DATA / "openacc" / f"handling_part{number}.csv.gz" for number in (22, 26, 35, 40)]
    both = [US101, US101.with_name("us101_lane_changers.csv")]
    found = {}
    for name, files in {
        "US-101": [US101],
        "US-101, both files": both,
        "OpenACC": [DATA / "openacc"],
        "OpenACC, manual": manual,
    }.items():
        results = Results.published(Home(_run(folder / name, *files)))
        profiles, samples = (
            results.table("profiles"),
            [each.read("samples") for each in results.all_pieces("observations")],
        )
        found[name] = replay_test(profiles.with_columns(driver=pl.lit(None, pl.String)), samples, US101_LIMIT_MPS)
        if profiles["driver"].count():
            found[f"{name}, one type for all of a car's runs"] = replay_test(profiles, samples, US101_LIMIT_MPS)
    return found


def second_minute(folder: Path) -> dict[str, pl.DataFrame]:
    """The command sees only the first minute of US-101. The types that it writes then drive both."""
    pl.read_csv(US101).filter(pl.col("Frame_ID") < MINUTE_FRAMES).write_csv(first := folder / "first_minute.csv")
    types = _calibrated(first, US101_LIMIT_MPS)
    ((recording, _),) = load_recordings([US101], Settings())
    stretch = Stretch.of(recording, Settings())
    stretch.write(folder, US101_LIMIT_MPS)
    scenario = Scenario(stretch, folder, US101_LIMIT_MPS)
    steps = -(-(MINUTE_FRAMES - stretch.first_frame) // SAMPLE_FRAMES), stretch.steps
    return {
        "US-101": evidence_table("scenario", scenario.real(*steps), {OURS: scenario.drive(types, TEST_SEEDS, *steps)})
    }


def planted(folder: Path, names: Iterable[str] = ROADS, seed: int = 3) -> dict[str, pl.DataFrame]:
    """Known drivers are recorded in SUMO for four minutes. Then they and the calibrated ones meet new traffic."""
    found = {}
    for name in names:
        recorded, other = ROADS[name]
        (place := folder / name).mkdir()
        truth = _planted_types(np.random.default_rng(seed), keeps_right=name != "busy")
        outputs = {"fcd-output": "recorded.xml", "fcd-output.acceleration": "true", "seed": 1000 + seed}
        run_program("sumo", place, _scenario(place, truth, *recorded) | outputs)
        fitted = _calibrated(place / "recorded.xml", recorded[2])
        for where, road in {"the same road": recorded, "another road": other}.items():
            real, ours = (_driven(place, types, road) for types in (truth, fitted))
            found[f"{name}, on {where}"] = evidence_table("scenario", real.samples, {OURS: ours})
    return found


def _planted_types(random: np.random.Generator, keeps_right: bool) -> pl.DataFrame:
    aggressiveness = random.standard_normal(300)
    habits = {
        "tau": (1.2, -0.3),
        "minGap": (2.2, -0.2),
        "accel": (1.5, 0.25),
        "decel": (2.2, 0.2),
        "speedFactor": (1.0, 0.1),
    }
    habits |= {"lcSpeedGain": (2, 0.6), "lcAssertive": (1.5, 0.2)}
    types = pl.DataFrame(
        {
            name: median * np.exp(spread * (0.7 * aggressiveness + 0.7 * random.standard_normal(len(aggressiveness))))
            for name, (median, spread) in habits.items()
        }
    )
    custom = {} if keeps_right else {"lcKeepRight": 0, "lcOvertakeRight": 1}
    return types.with_columns(carFollowModel=pl.lit("IDM"), speedDev=0, **custom)


def _scenario(folder: Path, types: pl.DataFrame, lanes: int, length: float, limit: float, flow: float) -> dict:
    nodes, edges, routes = map(Element, ("nodes", "edges", "routes"))
    add(nodes, "node", id="start", x=0, y=0)
    add(nodes, "node", id="end", x=length, y=0)
    add(edges, "edge", id="road", numLanes=lanes, speed=limit, **{"from": "start", "to": "end"})
    arrivals = {"begin": 0, "end": 240, "period": f"exp({flow})", "departLane": "free", "departSpeed": "avg"}
    add(add(routes, "flow", id="car", type="drivers", **arrivals), "route", edges="road")
    write_network(folder / "road.xml", node=nodes, edge=edges)
    write_xml(routes, folder / "flow.xml")
    write_types(types, folder / "types.xml")
    return OPTIONS | {"net-file": "road.xml", "route-files": "flow.xml", "additional-files": "types.xml", "end": 240}


def _driven(folder: Path, types: pl.DataFrame, road: tuple) -> Simulated:
    options, runs = _scenario(folder, types, *road), []
    for seed in TEST_SEEDS:
        samples, collisions = drive(folder, options | {"seed": seed})
        samples = with_neighbours(samples.with_columns(length_m=5)).with_columns(pl.col("vehicle") + (seed << 32))
        runs.append((samples.with_columns(unit="vehicle"), collisions))
    return Simulated(pl.concat(samples for samples, _ in runs), sum((collisions for _, collisions in runs), ()))


def _run(home: Path, *files: Path) -> Path:
    process(FINGERPRINT, "run", *files, "--until", "population", "--home", home)
    return home


def _calibrated(file: Path, limit: float) -> pl.DataFrame:
    out = file.with_name("out")
    process(
        FINGERPRINT, "calibrate", "--out", out, "--speed-limit", limit, "--home", _run(file.with_name("home"), file)
    )
    types = pl.DataFrame([each.attrib for each in parse(out / "drivers.add.xml").iter("vType")])
    return types.drop("id").with_columns(pl.col("^length$").cast(pl.Float64))


def evolution(folder: Path, drivers: int = 30) -> dict[str, pl.DataFrame]:
    """CPU time and held-out error, against SciPy's differential evolution with its defaults, for each driver."""
    ((recording, _),) = load_recordings([US101], Settings())
    observations = observe(recording, Settings())
    count, is_late = observations.vehicles.height, (pl.int_range(pl.len()) >= pl.len() // 2).over("vehicle")
    early, late = (idm.Episodes.of(observations.samples.filter(half)) for half in (~is_late, is_late))
    started = time.process_time()
    fits = idm.fit_drivers(early, count, idm.fit_pooled(early))
    ours, _ = pooled_parameters(fits, np.arange(count), np.zeros(count, int))
    seconds = {"ours": (time.process_time() - started) / len(np.unique(early.driver))}
    chosen = np.random.default_rng(0).choice(np.intersect1d(early.driver, late.driver), drivers, replace=False)
    theirs, started = ours.copy(), time.process_time()
    for driver in chosen:
        own, bounds = early[np.flatnonzero(early.driver == driver)], list(zip(idm.LOWEST, idm.HIGHEST, strict=True))
        fit = differential_evolution(
            _stepped_errors, bounds, (own,), vectorized=True, updating="deferred", polish=False, rng=0
        )
        theirs[driver] = np.exp(fit.x)
    seconds["differential evolution"] = (time.process_time() - started) / drivers
    for (name, each), parameters in zip(seconds.items(), (ours, theirs), strict=True):
        error = np.nanmean(idm.gap_errors(late, parameters)[chosen])
        print(f"  {name}: {1000 * each:.2f} ms a driver ({each / seconds['ours']:.0f} x), held-out error {error:.2f} m")
    return {}


def _stepped_errors(logs: np.ndarray, episodes: idm.Episodes) -> np.ndarray:
    """The gap errors of a whole generation at once, which is the quickest way to use SciPy's optimiser."""
    desired, time_gap, jam, accel, decel = np.exp(logs)
    braking, squares, position, speed = 0.5 / np.sqrt(accel * decel), 0, 0, 0
    real, rear = episodes.position, episodes.position + episodes.gap
    for row in range(1, len(real)):
        if episodes.given[row]:
            position, speed = real[row], (real[row] - real[row - 1]) / SAMPLE_S
            continue
        wanted = jam + np.maximum(speed * (time_gap + (speed - episodes.leader_speed[row - 1]) * braking), 0)
        change = accel * (1 - (speed / desired) ** 4 - (wanted / np.maximum(rear[row - 1] - position, 0.1)) ** 2)
        speed = np.maximum(speed + change * SAMPLE_S, 0)
        position = position + speed * SAMPLE_S
        squares = squares + (position - real[row]) ** 2
    return np.sqrt(squares / len(real))


def whole(folder: Path) -> dict[str, pl.DataFrame]:
    """The command on US-101's first two minutes."""
    show(
        "calibrate", process(FINGERPRINT, "calibrate", "--out", folder / "out", "--home", _run(folder / "home", US101))
    )
    return {"US-101": pl.read_csv(folder / "out" / "evidence.csv").filter(test="scenario")}


def report(found: dict[str, pl.DataFrame]) -> None:
    for name, evidence in found.items():
        print(f"{name}: real | default | pooled | population")
        for measure, *cells in printed_rows(evidence):
            print(f"  {measure:<26}", *(f"{cell:<24}" for cell in cells), flush=True)


if __name__ == "__main__":
    for section in (replay, second_minute, planted, evolution, whole):
        if section.__name__ in sys.argv or len(sys.argv) == 1:
            print(f"\n{section.__name__}: {section.__doc__}", flush=True)
            with TemporaryDirectory() as temporary:
                report(section(Path(temporary)))
