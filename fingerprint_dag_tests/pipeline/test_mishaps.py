"""Odd folders, other people's files, damage and failing servers: one message, and nothing lost or leaked."""

import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from benchmarks.export import write_export
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.results import Results
from fingerprint_dag_tests.homes import EXECUTABLE, assert_same_tables, fingerprint, quick_home, table, write_recording


def test_a_folder_of_the_users_as_the_home_loses_nothing_also_with_an_odd_name(tmp_path):
    home = Home(tmp_path / "study%20one? [2]")
    own = [home.root / name for name in ("pieces/opening.pgn", "pieces/old-set/king.stl", "reports/report.html")]
    for file in own:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("mine")
    write_recording(quick_home(home.root, "models = []\n").landing / "first.csv", 0, 8000)
    assert "fingerprint-report.html" in fingerprint(home, "run")
    assert [file.read_text() for file in own] == ["mine"] * 3
    assert list(tmp_path.iterdir()) == [home.root]
    fingerprint(home, "export", "model", tmp_path / "model")


def test_a_folder_with_another_programs_manifest_is_refused(tmp_path):
    (tmp_path / "inputs.json").write_text("[]")
    assert "not ours" in fingerprint(Home(tmp_path), "run", status=2)
    assert [path.name for path in tmp_path.iterdir()] == ["inputs.json"]


def test_an_output_replaces_nothing_that_is_not_ours_and_never_becomes_an_input(trained_once, tmp_path):
    (data := tmp_path / "data").mkdir()
    file = shutil.copy(trained_once.landing / "first.csv", data)
    for name in ("out.csv.json", "01_tracksMeta.csv"):
        (tmp_path / name).write_text("mine")
    for source, out in ((file, "out.csv"), (file, "01_tracksMeta.csv"), (data, "data/drivers.csv")):
        assert "Cannot write" in fingerprint(trained_once, "score", source, "--out", tmp_path / out, status=2)
    assert {path.read_text() for path in tmp_path.glob("*.*")} == {"mine"}
    for _ in range(2):
        fingerprint(trained_once, "export", "labels", tmp_path / "labels.csv")


def test_exported_findings_and_their_record_name_no_folder(tmp_path):
    home, file = quick_home(tmp_path / "home"), write_recording(tmp_path / "first.csv", 0, 4000)
    fingerprint(home, "run", file, "--until", "quality")
    fingerprint(home, "export", "quality", home.root / "quality.csv")
    for name in ("quality.csv", "quality.csv.json"):
        assert "first.csv" in (home.root / name).read_text()
        assert str(tmp_path) not in (home.root / name).read_text()


def test_three_hundred_recordings_in_one_file_need_few_file_handles(tmp_path):
    home = quick_home(tmp_path / "home")
    write_export(home.landing / "many.csv", 300, 60)
    program = (
        "import resource, sys; resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64));"
        "from fingerprint_dag.engine.run import Run; from fingerprint_dag.store.home import Home;"
        "home = Home.find(sys.argv[1]); print(len(Run(home, home.settings()).prepare().plan.recordings))"
    )

    assert subprocess.check_output([sys.executable, "-c", program, home.root], text=True).strip() == "300"


def test_pieces_that_a_power_cut_emptied_are_made_again_and_the_good_report_stays(trained, trained_once, tmp_path):
    results, page = Results.published(trained), trained.report.read_bytes()
    for asset, file in (("report", "report.html"), ("labels", "labels.parquet"), ("observations", "facts.json")):
        (results.piece(asset).folder / file).write_bytes(bytes(len(page) if asset == "report" else 0))
    for plan in trained.pieces.root.glob("plan-*/plan.json"):
        plan.write_bytes(b"")
    assert "damaged" in fingerprint(trained, "export", "labels", tmp_path / "labels.csv", status=1)
    assert trained.report.read_bytes() == page
    fingerprint(trained, "report")
    assert trained.report.stat().st_size == pytest.approx(len(page), rel=0.01)
    assert_same_tables(trained, trained_once)
    trained.report.write_bytes(bytes(len(page := trained.report.read_bytes())))
    fingerprint(trained, "report")
    assert (trained.root / "reports" / "report.html").read_bytes() == page


