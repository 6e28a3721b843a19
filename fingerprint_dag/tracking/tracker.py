"""MLflow runs that are written as their work goes on, once for each piece."""

import logging
import math
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import psutil
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag
from mlflow.exceptions import MlflowException
from requests import RequestException

from fingerprint_dag.errors import FingerprintError, TrackingError, unless_database_fails
from fingerprint_dag.settings import Settings, result_values
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.plan import Plan
from fingerprint_dag.tracking.database import open_database
from fingerprint_dag.tracking.location import EXPERIMENT, EXPERIMENT_TAGS, browser_url, without_password

HOME_TAG = "fingerprint.home"
PIECE_TAG = "fingerprint.piece"
ASSET_TAG = "fingerprint.asset"  # on the runs that `kept_history` counts
PARENT_TAG = "mlflow.parentRunId"
FLUSH_EVERY_S = 2

logging.getLogger("mlflow.store.db.utils").disabled = True  # it prints the traceback of an error that it then raises


class Tracker:
    """One home's view of one MLflow store. The store is always named, never taken from the environment."""

    def __init__(self, home: Home, server: str | None) -> None:
        self.home, self.server = home, server
        self.uri = server or open_database(home)
        self.client = MlflowClient(self.uri, self.uri)

    @cached_property
    def experiment_id(self) -> str:
        if self.client.get_experiment_by_name(EXPERIMENT) is None:
            with tolerating("RESOURCE_ALREADY_EXISTS"):
                self.client.create_experiment(EXPERIMENT, tags=EXPERIMENT_TAGS)
        experiment = self.client.get_experiment_by_name(EXPERIMENT)
        if experiment is None or experiment.lifecycle_stage != "active":
            raise FingerprintError(
                f"MLflow's experiment {EXPERIMENT} is deleted. Restore it with `mlflow experiments`."
            )
        return str(experiment.experiment_id)

    def run_ids(self, tags: Mapping[str, str], status: str | None = None) -> list[str]:
        """This home's runs with these tags and that status, the newest first. Deleted ones are left out."""
        terms = [f"tags.`{key}` = '{value}'" for key, value in {HOME_TAG: self.home.id, **tags}.items()]
        query = " AND ".join([*terms, *([f"attributes.status = '{status}'"] if status else [])])
        return [run.info.run_id for run in self.client.search_runs([self.experiment_id], query)]

    def finished_run(self, piece: str) -> str | None:
        return next(iter(self.run_ids({PIECE_TAG: piece}, "FINISHED")), None)

    def end_killed_runs(self, name: str, alive: str | None) -> None:
        """Runs in one home take turns, so an earlier one of that name that still seems to run has lost its process."""
        for parent in set(self.run_ids({"mlflow.runName": name}, "RUNNING")).difference([alive]):
            for run_id in (*self.run_ids({PARENT_TAG: parent}, "RUNNING"), parent):
                self.client.set_terminated(run_id, "KILLED")

    @contextmanager
    def run(
        self, name: str, piece: str, plan: Plan, parent: str | None = None, variant: str | None = None
    ) -> Iterator["TrackedRun"]:
        """A run with the plan's settings, which ends as the block does: finished, failed, or killed by an interrupt."""
        params = {**result_values(plan.settings), "data_digest": plan.data_digest}
        del params["device"]  # a fit logs the one that it used
        tags = {"data": "simulated" if plan.simulated else "real", "fingerprint.version": plan.version}
        if variant:
            name, params["variant"] = f"{variant}: training {name}", variant
        run = TrackedRun(self, name, params, tags, piece, parent)
        try:
            yield run
        except BaseException as error:
            with suppress(MlflowException):  # the first error is the one to tell
                run.end("FAILED" if isinstance(error, Exception) else "KILLED")
            raise
        run.end("FINISHED")


