"""Writes MLflow runs, each once however often it is asked to."""

import math
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run
from mlflow.exceptions import MlflowException

from fingerprint_dag.errors import FingerprintError
from fingerprint_dag.store.home import Home
from fingerprint_dag.tracking.database import open_database
from fingerprint_dag.tracking.location import EXPERIMENT, EXPERIMENT_TAGS, without_password
from fingerprint_dag.tracking.records import RunRecord

HOME_TAG = "fingerprint.home"
PIECE_TAG = "fingerprint.piece"


class Tracker:
    """One home's view of one MLflow store. The store is always named, never taken from the environment."""

    def __init__(self, home: Home, server: str | None) -> None:
        self.home = home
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

    def log_once(self, piece: str, record: RunRecord) -> Run:
        """The finished run for this piece. What a killed attempt left of one is deleted first."""
        tags = {HOME_TAG: self.home.id, PIECE_TAG: piece}
        query = " AND ".join(f"tags.`{key}` = '{value}'" for key, value in tags.items())
        earlier = self.client.search_runs([self.experiment_id], query)
        for run in earlier:
            if run.info.status == "FINISHED" and "mlflow.parentRunId" not in run.data.tags:
                return run
        for run in earlier:
            self.client.delete_run(run.info.run_id)
        return self._log(record, tags)

    def add(self, run_id: str, record: RunRecord) -> None:
        """Add the record's values and files to a run."""
        now = int(time.time() * 1000)
        points = [(name, 0, value) for name, value in record.metrics.items()]
        points += [("loss", step, value) for step, value in record.loss_curve]
        self.client.log_batch(
            run_id,
            metrics=[Metric(name, y, now, x) for name, x, y in points if y is not None and math.isfinite(y)],
            params=[Param(name, str(value)) for name, value in record.params.items()],
        )
        if record.artifacts:
            self.client.log_artifacts(run_id, str(record.artifacts))

    def _log(self, record: RunRecord, tags: Mapping[str, str]) -> Run:
        started = int((time.time() - record.seconds) * 1000)
        run = self.client.create_run(self.experiment_id, started, {**tags, **record.tags}, record.name)
        self.add(run.info.run_id, record)
        for child in record.children:
            self._log(child, {**tags, **record.tags, "mlflow.parentRunId": run.info.run_id})
        self.client.set_terminated(run.info.run_id)
        return run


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
        yield Tracker(home, server)
    except MlflowException as error:
        where = without_password(server) if server else str(home.mlflow)
        cause = error.message.replace(server.rstrip("/"), where) if server else error.message
        raise FingerprintError(
            f"MLflow at {where} failed: {cause.splitlines()[0][:300]}\n"
            "Check that it is up (the setting is mlflow_uri) and run again: finished work is kept."
        ) from None
