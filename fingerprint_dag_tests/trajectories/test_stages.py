import dataframely as dy
import polars as pl
import pytest

from fingerprint_dag.trajectories import clean
from fingerprint_dag.trajectories.stages import check_stage
from fingerprint_dag_tests.scenes import as_ngsim, as_sumo, as_tgsim, load_one, scene
from fingerprint_dag_tests.trajectories.drives import GPS, held, logged, seen

ROWS = scene(4, 10)
TRACK = pl.DataFrame({"vehicle": 0, "frame": [4, 5, 6], "track": pl.Series([0, 0, 0], dtype=pl.UInt32)})


@pytest.fixture(autouse=True)
def _checked(monkeypatch):
    monkeypatch.setenv("FINGERPRINT_CHECK_STAGES", "1")


@pytest.mark.parametrize("written", [as_ngsim, as_sumo, as_tgsim])
def test_traffic_holds_what_each_stage_declares(written):
    assert load_one(written(ROWS))[0].frames.height == ROWS.height


def test_a_log_holds_what_each_stage_declares():
    table = held(logged(10), ["speed", *GPS], 1).with_columns(gap=20.0, range_rate=0.0, lane=1, yaw_rate=1.0)
    assert seen(table, *table.drop("time", "distance").columns)[0].frames.height == table.height


def test_a_step_that_leaves_an_undeclared_column_is_caught(monkeypatch):
    monkeypatch.setattr(clean, "settle_lanes", lambda rows, *_: rows.with_columns(stray=1))
    with pytest.raises(dy.exc.SchemaError, match="InTraffic does not declare stray"):
        load_one(as_ngsim(ROWS))


@pytest.mark.parametrize(
    ("change", "rule"),
    [
        ({"frame": pl.Series([4, 5, 7])}, "unbroken"),
        ({"frame": pl.Series([6, 5, 4])}, "in_order"),
        ({"speed_mps": float("nan")}, "nan"),
    ],
)
def test_rows_that_break_a_rule_are_caught(change, rule):
    check_stage("Tracks", TRACK)
    with pytest.raises(dy.exc.ValidationError, match=rule):
        check_stage("Tracks", TRACK.with_columns(**change))
