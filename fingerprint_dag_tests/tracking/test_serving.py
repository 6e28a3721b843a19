import os
import signal
import subprocess
from pathlib import Path

import polars as pl
import pytest
import requests
from polars.testing import assert_frame_equal

from fingerprint_dag.tracking.database import open_database
from fingerprint_dag_tests.homes import EXECUTABLE, free_port, table, wait_for

pytestmark = pytest.mark.services


@pytest.fixture(scope="module")
def served(trained_once):
    port = free_port()
    environment = os.environ | {
        "MLFLOW_TRACKING_URI": open_database(trained_once),
        "PATH": f"{Path(EXECUTABLE).parent}{os.pathsep}{os.environ['PATH']}",
    }
    command = f"mlflow models serve -m models:/driver-profiler@champion --env-manager local --port {port}"
    server = subprocess.Popen(command.split(), env=environment, start_new_session=True)

    def is_up():
        assert server.poll() is None
        try:
            return requests.get(f"http://127.0.0.1:{port}/ping", timeout=5).ok
        except requests.RequestException:
            return False

    try:
        wait_for(is_up)
        yield lambda **request: requests.post(f"http://127.0.0.1:{port}/invocations", timeout=120, **request)
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


def test_the_served_champion_gives_the_drivers_table(served, trained_once):
    file, expected = trained_once.landing / "first.csv", table(trained_once, "drivers")
    rows = pl.read_csv(file)
    for answer in (
        served(data=file.read_bytes(), headers={"Content-Type": "text/csv"}),
        served(json={"dataframe_split": {"columns": rows.columns, "data": rows.rows()}}),
    ):
        drivers = pl.DataFrame(answer.json(parse_constant=refuse)["predictions"], schema=expected.schema)
        assert_frame_equal(drivers, expected, rel_tol=0, abs_tol=1e-6)


def test_bad_rows_get_a_message(served):
    answer = served(json={"dataframe_records": [{"Frame_ID": 1, "Local_Y": 2, "v_Vel": 30, "v_Acc": 0}]})
    assert answer.status_code == 400
    assert "Vehicle_ID" in answer.json()["message"]
