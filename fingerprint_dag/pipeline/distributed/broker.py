"""Celery's configuration, the same for those who send steps and those who take them."""

import os
from typing import Any

from celery import Celery
from celery.exceptions import OperationalError

from fingerprint_dag.errors import FingerprintError
from fingerprint_dag.pipeline.distributed.environment import REDIS_VARIABLE
from fingerprint_dag.settings import Settings

DEFAULT_QUEUE = "dagster"


def celery_arguments(settings: Settings) -> dict[str, Any]:
    """For `Celery` and `CeleryExecutor` alike."""
    url = os.environ[REDIS_VARIABLE]
    transport = {
        "visibility_timeout": settings.lost_worker_s,
        "unacked_restore_interval": max(1, settings.lost_worker_s // 10),
        "unacked_restore_throttle": 1,
        "unacked_mutex_expire": settings.lost_worker_s,
        "max_retries": 3,
    }
    config = {
        # A step stays in Redis until it has ended, so that it outlives its worker.
        "task_acks_late": True,
        "task_reject_on_worker_lost": True,
        "broker_transport_options": transport,
        "worker_prefetch_multiplier": 1,
        "worker_pool_start_method": "spawn",  # as macOS does anyway. Polars' threads would not survive a fork.
        "worker_proc_alive_timeout": 120,  # a pool process loads the definitions before it says that it is up
    }
    return {"broker": url, "backend": url, "config_source": config}


def celery_app(settings: Settings, **options: Any) -> Celery:
    return Celery(**celery_arguments(settings), **options)


def check_redis(app: Celery) -> None:
    try:
        with app.connection_for_write() as connection:
            connection.ensure_connection(max_retries=1)
    except OperationalError as error:
        raise FingerprintError(
            f"Redis does not answer: {error}\nStart it, correct {REDIS_VARIABLE}, or unset that to run in one process."
        ) from None


def has_worker(app: Celery, queue: str, wait_s: float = 3) -> bool:
    """Whether a worker takes steps from this queue."""
    for limit in (1, None):  # usually the first to answer does, and nobody has to be waited for
        replies = app.control.inspect(timeout=wait_s, limit=limit).active_queues() or {}
        if any(each["name"] == queue for queues in replies.values() for each in queues):
            return True
    return False
