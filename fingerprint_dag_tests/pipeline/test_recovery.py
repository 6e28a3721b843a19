"""Whole processes, killed at random moments and run side by side."""

import random
import shutil
import subprocess
import time

import pytest

from fingerprint_dag import api
from fingerprint_dag.engine.run import Run
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.status import status
from fingerprint_dag.tracking.tracker import Tracker
from fingerprint_dag_tests.homes import (
    EXECUTABLE,
    TRIPS,
    assert_same_tables,
    fingerprint,
    quick_home,
    table_names,
    write_recording,
    write_trips,
)

pytestmark = pytest.mark.services
KEPT_IN_CI = 3
DRIVERS = 8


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
def test_after_a_kill_each_table_is_current_or_marked_and_the_next_run_ends_as_an_undisturbed_one(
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
        reasons = status(home)
        for name in table_names(home):
            assert_same_tables(home, trained_once if reasons[name] else expected, [name])
        assert api.load_model(home=home.root).profile(home.landing / "first.csv").height
    # Every run decides on the champion anew.
    finished = {piece: piece.stat().st_ino for piece in home.pieces.root.glob("*-*/") if not piece.match("champion-*")}
    fingerprint(home, "run")
    assert_same_tables(home, expected)
    assert all(piece.stat().st_ino == inode for piece, inode in finished.items() if piece.exists())
    assert len(Tracker(home, None).client.search_model_versions()) == (1 if first_run else 2)


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.acceptance)])
def test_trips_that_come_change_and_go_between_killed_runs_end_as_in_a_fresh_home(tmp_path, seed):
    chance, home = random.Random(seed), quick_home(tmp_path / "home", TRIPS + "models = []\n")
    write_trips(home.landing, range(600), drivers=DRIVERS)
    assert len(Run(home, home.settings()).prepare().plan.shard_starts) > 1
    for turn in range(3):
        process, last = start(home), chance.choice(["source_files", "trajectories", "observations", "profiles"])
        while (line := process.stdout.readline()) and f"Made {last}" not in line:
            pass
        time.sleep(chance.uniform(0, 0.5))
        process.kill()
        process.communicate()
        gone, changed, *_ = chance.sample(sorted(home.landing.iterdir()), 2)
        gone.unlink()
        changed.write_text("".join(changed.read_text().splitlines(keepends=True)[:-50]))
        write_trips(home.landing, range(600 + 3 * turn, 603 + 3 * turn), drivers=DRIVERS)
    fresh = quick_home(tmp_path / "fresh", TRIPS + "models = []\n")
    shutil.copytree(home.landing, fresh.landing, dirs_exist_ok=True)
    for each in (home, fresh):
        fingerprint(each, "run")
    assert_same_tables(home, fresh)


def test_a_second_run_waits_for_the_first(trained):
    with trained.exclusively():
        process = start(trained)
        assert "Waiting" in process.stdout.readline()
        assert process.poll() is None
    assert "Nothing has changed" in process.stdout.read()
    assert process.wait() == 0
    process.stdout.close()
