"""Work shared among threads. Polars, NumPy and torch release the interpreter while they compute."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

import polars as pl

Item = TypeVar("Item")
Result = TypeVar("Result")

# Each thread holds a recording in memory, so more would buy speed with memory.
RECORDINGS_AT_ONCE = 4


def cores() -> int:
    """How many this process may use: it follows affinity, a container's quota and POLARS_MAX_THREADS."""
    return pl.thread_pool_size()


def map_ahead(work: Callable[[Item], Result], items: Iterable[Item], threads: int) -> Iterator[Result]:
    """Like `map`, with so many items being worked on while the caller makes the next and uses the last."""
    threads, items = min(threads, cores()), iter(items)
    firsts = deque(islice(items, min(threads, 2)))
    is_shared = len(firsts) > 1
    items = chain((firsts.popleft() for _ in range(len(firsts))), items)
    if not is_shared:
        yield from map(work, items)  # in this thread, which Ctrl-C interrupts
        return
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
