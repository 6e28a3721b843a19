"""Settings of the interpreter and of Polars' allocator, for the processes that are the product's own."""

import gc
import os
import sys


def tune_process() -> None:
    """Call it before Polars is imported."""
    # Importing Dagster and torch makes a million lasting objects, which the collector would walk again and again.
    # That is a tenth to a quarter of a run on a small file.
    gc.set_threshold(200_000)
    # Polars' allocator returns freed memory after half a second, only to fault it in again for the next recording.
    os.environ.setdefault("_RJEM_MALLOC_CONF", "dirty_decay_ms:1500,muzzy_decay_ms:0")
    if sys.platform == "linux":
        os.environ.setdefault("POLARS_THP", "1")  # huge pages take a tenth off the data stages
