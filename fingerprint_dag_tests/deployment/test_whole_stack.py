"""Every service of docker-compose.yml at once, from a dropped file to a champion."""

from collections import Counter

import pytest
import requests
from filelock import FileLock
from mlflow import MlflowClient

from benchmarks.export import write_export
from fingerprint_dag.drivers.profiler import Profiler
from fingerprint_dag.store.home import Home
from fingerprint_dag.tracking.location import CHAMPION, EXPERIMENT, REGISTERED_MODEL
from fingerprint_dag.tracking.registry import champion_folder
from fingerprint_dag_tests.deployment.observing import assert_same_tables, run_in_one_process, workers_by_step
from fingerprint_dag_tests.homes import table_names

pytestmark = pytest.mark.services

CHEAP = {"train_steps": 40, "folds": 2, "forest_trees": 10, "boosting_rounds": 20, "device": "cpu"}
SERVICES = ("mlflow", "code", "webserver", "daemon")
REPEATED_STEP = "logistic"


@pytest.fixture(scope="module")
def server(stack):
    return stack.local("http://mlflow:5000")


@pytest.fixture(scope="module")
def expected(stack):
    stack.configure(CHEAP | {"settle_s": 1, "lost_worker_s": 10, "training_queue": "gpu"})
    (landing := stack.folder / "files").mkdir()
    write_export(landing / "export.csv", 2, 25_000)
    return run_in_one_process(stack, landing)


@pytest.fixture(scope="module")
def run(stack, instance, server, expected):
    """The run that the sensor starts. One model's step is held until Redis has delivered it again."""
    for service in ("mlflow", "code"):
        stack.start(service)
    stack.start_workers("one", "two")
    stack.start_workers("trainer", service="gpu-worker")
    stack.wait_until_healthy("mlflow", "code")
    for service in ("webserver", "daemon"):
        stack.start(service)

    home = Home(stack.home)
    with FileLock(home.pieces.root / f"{expected.pieces[REPEATED_STEP][0]}.lock"):
        (stack.folder / "files" / "export.csv").rename(home.landing / "export.csv")
        (run,) = stack.wait_for(instance.get_runs, *SERVICES)
        again = f"{REPEATED_STEP} is already running"

        def ended():
            return instance.get_run_by_id(run.run_id).is_finished

        stack.wait_for(lambda: again in stack.log("one") + stack.log("two") or ended(), *SERVICES, every_s=1)
    stack.wait_for(ended, *SERVICES, every_s=1)
    assert instance.get_run_by_id(run.run_id).is_success, stack.log("code")[-5000:]
    return run


def test_a_dropped_file_ends_as_a_champion_on_the_server(stack, instance, server, run):
    assert MlflowClient(server, server).get_model_version_by_alias(REGISTERED_MODEL, CHAMPION).version == "1"
    with champion_folder(Home(stack.home), server) as (folder, name):
        Profiler.load(folder)
    assert name == f"{REGISTERED_MODEL} version 1"
    assert not (stack.home / "mlflow").exists()
    assert list((stack.folder / "artifacts").rglob("MLmodel"))
    assert run.tags["dagster/sensor_name"] == "landing_sensor"
    assert instance.get_runs_count() == 1


def test_every_table_is_that_of_one_process(stack, expected, run):
    assert_same_tables(stack, expected, table_names(expected.home))


def test_a_step_delivered_twice_makes_one_mlflow_run(stack, server, run):
    assert f"{REPEATED_STEP} is already running" in stack.log("one") + stack.log("two")
    client = MlflowClient(server, server)
    logged = client.search_runs([client.get_experiment_by_name(EXPERIMENT).experiment_id])
    names = Counter(each.info.run_name for each in logged)
    assert names[REPEATED_STEP] == 1
    assert set(names.values()) == {1}


def test_the_networks_and_nothing_else_go_to_the_training_queue(instance, run):
    workers = workers_by_step(instance, run.run_id)
    assert {step for step, names in workers.items() if "trainer" in names} == {"lstm", "transformer", "cross_site"}


def test_mlflow_answers_to_its_name_in_the_stack_and_no_other(server, run):
    search = f"{server}/api/2.0/mlflow/experiments/search?max_results=1"
    answers = [requests.get(search, headers={"Host": host}, timeout=120) for host in ("mlflow:5000", "other:5000")]
    assert [answer.status_code for answer in answers] == [200, 403]


def test_health_checks_pass_only_while_a_client_could_use_the_service(stack, run):
    stack.wait_until_healthy("postgres", "redis", *SERVICES)
    stack.wait_for(lambda: stack.healthy("worker", "one"), "one")
    assert not stack.healthy("postgres", PGPASSWORD="mistyped")
    assert not stack.healthy("redis", REDISCLI_AUTH="mistyped")
    stack.stop("one")
    assert not stack.healthy("worker", "one")
    stack.stop("code")
    stack.wait_for(lambda: not stack.healthy("webserver"), "webserver", every_s=1)
    stack.stop("postgres")
    assert not stack.healthy("mlflow")
