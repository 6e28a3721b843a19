"""OpenACC's campaigns on public roads, where people and cruise control take turns and the fixes drift."""

import numpy as np
import polars as pl
import pytest

from fingerprint_dag.sources.decoding import delimited
from fingerprint_dag_tests.scenes import load_one, times

T = times(60)
HUMAN = (T < 20) | (T >= 50)
CONTROL = pl.Series(np.where(HUMAN, "Human", "ACC"))


def platoon(path, **controls):
    """Three cars at 20 m/s, of which the second keeps 21 m as a person and 24 m as cruise control."""
    columns = {"Time": T, "IVS1": np.where(HUMAN, 21.0, 24.0), "IVS2": 30.0, **controls}
    for place in (1, 2, 3):
        columns |= {f"Speed{place}": 20.0, f"E{place}": 20 * T - 30 * place, f"N{place}": np.sin(T / 9 + place)}
    header = "Date,27,10,2020\nVehicle_order,A,B,C\nNumber_of_vehicles,3\nACC,2\nDistance_setting,min\n"
    path.write_text(header + pl.DataFrame(columns).write_csv())
    return load_one(path)


@pytest.mark.parametrize("empty", [[], [*range(100, 150), *range(210, 490)]])
def test_a_cars_cruise_control_is_another_vehicle_and_driver(empty, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 10_000)
    recording, _ = platoon(tmp_path / "run.csv", Driver2=CONTROL.clone().scatter(empty, None))
    assert sorted(recording.vehicles.select("vehicle_id", "driver", "acc", "control").rows()) == [
        ("A", "A", "2", None),
        ("B", "B", "0", "Human"),
        ("B (ACC)", "B (ACC)", "1", "ACC"),
        ("C", "C", "2", None),
    ]
    following = recording.frames.drop_nulls("spacing_m").group_by("vehicle_id", "leader_id", "gap_m").len()
    assert sorted(following.rows()) == [
        ("B", "A", 21, 300),
        ("B (ACC)", "A", 24, 300),
        ("C", "B", 30, 300),
        ("C", "B (ACC)", 30, 300),
    ]


def test_drift_is_no_lateral_position(tmp_path):
    assert platoon(tmp_path / "run.csv")[0].frames["lateral_m"].count() == 0


def test_a_mixed_run_that_does_not_say_who_drove_is_reported(tmp_path):
    assert platoon(tmp_path / "run.csv", Driver2=CONTROL)[1]["file:control_unknown"] == 1
    assert "file:control_unknown" not in platoon(tmp_path / "run.csv", Driver2=CONTROL, Driver3=CONTROL)[1]
