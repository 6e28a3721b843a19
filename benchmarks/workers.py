"""One against two single-threaded workers, from landed files to `labels`: `python -m benchmarks.workers`.

It starts PostgreSQL, Redis and the workers from docker-compose.yml's commands, as local processes.
"""

import argparse
import json
import os
import shutil
import time

from benchmarks.export import write_export
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.results import Results
from fingerprint_dag_tests.deployment.stack import Stack, missing_programs

RECORDINGS = 40
ROWS_PER_RECORDING = 1_185_000  # as in NGSIM's export


def compare(recordings: int = RECORDINGS, rows_per_recording: int = ROWS_PER_RECORDING) -> dict[str, float]:
    """The seconds that `fingerprint run --until labels` takes, start-up included, with workers that are already up."""
    if missing := missing_programs("initdb", "psql", "redis-server"):
        raise SystemExit(f"This benchmark needs PostgreSQL and Redis. Not installed: {', '.join(missing)}.")
    with Stack() as stack:
        stack.start_servers()
        home = Home(stack.home)
        for number in range(recordings):
            write_export(home.landing / f"{number:03}.csv", 1, rows_per_recording, first_recording=number)
        seconds, labels = [], []
        for worker in ("one", "two"):
            stack.start_workers(worker)
            seconds.append(_run_afresh(stack, home))
            labels.append(Results.published(home).table("labels"))
        if not labels[0].equals(labels[1]) or len(Results.published(home).indices) != recordings:
            raise SystemExit("The two runs did not give the same labels for every recording.")
    return {
        "recordings": recordings,
        "rows_per_recording": rows_per_recording,
        "one_worker_s": round(seconds[0], 1),
        "two_workers_s": round(seconds[1], 1),
        "speed_up": round(seconds[0] / seconds[1], 2),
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
    arguments = parser.parse_args()
    print(json.dumps(compare(arguments.recordings, arguments.rows), indent=1))


if __name__ == "__main__":
    main()
