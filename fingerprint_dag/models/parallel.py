"""Fits run side by side, each on one thread, so that no result depends on the number of cores."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from threading import Event
from typing import TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")

REPORT_EVERY_S = 10


def side_by_side(
    work: Callable[[Job], Result],
    jobs: Sequence[Job],
    stop: Event | None = None,
    report: Callable[[], None] = lambda: None,
) -> list[Result]:
    """The results, in the order of the jobs.

    `report` is called on this thread while they run. `stop` is set on leaving, so that long jobs can end after an
    interrupt or another's failure.
    """
    if len(jobs) == 1 and stop is None:
        return [work(jobs[0])]
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # Five jobs on two cores would leave one idle for a whole fit, so a few that do not divide run at once.
    pool = ThreadPoolExecutor(cores if len(jobs) % cores == 0 or len(jobs) > 4 * cores else len(jobs))
    try:
        futures = [pool.submit(work, job) for job in jobs]
        while True:
            done, waiting = wait(futures, REPORT_EVERY_S, FIRST_EXCEPTION)
            if not waiting or any(future.exception() for future in done):
                return [future.result() for future in futures if future in done]
            report()
    finally:
        if stop:
            stop.set()
        pool.shutdown(cancel_futures=True)
