import polars as pl
import pytest

from fingerprint_dag.engine.assets import behaviour
from fingerprint_dag_tests.homes import fingerprint, quick_home, table, write_recording


@pytest.mark.parametrize(("value", "finite"), [(None, True), (float("nan"), False), (float("inf"), False)])
def test_only_nulls_and_finite_numbers_pass(value, finite):
    assert behaviour.is_finite(pl.DataFrame({"x": [1.0, value]})) == finite


def test_a_failed_check_stops_the_run_and_publishes_nothing(tmp_path, monkeypatch):
    home = quick_home(tmp_path / "home")
    write_recording(home.landing / "first.csv", 0)
    fingerprint(home, "run", "--until", "labels")
    before = table(home, "labels")
    write_recording(home.landing / "second.csv", 1)
    monkeypatch.setattr(behaviour, "is_finite", lambda _: False)
    assert "finite_values" in fingerprint(home, "run", "--until", "labels", status=1)
    assert table(home, "labels").equals(before)
