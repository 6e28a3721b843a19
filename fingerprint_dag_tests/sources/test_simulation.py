import importlib.util
import sys

import numpy as np
import polars as pl
import pytest

from fingerprint_dag.behaviour.measure import measure
from fingerprint_dag.errors import FingerprintError, UsageError
from fingerprint_dag.settings import Settings
from fingerprint_dag.sources.sample import SAMPLE
from fingerprint_dag.sources.simulation.freeway import draw_population
from fingerprint_dag.sources.simulation.run import MAX_SEED, simulate, with_headways
from fingerprint_dag.trajectories.load import load_recordings

needs_sumo = pytest.mark.skipif(not importlib.util.find_spec("sumo"), reason="the simulate extra is not installed")


def quietly(vehicles, seed, out):
    return simulate(vehicles, seed, out, lambda message: None)


@pytest.fixture(scope="module")
def sample_rows():
    return pl.read_parquet(SAMPLE).cast({pl.Decimal: pl.Float64})


@pytest.fixture(scope="module")
def sample_segments():
    ((recording, _),) = load_recordings([SAMPLE], Settings())
    assert recording.info.simulated
    return measure(recording, Settings()).segments


@needs_sumo
def test_a_seed_repeats_exactly(tmp_path):
    first, second = (quietly(30, 5, tmp_path / name) for name in "ab")
    assert first.read_bytes() == second.read_bytes()
    assert first.with_name("truth.csv").read_bytes() == second.with_name("truth.csv").read_bytes()


@needs_sumo
def test_seeds_in_one_folder_are_separate_recordings_and_keep_their_truth(tmp_path):
    for vehicles, seed in [(9, 1), (1, MAX_SEED), (6, 1)]:
        quietly(vehicles, seed, tmp_path)
    recordings = [recording for recording, _ in load_recordings([tmp_path], Settings())]
    ids = pl.concat(recording.frames["vehicle_id"].unique() for recording in recordings)
    assert [recording.info.site for recording in recordings] == ["simulated"] * 2
    assert len(ids) == 7
    assert sorted(ids) == sorted(pl.read_csv(tmp_path / "truth.csv", infer_schema=False)["vehicle_id"])


@needs_sumo
def test_a_failed_write_shows_no_partial_file(tmp_path, monkeypatch):
    visible = []

    def fill_the_disk(table, path):
        path.write_text("Vehicle_ID,Fra")
        visible.extend(tmp_path.glob("[!.]*"))
        raise OSError("No space left on device")

    monkeypatch.setattr(pl.DataFrame, "write_csv", fill_the_disk)
    with pytest.raises(FingerprintError, match="No space left"):
        quietly(2, 1, tmp_path)
    assert not visible
    assert not list(tmp_path.glob("*.csv*"))


@needs_sumo
def test_a_truth_file_of_the_users_own_is_left_alone(tmp_path):
    (tmp_path / "truth.csv").write_text("car,label\n1,calm\n")
    with pytest.raises(FingerprintError, match=r"truth\.csv is not"):
        quietly(2, 1, tmp_path)
    assert (tmp_path / "truth.csv").read_text() == "car,label\n1,calm\n"


def test_without_sumo_the_install_command_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "sumo", None)
    with pytest.raises(FingerprintError, match=r'pip install -e "\.\[simulate\]"'):
        quietly(2, 1, tmp_path)


@pytest.mark.parametrize(("vehicles", "seed"), [(0, 1), (100_000, 1), (5, -1), (5, MAX_SEED + 1)])
def test_numbers_out_of_range_are_wrong_usage(vehicles, seed, tmp_path):
    with pytest.raises(UsageError):
        quietly(vehicles, seed, tmp_path)


def test_habits_follow_aggressiveness_loosely_and_share_nothing_else():
    cars = draw_population(20_000, np.random.default_rng(0)).filter(v_Class=2).unnest("vType")
    found = cars.select("aggressiveness", -pl.col("tau").log(), pl.col("accel", "lcSpeedGain").log()).corr().to_numpy()
    assert found[0, 1:] == pytest.approx([0.8] * 3, abs=0.02)
    assert [found[1, 2], found[1, 3], found[2, 3]] == pytest.approx([0.64] * 3, abs=0.02)


def test_neighbours_are_in_the_same_lane_and_frame():
    scene = pl.DataFrame(
        [
            (1, 1, 1, 100.0, 0.0),
            (2, 1, 1, 40.0, 30.0),
            (3, 1, 1, 10.0, 0.0),
            (4, 1, 2, 50.0, 9.0),
            (5, 2, 2, 70.0, 9.0),
        ],
        ["Vehicle_ID", "Frame_ID", "Lane_ID", "Local_Y", "v_Vel"],
        orient="row",
    )
    found = with_headways(scene).sort("Vehicle_ID").select("Preceding", "Following", "Space_Headway", "Time_Headway")
    assert found.rows() == [(0, 2, 0, 0), (1, 3, 60, 2), (2, 0, 30, 9999.99), (0, 0, 0, 0), (0, 0, 0, 0)]


def test_the_sample_is_small_and_every_driver_has_a_truth(sample_rows):
    assert SAMPLE.stat().st_size <= 3_000_000
    assert set(sample_rows["Vehicle_ID"]) == set(pl.read_csv(SAMPLE.with_name("truth.csv"))["vehicle_id"])
    assert set(sample_rows["v_Class"]) == {2, 3}


def test_the_samples_position_speed_and_acceleration_agree(sample_rows):
    def slope(name):
        return (pl.col(name).shift(-1) - pl.col(name).shift(1)).over("Vehicle_ID") / 0.2

    errors = sample_rows.select(slope("Local_Y") - pl.col("v_Vel"), slope("v_Vel").clip(-11.2, 11.2) - pl.col("v_Acc"))
    assert max(errors.select(pl.all().abs().max()).row(0)) < 0.06


def test_the_sample_flows_and_jams(sample_segments):
    assert (sample_segments["speed_mean"] < 6).mean() > 0.05
    assert (sample_segments["speed_mean"] > 14).mean() > 0.05


def test_the_sample_resembles_real_traffic(sample_segments, us101_files):
    def summary(segments):
        return segments.select(
            pl.col("accel_var").quantile(0.8),
            pl.col("time_headway_mean").quantile(0.2),
            pl.col("speed_mean", "space_headway_mean", "lateral_std", "hard_brake_pct").median(),
            (pl.col("lane_change_count") > 0).mean(),
        ).row(0)

    ((real, _),) = load_recordings(us101_files, Settings())
    assert summary(sample_segments) == pytest.approx(summary(measure(real, Settings()).segments), rel=0.25)
