"""Work shared among threads. Polars, NumPy and torch release the interpreter while they compute."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from itertools import chain, islice
from threading import Event
from typing import TypeVar

import polars as pl

Item = TypeVar("Item")
Result = TypeVar("Result")
Report = Callable[[], None]

# Each thread holds a recording in memory, so more would buy speed with memory.
RECORDINGS_AT_ONCE = 4
REPORT_EVERY_S = 0.5


def cores() -> int:
    """How many this process may use: it follows affinity, a container's quota and POLARS_MAX_THREADS."""
    return pl.thread_pool_size()


def map_ahead(work: Callable[[Item], Result], items: Iterable[Item], threads: int) -> Iterator[Result]:
    """Like `map`, with so many items being worked on while the caller makes the next and uses the last."""
    threads, items = min(threads, cores()), iter(items)
    firsts = deque(islice(items, min(threads, 2)))
    is_shared = len(firsts) > 1
    items = chain((firsts.popleft() for _ in range(len(firsts))), items)
    # A single item is worked on in this thread, which Ctrl-C interrupts.
    yield from _pooled(work, items, threads, threads) if is_shared else map(work, items)


def side_by_side(
    work: Callable[[Item], Result], jobs: Sequence[Item], stop: Event | None = None, report: Report = lambda: None
) -> list[Result]:
    """Fits, each on one thread so that no result depends on the number of cores. The results are in order.

    `report` is called on this thread while they run, and at their end. `stop` is set on leaving, so that long jobs can
    end after an interrupt or another's failure.
    """
    is_shared = len(jobs) > 1 or stop
    return list(_pooled(work, jobs, cores(), len(jobs), stop, report) if is_shared else map(work, jobs))


def _pooled(
    work: Callable[[Item], Result],
    items: Iterable[Item],
    threads: int,
    ahead: int,
    stop: Event | None = None,
    report: Report = lambda: None,
) -> Iterator[Result]:
    pool, pending = ThreadPoolExecutor(threads), deque[Future[Result]]()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        waiting = set(pending) if stop else set()
        while waiting:
            done, waiting = wait(waiting, REPORT_EVERY_S, FIRST_EXCEPTION)
            report()
            for future in done:
                future.result()  # a failure ends the wait for the others
        while pending:
            yield pending.popleft().result()
    finally:
        if stop:
            stop.set()
        pool.shutdown(cancel_futures=True)
