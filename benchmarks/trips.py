"""Many small trip logs, each of which is a recording of its own."""

from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import FINGERPRINT, Bench, apart, process, show
from fingerprint_dag.fingerprints.pretraining.drivers import draw_drivers, drive
from fingerprint_dag.fingerprints.pretraining.traffic import draw_traffic
from fingerprint_dag.fingerprints.signals import RATE_HZ

SECONDS = 60
TRIPS_EACH = 10
SETTINGS = """models = []
name_pattern = "{driver}_{number}"
column_map = { time = "time", speed = "speed", gap = "gap" }
map_speed_unit = "m/s"
"""


def trips(bench: Bench) -> None:
    """Trip logs of a minute, ten by each driver, with no classifier."""
    for count in bench.trip_counts:
        folder, home = apart(write_trips, bench.empty("trips"), count), bench.empty("home")
        (home / "settings.toml").write_text(SETTINGS)
        cost = process(FINGERPRINT, "run", folder, "--home", home)
        show(f"run, {count:,} trips", cost, f"{1000 * cost.seconds / count:.0f} ms a trip")
        show("  run, with nothing changed", process(FINGERPRINT, "run", "--home", home))
        one = min(folder.iterdir())
        show(
            f"  identify one, among {count // TRIPS_EACH} drivers",
            process(FINGERPRINT, "identify", one, "--home", home),
        )
        halves = ["--by", "number", "--group", "0", "--group", "1", "--pair", "driver"]
        show("  compare, paired by driver", process(FINGERPRINT, "compare", *halves, "--home", home))


def write_trips(folder: Path, count: int) -> Path:
    random = np.random.default_rng(0)
    drivers = draw_drivers(random, count // TRIPS_EACH).repeat(TRIPS_EACH, axis=0)
    traffic = draw_traffic(random, random.uniform(8, 25, len(drivers)).astype(np.float32), SECONDS * RATE_HZ)
    signals, time = drive(random, drivers, traffic), np.arange(SECONDS * RATE_HZ) / RATE_HZ
    for trip in range(len(drivers)):
        log = pl.DataFrame({"time": time, "speed": signals.speed[:, trip], "gap": signals.gap[:, trip]})
        log.write_csv(folder / f"driver{trip // TRIPS_EACH}_{trip % TRIPS_EACH}.csv", float_precision=3)
    return folder
