"""Fits run side by side, each on one thread, so that no result depends on the number of cores."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from typing import TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")


def side_by_side(work: Callable[[Job], Result], jobs: Sequence[Job], stop: Event | None = None) -> list[Result]:
    """The results, in the order of the jobs. `stop` is set on leaving, so that long jobs can end on an interrupt."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # Equal jobs in full rounds: five on two cores would leave a core idle for a whole fit.
    workers = min(len(jobs), cores if len(jobs) % cores == 0 else len(jobs))
    with ThreadPoolExecutor(max(workers, 1)) as pool:
        try:
            return list(pool.map(work, jobs))
        finally:
            if stop:
                stop.set()
