"""`make bench`: time and peak memory of the product as users meet it. Run it on an otherwise idle machine."""

import argparse
import os
import platform
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import conflicts, data_stages, fleet, interfaces, readers, trips, whole_runs
from benchmarks.harness import Bench

SECTIONS = [
    *(interfaces.small, readers.readers, data_stages.incremental, data_stages.peers, whole_runs.whole_runs),
    *(interfaces.large, data_stages.long_recording, data_stages.scale, trips.trips, fleet.fleet, conflicts.conflicts),
    interfaces.studies,
]
# These have a command line of their own, and run here with its defaults.
PROGRAMS = ["training", "report", "workers"]


def main() -> None:
    sections = {section.__name__: section for section in SECTIONS}
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=[*PROGRAMS, *sections], default=[*PROGRAMS, *sections])
    parser.add_argument("--export", type=Path, help="your own export from the NGSIM portal, in place of a made-up one")
    parser.add_argument(
        "--beside", type=Path, help="the `fingerprint` program of another release, to compare whole runs"
    )
    parser.add_argument("--data", type=Path, nargs="+", default=[], help="your own files, also for whole_runs")
    parser.add_argument("--trips", type=int, nargs="+", default=[1000, 3000, 30_000], help="how many trip logs")
    parser.add_argument("--fleet-trips", type=int, default=3000, help="how many trips the fleet's month has")
    parser.add_argument("--movingpandas", type=Path, help="a Python that has MovingPandas, to time it on some trips")
    parser.add_argument("--repeats", type=int, default=3, help="the median of this many is shown")
    parser.add_argument("--folder", type=Path, help="keep the made-up inputs here, for the next time")
    arguments = parser.parse_args()
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    with TemporaryDirectory() as temporary:
        (folder := (arguments.folder or Path(temporary)).resolve()).mkdir(parents=True, exist_ok=True)
        bench = Bench(folder, arguments.repeats, arguments.export, arguments.beside, arguments.data, arguments.trips)
        bench.fleet_trips, bench.movingpandas = arguments.fleet_trips, arguments.movingpandas
        started = time.perf_counter()
        for name in arguments.only:
            print(f"\n{name}: {sections[name].__doc__}" if name in sections else f"\n{name}:", flush=True)
            if name in sections:
                sections[name](bench)
            else:
                subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
            print(f"  ({(time.perf_counter() - started) / 60:.0f} minutes so far)", flush=True)


if __name__ == "__main__":
    main()