class TrackedRun:
    """It starts when something is first logged to it, so that work that was logged before adds no second run."""

    def __init__(
        self,
        tracker: Tracker,
        name: str,
        params: Mapping[str, Any],
        tags: Mapping[str, str],
        piece: str | None = None,
        parent: str | None = None,
    ) -> None:
        self.tracker, self.name, self._piece, self._parent = tracker, name, piece, parent
        self._params, self._tags = dict(params), dict(tags)
        self._id: str | None = None
        self._children: dict[str, TrackedRun] = {}
        self._points: list[Metric] = []
        self._last_step, self._flushed_at, self._flushes = -1, time.monotonic(), 0
        self._process = psutil.Process()

    @property
    def id(self) -> str:
        if self._id is None:
            if self._piece and self.name.isidentifier():
                self.tracker.end_killed_runs(self.name, alive=self._parent)
            own = {HOME_TAG: self.tracker.home.id, PIECE_TAG: self._piece, PARENT_TAG: self._parent}
            own[ASSET_TAG] = self.name if (self._piece or "").startswith(f"{self.name}-") else None
            tags = self._tags | {key: value for key, value in own.items() if value}
            self._id = self.tracker.client.create_run(self.tracker.experiment_id, None, tags, self.name).info.run_id
            self._process.cpu_percent()  # each call gives the use since the last
            self.log(self._params)
        return self._id

    def is_logged(self) -> bool:
        """Whether an earlier run stands for this one."""
        return self._id is None and self._earlier is not None

    def address(self, settings: Settings) -> str | None:
        if run_id := self._id or self._earlier:
            page = f"#/experiments/{self.tracker.experiment_id}/runs/{run_id}"
            return browser_url(self.tracker.home, settings, self.tracker.server, page)
        return None

    def child(self, name: str, params: Mapping[str, Any]) -> "TrackedRun":
        """The nested run of that name. It carries this run's settings, and `params` over them."""
        if name not in self._children:
            self._children[name] = TrackedRun(self.tracker, name, {**self._params, **params}, self._tags, None, self.id)
        return self._children[name]

    def log(
        self,
        params: Mapping[str, Any] | None = None,
        metrics: Mapping[str, Any] | None = None,
        tags: Mapping[str, str] | None = None,
        artifacts: Path | None = None,
    ) -> None:
        """Of `metrics`, only the finite numbers are logged. `artifacts` is a file, or a folder of them."""
        client, run_id = self.tracker.client, self.id
        self._params |= params or {}
        self._tags |= tags or {}
        points, self._points = [*self._points, *_points(metrics or {}, 0)], []
        client.log_batch(
            run_id,
            metrics=points,
            params=[Param(name, str(value)) for name, value in (params or {}).items()],
            tags=[RunTag(*tag) for tag in (tags or {}).items()],
        )
        if artifacts:
            (client.log_artifacts if artifacts.is_dir() else client.log_artifact)(run_id, str(artifacts))

    def log_loss(self, step: int, loss: float) -> None:
        """Add a point to the curve, unless it is there. Points are sent every few seconds."""
        if step > self._last_step:
            self._last_step = step
            self._points += _points({"loss": loss}, step)
            if time.monotonic() - self._flushed_at >= FLUSH_EVERY_S:
                self._flush()

    def end(self, status: str) -> None:
        for child in self._children.values():
            child.end(status)
        if self._id or self._points:
            self._flush()
            self.tracker.client.set_terminated(self.id, status)

    def _flush(self) -> None:
        if self._piece:  # MLflow's own monitor takes a sample every 10 s, and so misses a short fit
            used = {
                "system/cpu_utilization_percentage": self._process.cpu_percent() / (os.cpu_count() or 1),
                "system/process_memory_megabytes": self._process.memory_info().rss / 1e6,
                "system/system_memory_usage_percentage": psutil.virtual_memory().percent,
            }
            self._points += _points(used, self._flushes)
        self._flushed_at, self._flushes = time.monotonic(), self._flushes + 1
        if self._points:
            self.log()

    @cached_property
    def _earlier(self) -> str | None:
        return self._piece and self.tracker.finished_run(self._piece)


def _points(values: Mapping[str, Any], step: int) -> list[Metric]:
    now = int(time.time() * 1000)
    return [Metric(name, y, now, step) for name, y in values.items() if isinstance(y, int | float) and math.isfinite(y)]


@contextmanager
def tolerating(*codes: str) -> Iterator[None]:
    try:
        yield
    except MlflowException as error:
        if error.error_code not in codes:
            raise


@contextmanager
def open_tracker(home: Home, server: str | None) -> Iterator[Tracker]:
    """A tracker whose failures come out as one message."""
    try:
        with unless_database_fails(home.mlflow, "the history of runs and models"):
            yield Tracker(home, server)
    except (MlflowException, RequestException) as error:
        where = without_password(server) if server else str(home.mlflow)
        cause = str(error).replace(server.rstrip("/"), where) if server else str(error)
        advice = "Check that it is up and lets you in (the setting is mlflow_uri)" if server else "Check that folder"
        raise TrackingError(
            f"MLflow at {where} failed: {cause.splitlines()[0][:300]}\n{advice}, and run again: finished work is kept."
        ) from None
