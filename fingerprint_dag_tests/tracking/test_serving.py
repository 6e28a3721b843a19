import json
import os
import signal
import subprocess
from pathlib import Path

import polars as pl
import pytest
import requests
from polars.testing import assert_frame_equal

from fingerprint_dag.tracking.database import open_database
from fingerprint_dag.tracking.serving import OTHER_BYTES
from fingerprint_dag_tests.homes import EXECUTABLE, free_port, table, wait_for

pytestmark = pytest.mark.services


COMMANDS = {
    "mlflow": "mlflow models serve -m models:/driver-profiler@champion --env-manager local",
    "ours": "fingerprint serve",
}


@pytest.fixture(scope="module", params=COMMANDS)
def served(request, trained_once):
    port = free_port()
    environment = os.environ | {
        "MLFLOW_TRACKING_URI": open_database(trained_once),
        "FINGERPRINT_HOME": str(trained_once.root),
        "PATH": f"{Path(EXECUTABLE).parent}{os.pathsep}{os.environ['PATH']}",
    }
    command = f"{COMMANDS[request.param]} --port {port}"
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
        predictions = json.dumps(answer.json(parse_constant=refuse)["predictions"])
        drivers = pl.read_json(predictions.encode(), schema=expected.schema)
        assert_frame_equal(drivers.drop("file"), expected.drop("file"), rel_tol=0, abs_tol=1e-6)


def test_a_body_is_read_as_a_file_is_and_the_answer_has_the_findings(served):
    rows = [
        f"{t / 10};{id};{20 * t / 10 + 40 * n};0;20" for t in range(200) for n, id in enumerate(["NA", "1.1", "1.10"])
    ]
    body = "\n".join(["timestep_time;vehicle_id;vehicle_x;vehicle_y;vehicle_speed", *rows])
    answer = served(data=body, headers={"Content-Type": "text/csv"}).json()
    assert sorted(row["vehicle_id"] for row in answer["predictions"]) == ["1.1", "1.10", "NA"]
    assert any("class" in finding for finding in answer["findings"])


def test_a_request_over_the_limit_is_refused(served):
    answer = served(data=b" " * (OTHER_BYTES + 1), headers={"Content-Type": "application/json"})
    assert (answer.status_code, "40 MB" in answer.json()["message"]) == (413, True)


def test_bad_rows_get_a_message(served):
    answer = served(json={"dataframe_records": [{"Frame_ID": 1, "Local_Y": 2, "v_Vel": 30, "v_Acc": 0}]})
    assert answer.status_code == 400
    assert "Vehicle_ID" in answer.json()["message"]
