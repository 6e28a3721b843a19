"""What keeps the processes of one run together, without any server."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import dagster as dg
import pytest

from benchmarks.export import write_export
from fingerprint_dag.engine.assets import behaviour
from fingerprint_dag.engine.declaration import Contents
from fingerprint_dag.errors import FingerprintError, UsageError
from fingerprint_dag.pipeline.distributed import environment, shared_run
from fingerprint_dag.pipeline.distributed.assets import assets_in_one_step, distributed_asset, make_shard
from fingerprint_dag.pipeline.distributed.executor import training_steps
from fingerprint_dag.pipeline.distributed.folder import RunFolder, end_runs
from fingerprint_dag.pipeline.distributed.shared_run import SharedRun
from fingerprint_dag.pipeline.repository import home_definitions
from fingerprint_dag.pipeline.steps import dagster_asset
from fingerprint_dag.store import inputs
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.manifest import read_manifest
from fingerprint_dag_tests.homes import replace_function

DAGSTER_RUN = dg.DagsterRun("profile_drivers")
TO_FEATURES = ["trajectories", "segments", "sub_window_features", "segment_features"]


@pytest.fixture
def home(tmp_path):
    home = Home(tmp_path / "home").create()
    write_export(home.landing / "first.csv", 1, 4000)
    return home


def step(home):
    """The run as a new step sees it."""
    return SharedRun(home, DAGSTER_RUN, {})


def test_later_steps_do_not_see_files_or_settings_that_change_during_the_run(home):
    first = step(home)
    assert len(first.stamps) == 1
    write_export(home.landing / "second.csv", 1, 4000, first_recording=1)
    home.settings_file.write_text("folds = 3\n")
    later = step(home)
    assert later.settings == first.settings != home.settings()
    assert len(later.prepare().plan.recordings) == 1
    assert step(home).prepare().pieces == later.results.pieces
    assert len(SharedRun(home, dg.DagsterRun("profile_drivers"), {}).prepare().plan.recordings) == 2


def test_only_its_own_step_takes_a_files_digest(home, monkeypatch):
    read, content_digest = [], inputs.content_digest
    monkeypatch.setattr(inputs, "content_digest", lambda file: read.append(file.name) or content_digest(file))
    write_export(home.landing / "second.csv", 1, 4000, first_recording=1)
    monkeypatch.setattr(shared_run, "BATCH_BYTES", 1)
    assert step(home).batches == [["landing/first.csv"], ["landing/second.csv"]]
    assert read == []
    step(home).batch(1)
    assert read == ["second.csv"]
    assert len(step(home).prepare().plan.recordings) == 2
    assert read == ["second.csv", "first.csv"]


def finish(home, asset):
    (run := step(home)).prepare()
    run.make(asset)
    run.publish(asset)


def test_each_step_publishes_its_own_asset_unless_it_has_outlived_its_run(home):
    with RunFolder(home, DAGSTER_RUN.run_id).opened():
        finish(home, "source_files")
        assert list(read_manifest(home).assets) == ["source_files"]
    with pytest.raises(FingerprintError, match="not published"):
        finish(home, "trajectories")
    assert list(read_manifest(home).assets) == ["source_files"]


def test_a_run_whose_orchestrator_was_killed_is_not_open(home):
    folder = RunFolder(home, "run")
    with folder.opened():
        assert folder.is_open()
    (folder.path / "open").touch()  # what a kill leaves
    assert not folder.is_open()


def test_ending_a_run_waits_for_its_running_steps(home):
    folder = RunFolder(home, "run")
    with ThreadPoolExecutor() as pool:
        with folder.step_lock("labels"):
            ending = pool.submit(end_runs, home)
            with pytest.raises(TimeoutError):
                ending.result(timeout=0.3)
        ending.result()
    assert not folder.path.exists()


def test_a_recording_is_one_step_for_all_the_selected_assets_that_need_no_other(home):
    graph = step(home).graph
    assert assets_in_one_step(graph, "trajectories", ["trajectories"]) == ["trajectories"]
    assert assets_in_one_step(graph, "trajectories", graph.with_upstream(["labels"])) == TO_FEATURES
    assert set(assets_in_one_step(graph, "trajectories", graph)) == {
        *TO_FEATURES,
        "observations",
        "fingerprint_windows",
    }
    assert assets_in_one_step(graph, "drivers", graph) == ["drivers"]


@pytest.mark.parametrize("function", [lambda **_: Contents(checks={"unique_keys": False}), lambda **_: 1 / 0])
def test_a_recordings_step_builds_nothing_on_an_asset_that_failed(home, monkeypatch, function):
    made = []
    replace_function(monkeypatch, behaviour.segments, function)
    replace_function(monkeypatch, behaviour.sub_window_features, lambda **arguments: made.append(arguments))
    (run := step(home)).selected = TO_FEATURES
    make_shard(run, "trajectories", 0)
    assert run.missing("trajectories") == []
    assert made == []


def test_workers_get_the_same_assets_as_one_process(home):
    def described(definition):
        [spec] = definition.specs
        needs = {dep.asset_key for dep in spec.deps}
        return spec.key, needs, spec.group_name, spec.description, spec.code_version, definition.check_keys

    for asset in (graph := step(home).graph).values():
        assert described(distributed_asset(asset, graph)) == described(dagster_asset(asset, graph))


def test_a_users_own_network_is_a_training_step(home):
    (home.root / "own.py").write_text(
        "from fingerprint_dag.extensions import sklearn_model, torch_encoder\n"
        "@torch_encoder\ndef own_network(width): ...\n"
        "@sklearn_model\ndef own_estimator(): ...\n"
    )
    home.settings_file.write_text('extensions = ["own.py"]\n')
    assert training_steps(step(home).graph) == {"lstm", "transformer", "cross_site", "own_network"}


def test_the_embedded_default_imports_nothing_of_the_team_extra(tmp_path):
    code = "import sys, fingerprint_dag.definitions, fingerprint_dag.pipeline.execute; print(*sys.modules)"
    variables = os.environ | {environment.REDIS_VARIABLE: ""}
    done = subprocess.run([sys.executable, "-c", code], env=variables, cwd=tmp_path, capture_output=True, text=True)
    assert "dagster" in done.stdout.split()
    assert not {"celery", *environment.TEAM_MODULES} & set(done.stdout.split())


def test_a_missing_extra_or_address_says_what_to_do(home, monkeypatch):
    monkeypatch.setenv("FINGERPRINT_HOME", str(home.root))
    monkeypatch.setenv(environment.REDIS_VARIABLE, "redis://")
    monkeypatch.delenv(environment.POSTGRES_VARIABLE, raising=False)
    with pytest.raises(UsageError, match=environment.POSTGRES_VARIABLE):
        home_definitions()
    monkeypatch.setitem(sys.modules, "dagster_celery", None)
    with pytest.raises(UsageError, match=r'pip install -e "\.\[team\]"'):
        home_definitions()
