"""A Celery worker that runs each step once, however often it is delivered."""

import gc
import importlib
import json
import os
import socket
import sys
from collections.abc import Sequence
from contextlib import suppress
from tempfile import TemporaryFile
from typing import Any

import dagster as dg
from celery import Task, current_app
from celery.signals import task_postrun, worker_process_init

# Private: dagster-celery's own worker takes no base class for its task.
from dagster_celery.tasks import create_task
from filelock import Timeout

from fingerprint_dag.errors import FingerprintError, UsageError
from fingerprint_dag.extensions import import_extensions
from fingerprint_dag.pipeline.distributed.broker import celery_app, check_redis
from fingerprint_dag.pipeline.distributed.folder import RunFolder
from fingerprint_dag.pipeline.distributed.instance import open_team_instance
from fingerprint_dag.runtime import tune_process
from fingerprint_dag.settings import Settings
from fingerprint_dag.store.home import Home

STARTS = 3  # of one step, so that one that is killed for memory does not go round the workers for ever

_loaded_extensions: list[object] = []


class Step(Task):
    """Redis cannot tell a slow step from a lost one, and delivers both again. The step's lock tells them apart."""

    max_retries = None
    resultrepr_maxsize = 40  # the events are in Dagster's log, and need not fill the worker's
    throws = (FingerprintError,)

    def __call__(self, execute_step_args_packed: Any, executable_dict: Any) -> list[str]:
        arguments: Any = dg.deserialize_value(json.dumps(execute_step_args_packed))
        (step,), folder = arguments.step_keys_to_execute, RunFolder(Home.find(), arguments.run_id)
        with suppress(UsageError):  # a run does not start with bad settings, and one that has started keeps its own
            if _extensions() != _loaded_extensions:
                sys.exit("The extensions have changed. A new pool process loads them, and the step is queued again.")

        def run() -> list[str]:
            if folder.count_start(step) > STARTS:
                raise FingerprintError(
                    f"{step} lost its worker {STARTS} times. Check the workers' memory, and run again."
                )
            return self.run(execute_step_args_packed, executable_dict)

        _require_open(folder)
        try:
            running = folder.step_lock(step).acquire(blocking=False)
        except Timeout:
            # Redis has forgotten the first delivery, so this one must stay, in case that worker is lost after all.
            pause_s = self.app.conf.broker_transport_options["visibility_timeout"] / 2
            raise self.retry(exc=FingerprintError(f"{step} is already running"), countdown=pause_s) from None
        with running:
            _require_open(folder)  # again, now that the next run would wait for this step
            return folder.once(f"events of {step}", run)


create_task(current_app, base=Step)  # on import, which is all that a spawned pool process repeats


def _require_open(folder: RunFolder) -> None:
    if not folder.is_open():
        raise FingerprintError(
            f"The worker on {socket.gethostname()} finds no run {folder.run_id[:8]} in {folder.home.root}. Unless the "
            "run has ended, the worker's home is not the shared one, or that file system does not share locks."
        )


def _extensions() -> list[object]:
    """An edited file is another module."""
    home = Home.find()
    return [*import_extensions(home.root, home.settings().extensions)]


@worker_process_init.connect
def _load_definitions(**_: Any) -> None:
    tune_process()
    with suppress(UsageError):
        _loaded_extensions.extend(_extensions())
    for module in ("definitions", "trajectories.clean", "sources.read"):
        importlib.import_module(f"fingerprint_dag.{module}")
    gc.freeze()


@task_postrun.connect
def _free_memory(**_: Any) -> None:
    gc.collect()  # a step's tables can be left in a cycle, and the collector seldom runs by itself


def work(home: Home, name: str, queues: Sequence[str], concurrency: int) -> None:
    """Take steps until stopped."""
    os.environ.setdefault("DAGSTER_EVENT_BATCH_SIZE", "100")  # an asset's partitions in one write
    app = celery_app(home.settings(), include=[__name__])
    options = ["--hostname", name, "--queues", ",".join(queues), "--concurrency", str(concurrency)]
    app.worker_main(["worker", *options, "--loglevel", "INFO", "--without-mingle", "--without-gossip"])


def check_worker(home: Home, name: str) -> None:
    with open_team_instance(home) as instance, TemporaryFile(dir=home.root), celery_app(Settings()) as app:
        instance.get_runs(limit=1)
        check_redis(app)
        if not app.control.ping([name], timeout=10):
            raise FingerprintError(f"The worker {name} does not answer. Its log says why.")
