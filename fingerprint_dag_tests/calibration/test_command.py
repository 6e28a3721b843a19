import signal
import subprocess
import sys
from functools import partial
from xml.etree.ElementTree import parse

import polars as pl
import pytest

from benchmarks import calibration as figures
from fingerprint_dag.calibration.evidence import DEFAULT, OURS
from fingerprint_dag.sources.simulation.run import simulate
from fingerprint_dag.tracking.tracker import open_tracker
from fingerprint_dag_tests.homes import EXECUTABLE, TRIPS, fingerprint, quick_home, table, write_trips
from fingerprint_dag_tests.test_tutorial import follow

pytest.importorskip("sumo")
NAME = "Zebedee"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = quick_home(tmp_path_factory.mktemp("calibration") / "home", TRIPS)
    write_trips(home.landing, range(6), drivers=3)
    for file in home.landing.glob("p0_*"):
        file.rename(file.with_name(file.name.replace("p0", NAME)))
    fingerprint(home, "run", "--until", "population")
    return home


def test_trips_give_a_type_for_each_person_and_evidence_that_names_nobody(home, tmp_path):
    assert NAME in table(home, "population")["driver"]
    printed = fingerprint(home, "calibrate", "--out", tmp_path)
    assert "defaults of SUMO stay" in printed
    (distribution,) = parse(tmp_path / "drivers.add.xml").getroot()
    assert (distribution.get("id"), len(distribution)) == ("drivers", 3)
    assert not any(name.startswith("lc") for each in distribution for name in each.attrib)
    error = pl.read_csv(tmp_path / "evidence.csv").filter(measure="gap_error_m", drivers=OURS)["value"].item()
    with open_tracker(home, None) as tracker:
        (run,) = map(tracker.client.get_run, tracker.run_ids({"mlflow.runName": "calibration"}))
    assert run.data.metrics["replay/gap_error_m/population"] == pytest.approx(error)
    written = [*tmp_path.iterdir(), *home.mlflow.rglob("*"), home.root / ".calibration.parquet"]
    assert not [file for file in written if file.is_file() and NAME.encode() in file.read_bytes()]


def test_a_scenario_that_is_too_small_to_test_is_not_written(tmp_path):
    home = quick_home(tmp_path / "home")
    simulate(12, 1, home.landing, print)
    fingerprint(home, "run", "--until", "population")
    assert "to test one takes 20 followers" in fingerprint(home, "calibrate", "--out", tmp_path / "out")
    assert [file.name for file in (tmp_path / "out").glob("*.xml")] == ["drivers.add.xml"]


def test_a_users_own_files_and_inputs_are_never_replaced(home, tmp_path):
    (own := tmp_path / "road.net.xml").write_text("mine")
    assert "not ours" in fingerprint(home, "calibrate", "--out", tmp_path, status=2)
    assert "takes a folder" in fingerprint(home, "calibrate", "--out", own, status=2)
    assert "is input" in fingerprint(home, "calibrate", "--out", home.landing, status=2)
    assert own.read_text() == "mine"


def test_without_sumo_it_says_how_to_get_it(home, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "sumo", None)
    assert '".[simulate]"' in fingerprint(home, "calibrate", "--out", tmp_path, status=1)


@pytest.mark.acceptance
def test_the_how_to_goes_from_a_file_to_a_simulation_and_can_be_stopped(tmp_path):
    home = quick_home(tmp_path / "fingerprint_home")
    simulate(100, 1, tmp_path / "made", print).rename(tmp_path / "traffic.csv")
    follow("calibration.md", tmp_path)
    trips = parse(tmp_path / "trips.xml").findall("tripinfo")
    assert sum(trip.get("vType").startswith("drivers_") for trip in trips) >= 100
    assert "lcSpeedGain=" in (tmp_path / "calibrated" / "drivers.add.xml").read_text()
    fingerprint(home, "run")
    assert "calibration-scenario" in home.report.read_text()

    before = {file: file.read_bytes() for file in (tmp_path / "calibrated").iterdir()}
    command = [EXECUTABLE, "calibrate", "--out", "calibrated", "--calm-share", "1"]
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a shell makes its background jobs ignore it
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True, preexec_fn=heed) as running:
        next(line for line in running.stderr if "round 1" in line)
        running.send_signal(signal.SIGINT)
        assert "Traceback" not in running.stderr.read()
    assert running.returncode == 130
    assert before == {file: file.read_bytes() for file in (tmp_path / "calibrated").iterdir()}


@pytest.mark.acceptance
def test_where_queues_show_no_desired_speed_the_limit_is_taken(reference_data, tmp_path):
    home = quick_home(tmp_path / "home")
    fingerprint(home, "run", reference_data / "ngsim" / "portal_export_head.csv", "--until", "population")
    assert "Nobody drove freely" in fingerprint(home, "calibrate", "--out", tmp_path / "out", "--speed-limit", 15.6)
    factors = [float(each.get("speedFactor")) for each in parse(tmp_path / "out" / "drivers.add.xml").iter("vType")]
    assert 0.9 < min(factors) <= max(factors) < 1.2


def values(evidence, drivers):
    return dict(evidence.filter(drivers=drivers)["measure", "value"].rows())


def assert_matches(evidence, speed_share):
    real, ours = values(evidence, "real"), values(evidence, OURS)
    assert ours["mean_speed_mps"] == pytest.approx(real["mean_speed_mps"], rel=speed_share)
    assert ours["lane_changes_per_km"] == pytest.approx(real["lane_changes_per_km"], rel=0.3)
    assert ours["time_gap_ks"] <= 0.15
    assert ours["collisions"] == 0


@pytest.mark.acceptance
def test_own_types_follow_real_leaders_far_better_than_the_default(reference_data, tmp_path):
    found = figures.replay(tmp_path)
    for name, most in {"US-101": 0.65, "US-101, both files": 0.65, "OpenACC": 0.5}.items():
        ours = values(found[name], OURS)
        assert ours["gap_error_m"] <= most * values(found[name], DEFAULT)["gap_error_m"]
        assert ours["collisions"] == 0


@pytest.mark.acceptance
def test_the_first_minute_of_us101_predicts_the_second(reference_data, tmp_path):
    assert_matches(figures.second_minute(tmp_path)["US-101"], 0.07)


@pytest.mark.acceptance
@pytest.mark.parametrize(
    "road",
    [
        "fast",
        "busy",
        pytest.param(
            "motorway",
            marks=pytest.mark.xfail(reason="near capacity, speed is 6% off and lane changes 40%", strict=True),
        ),
    ],
)
def test_a_planted_population_is_recovered(tmp_path, road):
    for evidence in figures.planted(tmp_path, [road]).values():
        assert_matches(evidence, 0.04)
