"""Work shared among processes. Reading and cleaning a small trip is mostly Python, which threads do not speed up."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from threading import Thread
from typing import TypeVar

from fingerprint_dag.runtime import tune_process

Item = TypeVar("Item")
Result = TypeVar("Result")

MANY = 500  # files or recordings; fewer take less time than starting the processes
MOST_PROCESSES = 4  # each holds the plan and a shard in memory


def map_in_processes(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    from fingerprint_dag.threads import cores  # imports Polars, which in a new process has to wait for `_start`

    if (processes := min(cores(), MOST_PROCESSES, len(items))) < 2:
        return list(map(work, items))
    pool = ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"), _start)
    try:
        # The processes inherit the mask, so only this one answers Ctrl-C, even while they start.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            results = pool.map(work, items)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)
        return list(results)
    finally:
        pool.shutdown(cancel_futures=True)


def _start() -> None:
    def follow_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)  # once that is killed, the next run may have the home

    tune_process()
    os.environ["POLARS_MAX_THREADS"] = "1"
    Thread(target=follow_parent, daemon=True).start()
