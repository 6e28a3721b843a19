"""Whole processes, killed at random moments and run side by side."""

import random
import shutil
import subprocess
import time

import pytest

from fingerprint_dag import api
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.results import Results
from fingerprint_dag.tracking.tracker import Tracker
from fingerprint_dag_tests.homes import EXECUTABLE, assert_same_tables, fingerprint, quick_home, write_recording

pytestmark = pytest.mark.services
KEPT_IN_CI = 3


def start(home, *arguments):
    command = [EXECUTABLE, "run", *arguments, "--home", home.root]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def with_second_file(trained_once, folder):
    home = Home(shutil.copytree(trained_once.root, folder / "home"))
    write_recording(home.landing / "second.csv", 1)
    return home


@pytest.fixture(scope="module")
def undisturbed(trained_once, tmp_path_factory):
    """Both files run from nothing, and how long that took."""
    home = quick_home(tmp_path_factory.mktemp("undisturbed") / "home")
    write_recording(home.landing / "first.csv", 0)
    write_recording(home.landing / "second.csv", 1)
    started = time.monotonic()
    process = start(home)
    output, _ = process.communicate()
    assert process.returncode == 0, output
    return home, time.monotonic() - started


@pytest.mark.parametrize(
    "seed", [pytest.param(seed, marks=[] if seed < KEPT_IN_CI else pytest.mark.acceptance) for seed in range(20)]
)
def test_after_a_kill_the_last_results_stand_and_the_next_run_ends_as_an_undisturbed_one(
    trained_once, undisturbed, tmp_path, seed
):
    expected, seconds = undisturbed
    first_run = seed % 4 == 2  # these kills also hit the making of Dagster's and MLflow's databases
    home = quick_home(tmp_path / "home") if first_run else with_second_file(trained_once, tmp_path)
    shutil.copytree(expected.landing, home.landing, dirs_exist_ok=True)
    process = start(home)
    time.sleep(random.Random(seed).uniform(0.05, 0.85) * seconds)
    process.kill()
    process.communicate()

    if not first_run:
        replaced = len(Results.published(home).plan.recordings) == 2
        assert_same_tables(home, expected if replaced else trained_once)
        assert api.load_model(home=home.root).profile(home.landing / "first.csv").height
    finished = {piece: piece.stat().st_ino for piece in home.pieces.root.glob("*-*/")}
    fingerprint(home, "run")
    assert_same_tables(home, expected)
    assert all(piece.stat().st_ino == inode for piece, inode in finished.items() if piece.exists())
    assert len(Tracker(home, None).client.search_model_versions()) == (1 if first_run else 2)


def test_a_second_run_waits_for_the_first(trained):
    with trained.exclusively():
        process = start(trained)
        assert "Waiting" in process.stdout.readline()
        assert process.poll() is None
    assert "Nothing has changed" in process.stdout.read()
    assert process.wait() == 0
    process.stdout.close()
