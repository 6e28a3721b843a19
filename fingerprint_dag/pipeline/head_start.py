"""Work on the data while Dagster loads and keeps its books, which takes seconds and only one core."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from itertools import takewhile
from threading import Event, Thread

from polars.exceptions import PanicException

from fingerprint_dag.pipeline.run import Run, for_each_recording
from fingerprint_dag.store.plan import with_upstream


@contextmanager
def head_start(run: Run, selected: Collection[str]) -> Iterator[None]:
    """Make the recordings' pieces up to the features in the background. Needs the home's lock.

    The job takes each piece that is finished, waits for one that is being made, and makes any other itself.
    """
    stop = Event()
    stages = [stage for stage in with_upstream(["segment_features"]) if stage in selected]

    def make(index: int) -> None:
        run.make_recording(takewhile(lambda _: not stop.is_set(), stages), index)

    def work() -> None:
        with suppress(Exception, PanicException):  # the job meets the same error, and reports it
            for_each_recording(make, run.results.indices)

    run.home.pieces.remove_attempts()
    # Digests and imports take many short turns at the interpreter, and would wait for each behind Dagster's imports.
    if run.inputs:
        import_module("fingerprint_dag.sources.read")
        import_module("fingerprint_dag.pipeline.stages.makers")
    (thread := Thread(target=work, name="head start", daemon=True)).start()
    try:
        yield
    finally:
        stop.set()
    thread.join()  # but not after Ctrl-C
