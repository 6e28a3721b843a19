"""`fingerprint run` on real workers. A test stops a step halfway by holding the lock of the piece that it makes."""

import logging
import os
import shutil
import signal
import socket

import dagster as dg
import psutil
import pytest
from filelock import FileLock

from benchmarks.export import write_export
from fingerprint_dag.pipeline import instance as embedded
from fingerprint_dag.pipeline.distributed.folder import end_runs
from fingerprint_dag.pipeline.distributed.worker import STARTS
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.manifest import read_manifest
from fingerprint_dag.store.results import Results
from fingerprint_dag_tests.deployment.observing import assert_same_tables, run_in_one_process, workers_by_step
from fingerprint_dag_tests.deployment.stack import LOOPBACK, PATIENCE_S

pytestmark = pytest.mark.services

ROWS = 15_000
TABLES = ["trajectories", "segments", "segment_features", "sub_window_features", "labels", "quality"]
RUN = ["fingerprint", "run", "--until", "labels"]
HELD_STEP = "trajectories.make_trajectories[0]"


@pytest.fixture(scope="module")
def expected(stack):
    stack.configure({"lost_worker_s": 4})
    (landing := stack.folder / "files").mkdir()
    write_export(landing / "first.csv", 2, ROWS)
    write_export(landing / "second.csv", 1, ROWS, first_recording=2)
    return run_in_one_process(stack, landing, "--until", "labels")


@pytest.fixture(autouse=True)
def home(stack, expected):
    """Two workers, and a home with the files but no work done."""
    home = Home(stack.home)
    for folder in (home.pieces.root, home.landing):
        shutil.rmtree(folder, ignore_errors=True)
    for manifest in home.root.glob("manifest*.json"):
        manifest.unlink()
    shutil.copytree(expected.home.landing, home.landing)
    stack.start_workers(*(name for name in ("one", "two") if name not in stack.processes))
    yield home
    for name in {"run", "next"} & set(stack.processes):
        stack.stop(name)
    end_runs(home)


@pytest.fixture
def held(stack, instance, home, expected):
    """A run, with a worker in the middle of the first recording's step. Gives the run's id and the lock to release."""
    earlier = instance.get_runs_count()
    with FileLock(home.pieces.root / f"{expected.pieces['segments'][0]}.lock") as lock:
        stack.spawn("code", RUN, "run")
        stack.wait_for(lambda: home.pieces.has(expected.pieces["trajectories"][0]), "run")
        assert instance.get_runs_count() == earlier + 1
        yield instance.get_runs(limit=1)[0].run_id, lock


def finishes(stack, name="run"):
    assert stack.processes[name].wait(PATIENCE_S) == 0, stack.log(name)


def materialize(stack, *assets):
    """As from the UI: these alone are selected."""
    program = (
        "from fingerprint_dag.pipeline.execute import execute; from fingerprint_dag.engine.run import Run;"
        "from fingerprint_dag.store.home import Home; import sys; home = Home.find();"
        "execute(Run(home, home.settings()), {}, sys.argv[1:])"
    )
    done = stack.call("code", ["python", "-c", program, *assets])
    assert done.returncode == 0, done.stderr


def kill_pool_process(stack, worker):
    children = psutil.Process(stack.processes[worker].pid).children()
    (process,) = (child for child in children if "spawn_main" in " ".join(child.cmdline()))  # spawned, as on macOS
    process.kill()


def test_two_workers_share_the_work_and_give_the_tables_of_one_process(stack, instance, home, expected, held):
    run_id, lock = held
    stack.wait_for(lambda: all(map(home.pieces.has, expected.pieces["segment_features"][1:])), "run")
    stack.wait_for(lambda: f"{HELD_STEP} is already running" in stack.log("one") + stack.log("two"), "run")
    assert list(read_manifest(home).assets) == ["source_files"]
    lock.release()
    finishes(stack)

    workers = workers_by_step(instance, run_id)
    assert {workers[f"trajectories.make_trajectories[{index}]"][0] for index in range(3)} == {"one", "two"}
    assert len(workers[HELD_STEP]) == 1, "delivered twice, it must still run once"
    assert_same_tables(stack, expected, TABLES)
    assert not list((home.root / "team" / "runs").glob("*/values"))
    assert [entry.user_message for entry in instance.all_logs(run_id) if entry.level == logging.WARNING] == []
    assert stack.healthy("worker", "one")


@pytest.mark.parametrize("victim", ["pool process", "process group"])
def test_the_same_run_finishes_when_a_worker_is_killed_mid_step(stack, instance, expected, held, victim):
    run_id, lock = held
    (worker,) = workers_by_step(instance, run_id)[HELD_STEP]
    if victim == "pool process":
        kill_pool_process(stack, worker)
    else:
        stack.stop(worker)
    lock.release()
    finishes(stack)

    assert instance.get_runs(limit=1)[0].run_id == run_id
    assert instance.get_run_by_id(run_id).is_success
    assert len(workers_by_step(instance, run_id)[HELD_STEP]) == 2
    assert_same_tables(stack, expected, TABLES)


def test_a_later_run_has_steps_only_for_what_is_new_and_passes_over_an_unreadable_file(stack, instance, home):
    stack.spawn("code", RUN, "run")
    finishes(stack)
    (stale := home.pieces.root / f"labels-{'0' * 32}").mkdir()
    write_export(home.landing / "third.csv", 1, ROWS, first_recording=3)
    (home.landing / "broken.csv").write_text("a,b\n1,2\n")
    stack.spawn("code", RUN, "run")
    finishes(stack)

    fanned_out = [step for step in workers_by_step(instance, instance.get_runs(limit=1)[0].run_id) if "[" in step]
    assert sorted(step.partition(".")[0] for step in fanned_out) == ["source_files", "trajectories"]
    plan = Results.published(home).plan
    assert len(plan.recordings) == 4
    assert [source.input.name for source in plan.sources if source.problem] == ["landing/broken.csv"]
    assert not stale.exists()


