"""Scenarios that come with SUMO, cleaned from places and speeds alone and compared with what SUMO itself says."""

import shutil
import subprocess
from pathlib import Path

import polars as pl
import pytest

from fingerprint_dag.drivers.observation.observe import observe
from fingerprint_dag.settings import Settings
from fingerprint_dag_tests.scenes import load_one

pytestmark = pytest.mark.acceptance
SECONDS = {"ramp": 400, "corridor": 400, "A10KW": 120}
SETTINGS = Settings(vehicle_classes=["motorcycle", "car", "truck"])
LEADER_COLUMNS = ["vehicle_leaderID", "vehicle_leaderSpeed", "vehicle_leaderGap"]


def simulate(name, folder):
    home = Path(pytest.importorskip("sumo").SUMO_HOME)
    for routes in (home / "tools" / "game" / name).glob("*.rou.xml"):
        shutil.copy(routes, folder)
    (folder / "nothing.xml").write_text("<additional/>")  # the scenario's own would write beside SUMO
    options = {
        "configuration-file": home / "tools" / "game" / f"{name}.sumocfg",
        "additional-files": folder / "nothing.xml",
        "step-length": 0.1,
        "end": SECONDS[name],
        "fcd-output": folder / "fcd.csv",
        "fcd-output.acceleration": "true",
        "fcd-output.max-leader-distance": 1000,
        "lanechange-output": folder / "changes.xml",
    }
    arguments = [f"--{option}={value}" for option, value in options.items()]
    subprocess.run([home / "bin" / "sumo", *arguments], check=True, capture_output=True)


class Scenario:
    def __init__(self, folder):
        table = pl.read_csv(folder / "fcd.csv", separator=";", infer_schema=False)
        table.drop(*LEADER_COLUMNS, "vehicle_acceleration").write_csv(folder / "bare.csv", separator=";")
        self.recordings = {
            name: load_one(folder / f"{name}.csv", vehicle_classes=SETTINGS.vehicle_classes)[0]
            for name in ("fcd", "bare")
        }
        self.logged_changes = (folder / "changes.xml").read_text().count("<change ")
        turn = ((pl.col("vehicle_angle").cast(float).diff() + 180) % 360 - 180).radians() * 10
        self.truth = table.select(
            "vehicle_id",
            frame=(pl.col("timestep_time").cast(float) * 10).round().cast(pl.Int32),
            leader=pl.col("vehicle_leaderID").replace("", None),
            speed=pl.col("vehicle_speed").cast(float),
            accel=pl.col("vehicle_acceleration").cast(float),
            # SUMO turns in jerks, at a polygon's corners. We filter over 2.1 s, so an event may fall between two.
            turn=turn.rolling_mean(7, center=True).abs().rolling_max(21, center=True).over("vehicle_id"),
            gap=pl.col("vehicle_leaderGap").cast(float),
            closing=pl.col("vehicle_speed").cast(float) - pl.col("vehicle_leaderSpeed").cast(float),
        )

    def leader_shares(self):
        """Of the leaders that we derive, the share that are SUMO's; and of SUMO's within 100 m, the share we find."""
        both = self.recordings["bare"].frames.join(self.truth, ["vehicle_id", "frame"])
        same = pl.col("leader_id").eq_missing(pl.col("leader"))
        ours, near = pl.col("leader_id").is_not_null(), pl.col("gap").is_between(0, 100)
        return both.select(right=same.filter(ours).mean(), found=same.filter(near).mean()).row(0)

    def events(self, name):
        """Each is `true` if SUMO's own values pass its threshold in one of its frames.

        SUMO's trace says nothing of conflicts, which conflicts/test_against_sumo.py compares with its SSM device.
        """
        events = observe(self.recordings[name], SETTINGS).events
        events = events.filter(pl.col("kind") != "conflict").with_row_index("event")
        speed, gap, closing = pl.col("speed"), pl.when(pl.col("gap") >= 0).then("gap"), pl.col("closing").clip(0)
        holds = {
            "tailgating": gap < SETTINGS.tailgating_s * speed,
            "cut_in": gap < SETTINGS.cut_in_s * speed,
            "low_ttc": gap < SETTINGS.low_ttc_s * closing,
            "high_drac": closing**2 > 2 * gap * SETTINGS.high_drac_mps2,
            "hard_braking": pl.col("accel") < -SETTINGS.hard_braking_mps2,
            "hard_acceleration": pl.col("accel") > SETTINGS.hard_acceleration_mps2,
            "hard_cornering": speed * pl.col("turn") > SETTINGS.hard_cornering_mps2,
        }
        witness = pl.when(kind="cut_in").then("other_vehicle_id").otherwise("vehicle_id")
        frames = pl.int_ranges("start_frame", pl.col("end_frame") + 1, dtype=pl.Int32)
        verdicts = (
            events.select("event", "kind", vehicle_id=witness, frame=frames)
            .explode("frame")
            .join(self.truth, ["vehicle_id", "frame"], "left")
            .group_by("event")
            .agg(true=pl.any_horizontal((pl.col("kind") == kind) & test for kind, test in holds.items()).any())
        )
        return events.join(verdicts, "event")


@pytest.fixture(scope="module", params=SECONDS)
def scenario(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    simulate(request.param, folder)
    return Scenario(folder)


def test_derived_leaders_are_sumos_and_few_are_missed(scenario):
    right, found = scenario.leader_shares()
    assert right >= 0.99
    assert found >= 0.95


def test_lane_changes_match_sumos_log(scenario):
    assert scenario.recordings["bare"].frames["lane_change"].sum() == pytest.approx(scenario.logged_changes, rel=0.05)


def test_nobody_crosses_a_motorway_on_its_level(scenario):
    conflicts = observe(scenario.recordings["bare"], SETTINGS).conflicts
    assert conflicts.filter(pl.min_horizontal("speed_mps", "other_speed_mps") > 15, kind="crossing").is_empty()


@pytest.mark.parametrize("name", ["fcd", "bare"])
def test_events_hold_by_sumos_speeds_and_gaps(name, scenario):
    assert scenario.events(name)["true"].mean() > 0.98
