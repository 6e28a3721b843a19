"""From a raw file to labels: beside the peers, with one more recording, and at ten times the size."""

import json
import sys
from functools import partial
from pathlib import Path

from benchmarks.harness import FINGERPRINT, Bench, Cost, apart, median, middle, process, show

PEERS = {"duckdb_sql": "DuckDB SQL", "pandas_numpy": "pandas and NumPy"}
OURS = "fingerprint run --until labels"


def peers(bench: Bench) -> None:
    """Raw file to labels at NGSIM's size, beside peers that must give the same values."""

    def peer(name: str, source: Path) -> Cost:
        return process(sys.executable, "-m", f"benchmarks.peers.{name}", source, bench.empty(name))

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
    tiny = bench.export("tiny_other.csv", recordings=1, rows_per_recording=3000, first_recording=1)

    def adding(file: Path, *earlier: Path) -> Cost:
        bench.to_labels(*earlier)
        return process(FINGERPRINT, "run", file, "--until", "labels", "--home", bench.folder / "home")

    new_home = median(lambda: bench.to_labels(bench.tiny), bench.repeats).seconds
    used_home = median(lambda: adding(tiny, bench.tiny), bench.repeats).seconds
    ten = median(lambda: bench.to_labels(*files), bench.repeats)
    tenth = median(lambda: adding(files[-1], *files[:-1]), bench.repeats)
    show("all ten", ten, f"start-up in a new home {new_home:.2f} s")
    share = (tenth.seconds - used_home) / (ten.seconds - new_home)
    show(
        "the tenth added to nine",
        tenth,
        f"start-up in a used home {used_home:.2f} s; the rest is {share:.2f} of all ten",
    )


def long_recording(bench: Bench) -> None:
    """One recording of 20 million rows, with no classifier."""
    file, home = bench.export("long.csv", recordings=1, rows_per_recording=20_000_000), bench.empty("home")
    (home / "settings.toml").write_text("models = []")
    show("run", process(FINGERPRINT, "run", file, "--home", home))
    show("score", process(FINGERPRINT, "score", file, "--out", bench.empty("out") / "drivers.csv", "--home", home))


def scale(bench: Bench) -> None:
    """100 recordings in one file, against ten. Needs 25 GB of disk."""
    huge = bench.export("huge.csv", recordings=100)
    hundred = bench.to_labels(huge)
    huge.unlink()
    ten = median(lambda: bench.to_labels(bench.export("large.csv")), bench.repeats)
    show("10 recordings", ten)
    memory = (hundred.peak_gb or 0) / (ten.peak_gb or 1)
    show("100 recordings", hundred, f"{hundred.seconds / ten.seconds:.1f} x the time, {memory:.2f} x the memory")