@pytest.mark.parametrize(
    ("database", "command"),
    [
        ("dagster/history/runs.db", ["run", "--until", "labels", "--set", "seed=1", "--set", "lanes=1"]),
        ("mlflow/mlflow.db", ["run"]),
    ],
)
def test_a_cut_database_gets_one_message_with_advice(trained, database, command):
    os.truncate(trained.root / database, 5000)
    message = fingerprint(trained, *command, status=1)
    assert "move it away" in message
    assert str(trained.root / database.partition("/")[0]) in message


def test_a_nearly_full_disk_gets_one_message(trained, monkeypatch):
    usage = shutil.disk_usage(trained.root)._replace(free=600_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    assert "Free some space" in fingerprint(trained, "run", status=1)


@pytest.mark.services
def test_a_read_only_home_is_scored_with_and_reported_on(trained, tmp_path):
    as_user = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    subprocess.run(["chmod", "-R", "a-w", trained.root], check=True)
    try:
        assert subprocess.run([*as_user, "touch", trained.root / "x"], capture_output=True).returncode
        for command in (["score", trained.landing, "--out", tmp_path / "out.csv"], ["report"]):
            subprocess.run([*as_user, EXECUTABLE, *command, "--home", trained.root], check=True)
    finally:
        subprocess.run(["chmod", "-R", "u+w", trained.root], check=True)
    assert (tmp_path / "out.csv").stat().st_size


@pytest.mark.parametrize("status", [403, 500, None], ids=["refuses", "fails", "hangs"])
def test_an_mlflow_server_that_does_not_work_is_one_message_and_learns_the_password_alone(trained, status):
    asked, over = [], threading.Event()

    class Server(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.headers["Authorization"])
            self.send_error(status) if status else over.wait()

        def log_message(self, *_):
            pass

    os.environ.update(MLFLOW_HTTP_REQUEST_TIMEOUT="1", MLFLOW_HTTP_REQUEST_MAX_RETRIES="0")
    drivers = table(trained, "drivers")
    with ThreadingHTTPServer(("127.0.0.1", 0), Server) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            address = f"mlflow_uri=http://me:s3cret@127.0.0.1:{server.server_port}"
            output = fingerprint(
                trained, "run", "--until", "metrics", "--set", address, "--set", "logistic_c=2", status=1
            )
        finally:
            over.set()
            server.shutdown()
    assert output.count("MLflow at") == 1
    assert asked == ["Basic bWU6czNjcmV0"]
    assert "s3cret" not in output
    assert not [file for file in trained.root.rglob("*") if file.is_file() and b"s3cret" in file.read_bytes()]
    assert table(trained, "drivers").equals(drivers)


def test_a_bad_address_is_not_repeated_with_its_password(trained_once):
    assert "s3cret" not in fingerprint(trained_once, "run", "--set", "mlflow_uri=ftp://me:s3cret@host", status=2)


def test_the_ratings_of_one_run_are_no_input_and_are_never_replaced(tmp_path):
    home = quick_home(tmp_path / "home", "models = []\n")
    (data := tmp_path / "data").mkdir()
    write_recording(data / "first.csv", 0, 3000)
    (ratings := data / "rated.csv").write_text("vehicle_id,rating\n1,calm\n")
    fingerprint(home, "run", data, "--until", "ratings", "--set", f"ratings_file={ratings}")
    ratings = ratings.rename(home.root / "mine.csv")
    fingerprint(home, "run", "--until", "ratings", "--set", f"ratings_file={ratings}")
    fingerprint(home, "export", "ratings", ratings, status=2)
    assert ratings.read_text() == "vehicle_id,rating\n1,calm\n"


def test_a_file_that_the_user_did_not_name_is_not_replaced(trained, tmp_path):
    (trained.root / "experiments").mkdir()
    for own, command in {
        tmp_path / "lanes.csv.png": ["compare", "--by", "main_lane", "--out", tmp_path / "lanes.csv"],
        trained.root / "experiments" / "trial.parquet": ["experiment", "trial", "--vary", "seed=1"],
    }.items():
        own.write_text("mine")
        assert "not ours" in fingerprint(trained, *command, status=2)
        assert own.read_text() == "mine"