def test_a_run_is_alive_until_killed_and_the_next_waits_for_its_steps(
    stack, instance, home, expected, held, monkeypatch
):
    run_id, lock = held
    monkeypatch.setattr(embedded, "START_UP_S", 0)
    assert run_id in [run.run_id for run in embedded.fail_dead_runs(instance, home)]
    stack.stop("run")
    assert embedded.fail_dead_runs(instance, home) == []
    assert instance.get_run_by_id(run_id).is_failure

    stack.spawn("code", RUN, "next")
    stack.wait_for(lambda: not (home.root / "team" / "runs" / run_id / "open").exists(), "next")
    assert workers_by_step(instance, instance.get_runs(limit=1)[0].run_id) == {}
    lock.release()
    finishes(stack, "next")
    assert_same_tables(stack, expected, TABLES)


def test_an_interrupted_run_ends_without_waiting_for_its_steps(stack, instance, home, held):
    run_id, _ = held
    os.kill(stack.processes["run"].pid, signal.SIGINT)
    assert stack.processes["run"].wait(PATIENCE_S) != 0
    assert "Traceback" not in stack.log("run")
    assert not home.busy()
    assert instance.get_run_by_id(run_id).is_finished


@pytest.mark.acceptance
def test_a_step_that_keeps_killing_its_worker_fails_the_run(stack, instance, held):
    run_id, _ = held
    for start in range(STARTS):
        workers = stack.wait_for(lambda start=start: workers_by_step(instance, run_id)[HELD_STEP][start:], "run")
        kill_pool_process(stack, workers[0])
    assert stack.processes["run"].wait(PATIENCE_S) == 1
    assert f"Error: {HELD_STEP} lost its worker {STARTS} times." in stack.log("run")
    assert instance.get_run_by_id(run_id).status == dg.DagsterRunStatus.FAILURE


@pytest.mark.acceptance
def test_too_little_data_for_the_models_still_publishes_the_profiles(stack, home):
    shutil.rmtree(home.landing)
    home.landing.mkdir()
    write_export(home.landing / "tiny.csv", 1, 1500)
    stack.start("mlflow")
    stack.wait_until_healthy("mlflow")
    done = stack.call("code", ["fingerprint", "run", "--until", "drivers"])
    assert done.returncode == 0, done.stderr
    assert "No classifier was trained." in done.stdout
    assert {"labels", "drivers", "quality"} <= set(Results.published(home).pieces)


def test_one_asset_alone_has_what_it_needs_made_within_its_own_run(stack, instance, expected):
    earlier = instance.get_runs_count()
    materialize(stack, "quality")
    assert instance.get_runs_count() == earlier + 1
    assert_same_tables(stack, expected, TABLES)


EXTENSION = """
import dagster as dg
import polars as pl

from fingerprint_dag.pipeline.declaration import stored_asset


@stored_asset(per_recording=True)
def frame_counts(trajectories: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame({{"frames": [trajectories.height * {factor}]}})


@dg.asset
def all_frames(frame_counts: pl.DataFrame) -> int:
    return frame_counts["frames"].sum()


@dg.asset
def total(all_frames: int) -> dg.MaterializeResult:
    return dg.MaterializeResult(metadata={{"frames": all_frames}})
"""


def test_running_workers_make_the_assets_of_an_extension_that_is_added_and_then_edited(stack, instance, home, expected):
    frames, settings = expected.table("trajectories").height, home.settings_file.read_text()
    stack.configure({"extensions": ["own.py"]})
    try:
        for factor in (1, 2):
            (home.root / "own.py").write_text(EXTENSION.format(factor=factor))
            materialize(stack, "source_files", "trajectories", "frame_counts", "all_frames", "total")
            assert Results.published(home).table("frame_counts")["frames"].sum() == frames * factor
            total = instance.get_latest_materialization_event(dg.AssetKey("total")).asset_materialization
            assert total.metadata["frames"].value == frames * factor
    finally:
        home.settings_file.write_text(settings)


@pytest.mark.parametrize(
    ("variable", "port", "message"),
    [("FINGERPRINT_REDIS_URL", "6379", "Redis does not answer"), ("FINGERPRINT_POSTGRES_URL", "5432", "PostgreSQL")],
)
def test_a_server_that_is_down_is_one_message(stack, variable, port, message):
    with socket.socket() as closed:  # ours, and not listening
        closed.bind((LOOPBACK, 0))
        url = stack.environment("code")[variable].replace(f":{stack.ports[port]}/", f":{closed.getsockname()[1]}/")
        done = stack.call("code", RUN, **{variable: url})
    assert done.returncode == 1
    assert done.stderr.startswith(f"Error: {message}")
    assert "Traceback" not in done.stderr


def test_preparing_again_renews_its_own_settings_and_keeps_the_teams(stack, instance, home):
    before = home.settings()
    moved = ["--default=lost_worker_s=99", "--default=mlflow_browser_url=http://127.0.0.1:1"]  # a new MLFLOW_PORT
    done = stack.call("prepare", [*stack.command("prepare"), *moved])
    assert done.returncode == 0, done.stderr
    assert home.settings() == before.model_copy(update={"mlflow_browser_url": "http://127.0.0.1:1"})
    assert before.mlflow_uri == stack.local("http://mlflow:5000")
    assert not instance.telemetry_enabled
