import os
import shutil
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import settings

from fingerprint_dag.store.home import Home
from fingerprint_dag_tests.homes import fingerprint, quick_home, write_recording

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=25)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference_data():
    """The folder of real NGSIM pieces, SUMO output and expected values, which is not part of the project."""
    folder = os.environ.get("FINGERPRINT_TEST_DATA")
    if folder and Path(folder).is_dir():
        return Path(folder)
    outcome = pytest.fail if os.environ.get("FINGERPRINT_REQUIRE_TEST_DATA") else pytest.skip
    return outcome("FINGERPRINT_TEST_DATA does not name a folder of reference data")


@pytest.fixture(scope="session")
def us101_files(reference_data):
    return [reference_data / "ngsim" / name for name in ("us101_first_two_minutes.csv", "us101_lane_changers.csv")]


@pytest.fixture(autouse=True)
def _own_environment():
    """No test sees the user's home or MLflow server, or what an earlier test left in the environment."""
    with mock.patch.dict(os.environ):
        for name in ("FINGERPRINT_HOME", "FINGERPRINT_OVERRIDES", "DAGSTER_HOME", "MLFLOW_TRACKING_URI"):
            os.environ.pop(name, None)
        yield


@pytest.fixture(scope="session")
def trained_once(tmp_path_factory):
    """A home with one small recording in landing/, run to the end. Tests only read it."""
    home = quick_home(tmp_path_factory.mktemp("trained") / "home")
    write_recording(home.landing / "first.csv", 0)
    with mock.patch.dict(os.environ):
        fingerprint(home, "run")
    return home


@pytest.fixture
def trained(trained_once, tmp_path):
    """A copy of that home, to change."""
    return Home(shutil.copytree(trained_once.root, tmp_path / "copied home"))
