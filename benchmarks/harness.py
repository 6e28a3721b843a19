"""Timing whole processes, and the inputs that they share."""

import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import psutil

from benchmarks.export import write_export

Result = TypeVar("Result")
FINGERPRINT = Path(sys.executable).with_name("fingerprint")
SMALL_ROWS = 112_000  # about 150 vehicles


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_gb: float | None = None


def process(*command: object) -> Cost:
    """The wall time and peak resident memory of a command with the processes that it starts. It must succeed."""
    with tempfile.TemporaryFile("w+") as output:
        started = time.perf_counter()
        child = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output)
        with ThreadPoolExecutor(1) as pool:
            together = pool.submit(_peak_of_family, psutil.Process(child.pid))
            _, status, usage = os.wait4(child.pid, 0)
            seconds, child.returncode = time.perf_counter() - started, os.waitstatus_to_exitcode(status)
        if child.returncode:
            output.seek(0)
            raise SystemExit(f"{' '.join(map(str, command))} failed:\n{output.read()[-2000:]}")
    return Cost(seconds, max(together.result(), usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)) / 1e9)


def _peak_of_family(parent: psutil.Process) -> int:
    """Sampled twice a second, since the system gives only the peak of the largest."""
    peak = 0
    while parent.is_running():
        with suppress(psutil.Error):
            peak = max(peak, sum(each.memory_info().rss for each in (parent, *parent.children(recursive=True))))
        time.sleep(0.5)
    return peak


def call(function: Callable[[], object]) -> Cost:
    started = time.perf_counter()
    function()
    return Cost(time.perf_counter() - started)


def median(measure: Callable[[], Cost], repeats: int) -> Cost:
    return middle([measure() for _ in range(repeats)])


def middle(costs: list[Cost]) -> Cost:
    return sorted(costs, key=lambda cost: cost.seconds)[len(costs) // 2]


def apart(function: Callable[..., Result], *arguments: Any, **options: Any) -> Result:
    """Call it in another process. A child's peak memory starts from its parent's, so this one must stay small."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments, **options).result()


def show(what: str, cost: Cost, remark: str = "") -> None:
    memory = "" if cost.peak_gb is None else f"{cost.peak_gb:.2f} GB"
    print(
        f"  {what:<46}{cost.seconds:>9.{2 if cost.seconds >= 0.2 else 3}f} s {memory:>9}  {remark}".rstrip(), flush=True
    )


@dataclass
class Bench:
    folder: Path
    repeats: int
    own_export: Path | None = None
    other_release: Path | None = None
    own_files: Sequence[Path] = ()
    trip_counts: Sequence[int] = ()
    fleet_trips: int = 3000
    movingpandas: Path | None = None

    def export(self, name: str, **options: Any) -> Path:
        if not (path := self.folder / name).exists():
            apart(write_export, partial := path.with_suffix(".part"), **options)
            partial.rename(path)
            os.sync()  # or writing it back would be charged to whatever is timed next
        return path

    @cached_property
    def large(self) -> Path:
        """NGSIM's size: 11.85 million shuffled rows with duplicates, in ten recordings."""
        return self.own_export or self.export("large.csv")

    @cached_property
    def small(self) -> Path:
        return self.export("small.csv", recordings=1, rows_per_recording=SMALL_ROWS)

    @cached_property
    def tiny(self) -> Path:
        return self.export("tiny.csv", recordings=1, rows_per_recording=3000)

    def empty(self, name: str) -> Path:
        shutil.rmtree(path := self.folder / name, ignore_errors=True)
        path.mkdir()
        return path

    def run(self, *arguments: object, program: Path = FINGERPRINT) -> Cost:
        """`fingerprint run` in a new home, which is left in `folder/home`."""
        return process(program, "run", *arguments, "--home", self.empty("home"))

    def to_labels(self, *paths: Path) -> Cost:
        return self.run(*paths, "--until", "labels")

    def side_by_side(self, what: str, measure: Callable[[Path], Cost], repeats: int = 1) -> None:
        """Show what our program takes, and then the other release's. They take turns."""
        programs = [FINGERPRINT, *filter(None, [self.other_release])]
        rounds = [[measure(program) for program in programs] for _ in range(repeats)]
        ours, *others = (middle(list(costs)) for costs in zip(*rounds, strict=True))
        show(what, ours)
        for theirs in others:
            show("  the other release", theirs, f"{theirs.seconds / ours.seconds:.2f} x ours")
