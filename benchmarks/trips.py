"""Many small trip logs, each of which is a recording of its own."""

from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import FINGERPRINT, Bench, Cost, apart, process, show
from fingerprint_dag.fingerprints.pretraining.drivers import draw_drivers, drive
from fingerprint_dag.fingerprints.pretraining.traffic import draw_traffic
from fingerprint_dag.fingerprints.signals import RATE_HZ

SECONDS = 60
TRIPS_EACH = 10
MOST_BESIDE = 1000  # trips; 0.2.0 takes 170 ms for each
SETTINGS = """models = []
name_pattern = "{driver}_{number}"
column_map = { time = "time", speed = "speed", gap = "gap" }
map_speed_unit = "m/s"
"""


def trips(bench: Bench) -> None:
    """Trip logs of a minute, ten by each driver, with no classifier."""
    for count in bench.trip_counts:
        folder = apart(write_trips, bench.empty("trips"), count)
        last = max(folder.iterdir())
        last.rename(aside := bench.folder / last.name)

        def first_run(program: Path, folder: Path = folder) -> Cost:
            ((home := bench.empty("home")) / "settings.toml").write_text(SETTINGS)
            return process(program, "run", folder, "--home", home)

        theirs = bench.other_release and count <= MOST_BESIDE and first_run(bench.other_release)
        cost, home = first_run(FINGERPRINT), bench.folder / "home"
        show(f"run, {count:,} trips", cost, f"{1000 * cost.seconds / count:.1f} ms a trip")
        if theirs:
            show("  the other release", theirs, f"{theirs.seconds / cost.seconds:.2f} x ours")
        aside.rename(last)
        show("  run, with the last trip added", process(FINGERPRINT, "run", "--home", home))
        show("  run, with nothing changed", process(FINGERPRINT, "run", "--home", home))
        one = min(folder.iterdir())
        show(
            f"  identify one, among {count // TRIPS_EACH} drivers",
            process(FINGERPRINT, "identify", one, "--home", home),
        )
        halves = ["--by", "number", "--group", "0", "--group", "1", "--pair", "driver"]
        show("  compare, paired by driver", process(FINGERPRINT, "compare", *halves, "--home", home))
        rated = "".join(f"driver{number},{number % 5}\n" for number in range(count // TRIPS_EACH))
        (home / "rated.csv").write_text(f"driver,rating\n{rated}")
        ratings = ["--until", "rating_agreement", "--set", "ratings_file=rated.csv"]
        show("  agreement with ratings of all drivers", process(FINGERPRINT, "run", *ratings, "--home", home))
        show("  erase one driver", process(FINGERPRINT, "erase", "driver0", "--yes", "--home", home))


def write_trips(folder: Path, count: int) -> Path:
    random = np.random.default_rng(0)
    drivers = draw_drivers(random, count // TRIPS_EACH).repeat(TRIPS_EACH, axis=0)
    traffic = draw_traffic(random, random.uniform(8, 25, len(drivers)).astype(np.float32), SECONDS * RATE_HZ)
    signals, time = drive(random, drivers, traffic), np.arange(SECONDS * RATE_HZ) / RATE_HZ
    for trip in range(len(drivers)):
        log = pl.DataFrame({"time": time, "speed": signals["speed"][:, trip], "gap": signals["gap"][:, trip]})
        log.write_csv(folder / f"driver{trip // TRIPS_EACH}_{trip % TRIPS_EACH}.csv", float_precision=3)
    return folder
