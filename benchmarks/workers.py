"""One against two single-threaded workers, from landed files to `labels`: `python -m benchmarks.workers`.

It starts PostgreSQL, Redis and the workers from docker-compose.yml's commands, as local processes.
"""

import argparse
import json
import os
import shutil
import time
from statistics import median

from benchmarks.export import write_export
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.results import Results
from fingerprint_dag_tests.deployment.stack import Stack, missing_programs

RECORDINGS = 20
ROWS_PER_RECORDING = 1_185_000  # as in NGSIM's export


def compare(recordings: int, rows_per_recording: int, repeats: int) -> dict[str, object]:
    """The seconds that `fingerprint run --until labels` takes, start-up included, with workers that are already up."""
    if missing := missing_programs("initdb", "psql", "redis-server"):
        raise SystemExit(f"This benchmark needs PostgreSQL and Redis. Not installed: {', '.join(missing)}.")
    with Stack() as stack:
        stack.start_servers()
        home = Home(stack.home)
        for number in range(recordings):
            write_export(home.landing / f"{number:03}.csv", 1, rows_per_recording, first_recording=number)
        stack.start_workers("one")
        alone, together = [], []
        for _ in range(repeats):  # in turns, so that a slow spell of the machine falls on both alike
            alone.append(_run_afresh(stack, home))
            labels = Results.published(home).table("labels")
            stack.start_workers("two")
            together.append(_run_afresh(stack, home))
            stack.stop("two")
            results = Results.published(home)
            if not results.table("labels").equals(labels) or len(results.indices) != recordings:
                raise SystemExit("The two runs did not give the same labels for every recording.")
    return {
        "recordings": recordings,
        "rows_per_recording": rows_per_recording,
        "one_worker_s": [round(seconds, 1) for seconds in alone],
        "two_workers_s": [round(seconds, 1) for seconds in together],
        "speed_up_of_medians": round(median(alone) / median(together), 2),
    }


def _run_afresh(stack: Stack, home: Home) -> float:
    shutil.rmtree(home.pieces.root, ignore_errors=True)
    (home.root / "manifest.json").unlink(missing_ok=True)  # it would spare the second run the files' digests
    os.sync()  # or writing back earlier files would be charged to this run
    started = time.perf_counter()
    done = stack.call("worker", ["fingerprint", "run", "--until", "labels"])
    if done.returncode:
        raise SystemExit(done.stderr)
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recordings", type=int, default=RECORDINGS)
    parser.add_argument("--rows", type=int, default=ROWS_PER_RECORDING, help="in each recording")
    parser.add_argument("--repeats", type=int, default=1)
    arguments = parser.parse_args()
    print(json.dumps(compare(arguments.recordings, arguments.rows, arguments.repeats), indent=1))


if __name__ == "__main__":
    main()
