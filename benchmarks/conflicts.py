"""The search for conflicts alone, on ever longer recordings."""

from pathlib import Path

from benchmarks.harness import Bench, Cost, apart, call, median, show
from fingerprint_dag.conflicts.movements import MOVEMENT_COLUMNS
from fingerprint_dag.drivers.observation.encounters import find_encounters
from fingerprint_dag.settings import Settings
from fingerprint_dag.trajectories.load import load_recordings
from fingerprint_dag.trajectories.traffic.context import frame_context
from fingerprint_dag_tests.conflicts.junctions import simulate

ROWS = (250_000, 1_000_000, 4_000_000)
JUNCTION_S = 3600  # about a million rows


def conflicts(bench: Bench) -> None:
    """Conflicts and gap acceptance from cleaned frames, on a freeway and at a signalised junction that SUMO drives."""
    files = [("freeway", bench.export(f"freeway{rows}.csv", recordings=1, rows_per_recording=rows)) for rows in ROWS]
    for name, file in [*files, ("junction", simulate("wide_signals", bench.empty("junction"), 1, JUNCTION_S))]:
        rows, cost = apart(_time_search, file, bench.repeats)
        show(f"{name}, {rows:,} rows", cost, f"{cost.seconds / rows * 1e6:.2f} s a million")


def _time_search(file: Path, repeats: int) -> tuple[int, Cost]:
    settings = Settings()
    recording, _ = next(load_recordings([file], settings))
    blocks = [frame_context(recording, settings).select(MOVEMENT_COLUMNS)]
    return blocks[0].height, median(lambda: call(lambda: find_encounters(recording, blocks, settings)), repeats)
