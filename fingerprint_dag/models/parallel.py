"""Fits run side by side, each on one thread, so that no result depends on the number of cores."""

from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from threading import Event
from typing import TypeVar

from fingerprint_dag.threads import cores

Job = TypeVar("Job")
Result = TypeVar("Result")

REPORT_EVERY_S = 0.5


def side_by_side(
    work: Callable[[Job], Result],
    jobs: Sequence[Job],
    stop: Event | None = None,
    report: Callable[[], None] = lambda: None,
) -> list[Result]:
    """The results, in the order of the jobs.

    `report` is called on this thread while they run, and at their end. `stop` is set on leaving, so that long jobs can
    end after an interrupt or another's failure.
    """
    if len(jobs) == 1 and stop is None:
        return [work(jobs[0])]
    pool = ThreadPoolExecutor(cores())
    try:
        futures = [pool.submit(work, job) for job in jobs]
        while True:
            done, waiting = wait(futures, REPORT_EVERY_S, FIRST_EXCEPTION)
            report()
            if not waiting or any(future.exception() for future in done):
                return [future.result() for future in futures if future in done]
    finally:
        if stop:
            stop.set()
        pool.shutdown(cancel_futures=True)
