"""A trip's results are the same alone, and joined with others in one table."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from fingerprint_dag.drivers.observation.observe import observe
from fingerprint_dag.drivers.profiler import Profiler
from fingerprint_dag.drivers.reference.scope import Unscored
from fingerprint_dag.drivers.reference.scores import SCORE, fit_reference
from fingerprint_dag.drivers.validation.validate import halve
from fingerprint_dag.schema import VEHICLE_KEY
from fingerprint_dag.scoring.model import Model
from fingerprint_dag.settings import Settings
from fingerprint_dag.trajectories.joining import join_recordings
from fingerprint_dag.trajectories.load import load_recordings

SETTINGS = Settings(column_map={"time": "time", "speed": "speed", "gap": "gap"}, map_speed_unit="m/s")
TRIPS = 14


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Trips of one length and distance. The last is far noisier than the others, and the first stands for long."""
    folder, random, time = tmp_path_factory.mktemp("trips"), np.random.default_rng(0), np.arange(400) / 10
    for trip in range(TRIPS):
        wave, noise = np.sin(2 * np.pi * time / 10 + trip), random.normal(size=400) * (0.6 if trip == 13 else 0.01)
        speed = np.clip(time - 15, 0, 15) if trip == 0 else 15 + random.uniform(1, 2) * wave + noise - noise.mean()
        log = pl.DataFrame({"time": time, "speed": speed, "gap": random.uniform(15, 40) + wave})
        log.write_csv(folder / f"trip_{trip:02}.csv")
    return folder


@pytest.fixture(scope="module")
def trips(folder):
    return [recording for recording, _ in load_recordings([folder], SETTINGS)]


def shards(trips):
    tables = [table for part in (trips[1::2], trips[::2]) for table in join_recordings(part)]
    assert len(tables) == 2
    return tables


def observed(recordings):
    return [observe(each, SETTINGS) for each in recordings]


def described(reference, observations):
    return pl.concat(map(reference.describe, observations)).sort(VEHICLE_KEY)


@pytest.mark.parametrize("site", [None, "track"])
def test_they_give_the_same_reference_profiles_and_halves(trips, site, monkeypatch):
    monkeypatch.setattr("fingerprint_dag.drivers.reference.scores.POOLED_IDM_VEHICLES", 5)
    monkeypatch.setattr("fingerprint_dag.drivers.validation.validate.MOST_HALVED_RECORDINGS", 4)
    if site:
        trips = [replace(each, info=each.info.model_copy(update={"site": site, "own_road": None})) for each in trips]

    def results(recordings):
        observations = observed(recordings)
        reference = fit_reference(observations, SETTINGS)
        assert len(reference.roads) == bool(site)

        def load(index, rows):
            return replace(recordings[index], frames=recordings[index].frames.filter(rows))

        return described(reference, observations), *halve(load, observations, reference, SETTINGS)

    for alone, joined in zip(results(trips), results(shards(trips)), strict=True):
        assert alone[SCORE].count() >= 3
        assert_frame_equal(alone, joined, rel_tol=1e-4, abs_tol=1e-5)


def test_trips_too_short_to_halve_give_no_halves(trips):
    (short,) = join_recordings(replace(each, frames=each.frames.head(100)) for each in trips)
    observations = observed([short])
    reference = fit_reference(observations, SETTINGS)
    assert halve(lambda index, rows: short, observations, reference, SETTINGS)[1].is_empty()


def test_each_is_judged_by_its_own_stops_and_noise(trips, folder):
    reference = fit_reference(observed(trips[1:-1]), SETTINGS)
    model = Model(Profiler(SETTINGS, None, reference, False, True), "trips", SETTINGS, None, None)
    joined, alone = model.score(folder).drivers, described(reference, observed(trips))
    assert_frame_equal(joined.select(alone.columns), alone, rel_tol=1e-4, abs_tol=1e-5)
    assert joined["unscored_reason"].to_list() == [Unscored.STOPS, *[None] * (TRIPS - 1)]
    assert joined["acceleration_intensity"].is_null().arg_true().to_list() == [0, TRIPS - 1]


def test_real_trips_whose_radars_differ_in_noise_are_described_as_if_alone(reference_data, reference, tmp_path):
    logs = pl.read_parquet(reference_data / "hundred_car" / "trips.parquet").partition_by("event")
    for event, log in enumerate(logs[:40]):
        log.select(time="time_s", speed="speed_mps", gap="gap_m").write_parquet(tmp_path / f"{event}.parquet")
    trips = [recording for recording, _ in load_recordings([tmp_path], SETTINGS)]
    tables = list(join_recordings(trips))
    assert len(tables) < len(trips) == 40
    alone, joined = (described(reference, observed(each)) for each in (trips, tables))
    assert_frame_equal(alone, joined, rel_tol=1e-4, abs_tol=2e-3)
