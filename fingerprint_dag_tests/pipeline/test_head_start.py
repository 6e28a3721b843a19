"""The thread that makes pieces while Dagster loads, beside the job and under Ctrl-C."""

import signal
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from fingerprint_dag.pipeline import assets
from fingerprint_dag.pipeline.head_start import head_start
from fingerprint_dag.pipeline.run import Run
from fingerprint_dag.pipeline.stages.makers import MAKERS
from fingerprint_dag.store import inputs
from fingerprint_dag.store.inputs import remembered
from fingerprint_dag.store.manifest import finished_stages, read_manifest
from fingerprint_dag.store.plan import with_upstream
from fingerprint_dag.tracking import location
from fingerprint_dag_tests.homes import fingerprint, quick_home, table, wait_for, write_recording

STAGES = with_upstream(["segment_features"])
PATIENCE_S = 60


@pytest.fixture
def home(tmp_path):
    return quick_home(tmp_path / "home")


@pytest.fixture
def held(monkeypatch):
    """Holds up cleaning: `entered` is set when it starts, and it goes on once `released` is."""
    entered, released, clean = threading.Event(), threading.Event(), MAKERS["trajectories"]

    def slowly(task):
        entered.set()
        released.wait(PATIENCE_S)
        return clean(task)

    monkeypatch.setitem(MAKERS, "trajectories", slowly)
    yield entered, released
    released.set()
    wait_for(lambda: not is_working())


def is_working():
    return any(thread.name == "head start" for thread in threading.enumerate())


def test_it_makes_the_selected_pieces_and_publishes_nothing(home):
    write_recording(home.landing / "first.csv", 0)
    run = Run(home, home.settings())
    plan = run.plan
    with head_start(run, ["trajectories", "segments", "quality"]):
        wait_for(lambda: not is_working())
    assert list(finished_stages(home, plan)) == ["trajectories", "segments"]
    assert read_manifest(home) is None


def test_between_it_and_the_job_each_piece_is_made_once(home, monkeypatch):
    made = []
    for stage in STAGES:
        monkeypatch.setitem(MAKERS, stage, lambda task, make=MAKERS[stage]: made.append(task.stage) or make(task))
    for number in range(2):
        write_recording(home.landing / f"{number}.csv", number)
    fingerprint(home, "run", "--until", "labels")
    assert Counter(made) == dict.fromkeys(STAGES, 2)
    assert not is_working()


def test_between_it_and_the_job_a_files_digest_is_taken_once(home, monkeypatch):
    read, content_digest = [], inputs.content_digest
    monkeypatch.setattr(inputs, "content_digest", lambda file: read.append(file.name) or content_digest(file))
    write_recording(home.landing / "first.csv", 0)
    fingerprint(home, "run", "--until", "trajectories")
    assert read == ["first.csv"]


def test_once_left_it_starts_no_further_stage(home, held):
    entered, released = held
    write_recording(home.landing / "first.csv", 0)
    run = Run(home, home.settings())

    def interrupt():
        with head_start(run, STAGES):
            assert entered.wait(PATIENCE_S)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupt()
    released.set()
    wait_for(lambda: not is_working())
    assert list(finished_stages(home, run.plan)) == ["trajectories"]


def test_ctrl_c_in_a_step_waits_for_nothing_forgets_nothing_and_is_no_error(home, held, tmp_path, monkeypatch):
    entered, released = held
    file = write_recording(tmp_path / "first.csv", 0)

    def interrupted(run):
        assert entered.wait(PATIENCE_S)
        signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch:
        patch.setattr(assets, "source_files_result", interrupted)
        assert "Error" not in fingerprint(home, "run", file, "--until", "labels", status=130)
    assert is_working()
    assert remembered(home) == [str(file)]
    released.set()
    wait_for(lambda: not is_working())
    fingerprint(home, "run", "--until", "labels")
    assert table(home, "labels").height


def test_two_plans_made_at_once_name_one_mlflow_store(home, monkeypatch):
    both, write = threading.Barrier(2), location.replace_text
    written = []

    def late(file, text):
        written.append(text)
        with pytest.raises(threading.BrokenBarrierError):
            both.wait(0.5)
        write(file, text)

    monkeypatch.setattr(location, "replace_text", late)
    with ThreadPoolExecutor(2) as pool:
        assert set(pool.map(lambda _: location.store_identity(home, None), range(2))) == {*written}
    assert len(written) == 1
