"""From a raw file to labels: beside the peers, with one more recording, and at ten times the size."""

import json
import sys
from functools import partial
from pathlib import Path

from benchmarks.harness import FINGERPRINT, Bench, Cost, apart, middle, process, show

PEERS = {"duckdb_sql": "DuckDB SQL", "pandas_numpy": "pandas and NumPy"}
OURS = "fingerprint run --until labels"


def peers(bench: Bench) -> None:
    """Raw file to labels at NGSIM's size, beside peers that must give the same values."""
    peer = partial(_peer, bench)
    contenders = {OURS: bench.to_labels, **{title: partial(peer, name) for name, title in PEERS.items()}}
    contenders["floor: parse the needed columns"] = partial(peer, "floor")
    contenders["pandas.read_csv alone"] = partial(
        process, sys.executable, "-c", "import sys, pandas; pandas.read_csv(sys.argv[1])"
    )
    # Taken in turns, so that a slow spell of the machine falls on all alike.
    rounds = [{title: run(bench.large) for title, run in contenders.items()} for _ in range(bench.repeats)]
    costs = {title: middle([each[title] for each in rounds]) for title in contenders}
    for title, cost in costs.items():
        show(title, cost, f"{cost.seconds / costs[OURS].seconds:.2f} x ours")
    loop = peer("paper_loop", bench.large)
    seconds = (
        loop.seconds + json.loads((bench.folder / "paper_loop" / "extrapolation.json").read_text())["seconds_not_run"]
    )
    show("the paper's loop (extrapolated from a slice)", Cost(seconds), f"{seconds / costs[OURS].seconds:.0f} x ours")
    if differences := apart(_differences, bench.folder):
        raise SystemExit("\n".join(["The peers do not give our values:", *differences]))
    print("  Every peer's features and labels agree with ours.")


def _peer(bench: Bench, name: str, source: Path) -> Cost:
    return process(sys.executable, "-m", f"benchmarks.peers.{name}", source, bench.empty(name))


def _differences(folder: Path) -> list[str]:
    from benchmarks.peers.agreement import disagreements
    from fingerprint_dag import api

    ours = [api.table(name, folder / "home") for name in ("segment_features", "labels")]
    return [
        f"{name}: {difference}"
        for name in (*PEERS, "paper_loop")
        for difference in disagreements(folder / name, *ours, is_slice=name == "paper_loop")
    ]


def incremental(bench: Bench) -> None:
    """Ten recordings in ten files, against adding the tenth to nine."""
    files = [bench.export(f"period{number}.csv", recordings=1, first_recording=number) for number in range(10)]
    show("all ten", bench.to_labels(*files))
    bench.to_labels(*files[:-1])
    adding = ["run", files[-1], "--until", "labels", "--home", bench.folder / "home"]
    show("the tenth added to nine", process(FINGERPRINT, *adding))


def long_recording(bench: Bench) -> None:
    """One recording of 20 million rows, with no classifier."""
    file, home = bench.export("long.csv", recordings=1, rows_per_recording=20_000_000), bench.empty("home")
    (home / "settings.toml").write_text("models = []")
    show("run", process(FINGERPRINT, "run", file, "--home", home))
    show("score", process(FINGERPRINT, "score", file, "--out", bench.empty("out") / "drivers.csv", "--home", home))


def scale(bench: Bench) -> None:
    """Raw file to labels at ten times NGSIM's size, beside the peer that can hold it. Needs 50 GB of disk."""
    huge = bench.export("huge.csv", recordings=100)
    show(OURS, ours := bench.to_labels(huge))
    bench.empty("home")
    theirs = _peer(bench, "duckdb_sql", huge)
    show(PEERS["duckdb_sql"], theirs, f"{theirs.seconds / ours.seconds:.2f} x ours")
    bench.empty("duckdb_sql")
    huge.unlink()
