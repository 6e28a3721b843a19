"""Real logs of ordinary driving, and of crashes and near-crashes. docs/events.md quotes these figures."""

import numpy as np
import polars as pl
import pytest

from fingerprint_dag.drivers.observation.observe import observe
from fingerprint_dag.settings import Settings
from fingerprint_dag_tests.scenes import load_all

OBD = {"column_map": {"time": "Time", "speed": "Vehicle Speed Sensor"}}
QUITO = {"column_map": {name: name for name in ("time", "speed", "latitude", "longitude")}, "map_speed_unit": "km/h"}
CURITIBA = {
    "column_map": {"recording": "ID", "time": "PR", "speed": "SPD_KMH", "latitude": "LAT", "longitude": "LONG"},
}


def observed(source, **settings):
    return [(recording, observe(recording, Settings())) for recording, _ in load_all(source, **settings)]


# Distances are the sums of the logs' own speeds. A track ends only at a stop of over two minutes.
@pytest.mark.parametrize(
    ("pattern", "settings", "distances_km", "tracks"),
    [
        ("obd/*_S_RT_*", OBD, [54.3, 53.6, 53.4, 28.4], [1, 1, 1, 1]),
        ("quito/*/*", QUITO, [50.6, 54.7, 89.9, 54.7, 95.2, 58.5, 90.1], [1, 2, 1, 2, 1, 1, 1]),
        ("curitiba/*.csv", CURITIBA, [18.0, 45.6, 33.3], [3, 4, 3]),
    ],
)
def test_ordinary_driving_keeps_its_distance_and_its_tracks(pattern, settings, distances_km, tracks, reference_data):
    files = [observed(file, **settings) for file in sorted(reference_data.glob(pattern))]
    found = [sum(seen.vehicles["distance_km"].sum() for _, seen in file) for file in files]
    assert found == pytest.approx(distances_km, rel=0.005)
    assert [sum(recording.frames["track"].n_unique() for recording, _ in file) for file in files] == tracks


def test_a_real_emergency_stop_is_one_event(reference_data):
    ((recording, seen),) = observed(list(reference_data.glob("obd/*Vollbremsung*")), **OBD)
    (peak,) = seen.events.filter(pl.col("peak") > 4)["peak"]
    assert 6 < peak < 8
    assert (recording.frames["track"].n_unique(), seen.vehicles["distance_km"].item()) == (
        1,
        pytest.approx(103.8, abs=0.2),
    )


BRAKINGS = (["hard_braking"], pl.col("peak_braking_mps2") > 4)
CLOSINGS = (
    ["low_ttc", "high_drac"],
    (pl.col("nature") == "Conflict with a lead vehicle") & (pl.col("leader_seen_share") > 0.5),
)


@pytest.mark.parametrize(
    ("columns", "every", "sought", "least_found", "most_false"),
    [
        ({"accel": "accel_mps2"}, 1, BRAKINGS, 0.95, 0.12),
        ({}, 1, BRAKINGS, 0.85, 0.12),
        ({}, 10, BRAKINGS, 0.75, 0.12),
        ({"gap": "gap_m", "range_rate": "range_rate_mps", "leader": "leader"}, 1, CLOSINGS, 0.7, 0.15),
    ],
    ids=["accelerometer", "speed", "speed at 1 Hz", "radar"],
)
def test_crashes_and_near_crashes_are_found(columns, every, sought, least_found, most_false, reference_data):
    (kinds, is_sought), labels = sought, pl.read_csv(reference_data / "hundred_car" / "events.csv")
    rows = pl.read_parquet(reference_data / "hundred_car" / "trips.parquet").filter(
        (pl.col("time_s") * 10).round() % every == 0
    )
    ((_, seen),) = observed(rows, column_map={"vehicle": "event", "time": "time_s", "speed": "speed_mps", **columns})
    assert seen.vehicles.height == labels.height
    start_s, end_s = pl.col("start_frame") / 10, pl.col("end_frame") / 10
    ours = seen.events.filter(pl.col("kind").is_in(kinds)).with_columns(event=pl.col("vehicle_id").cast(pl.Int64))
    logs = (
        labels.join(ours, "event", "left")
        .group_by("event")
        .agg(
            sought=is_sought.first(),
            found=((start_s <= pl.col("end_s") + 1) & (end_s >= pl.col("start_s") - 1)).any(),
            false_alarm=(end_s < pl.col("start_s") - 5).any(),
        )
    )
    found, false_alarms = logs.filter("sought")["found"].mean(), logs["false_alarm"].mean()
    print(f"found {found:.0%}, false alarms in {false_alarms:.0%}")
    assert found >= least_found
    assert false_alarms <= most_false


def test_a_loggers_days_with_no_rows_at_standstills_keep_their_distance(reference_data):
    for file in sorted(reference_data.glob("chicago/4033363_*/*")):
        trips = observed(file, column_map={"time": "timestamp", "speed": "speed_mph"})
        own_km = np.sum(pl.read_csv(file, infer_schema_length=None)["speed_mph"].to_numpy()) * 0.44704 / 1000
        assert sum(seen.vehicles["distance_km"].sum() for _, seen in trips) == pytest.approx(own_km, rel=0.02)
