"""Which recordings count as one road."""

import polars as pl
import pytest

from fingerprint_dag.drivers.observation.observe import observe
from fingerprint_dag.drivers.reference.roads import Road, road_key, road_numbers, survey
from fingerprint_dag.drivers.reference.scores import SCORE, fit_reference
from fingerprint_dag.settings import Settings
from fingerprint_dag.trajectories.load import load_recordings
from fingerprint_dag_tests.scenes import as_ngsim, as_sumo, as_tgsim, saved, scene

ROWS = scene(vehicles=12, seconds=10)
OTHER_ROWS = ROWS.with_columns(pl.col("position", "speed", "spacing", "ahead_position") * 1.2)
LAYOUTS = {
    "NGSIM with no site or clock": lambda rows: as_ngsim(rows).drop("Global_Time", "Location", strict=False),
    "SUMO": as_sumo,
    "TGSIM": as_tgsim,
}


def observed(source, **changed):
    settings = Settings(**changed)
    ((recording, _),) = load_recordings(source, settings)
    return observe(recording, settings)


def is_known(observations, roads):
    return (road_numbers(observations, roads) >= 0).all()


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_with_no_site_a_road_is_known_by_its_traffic_however_that_is_given(layout, tmp_path):
    file = saved(layout(ROWS), tmp_path / "rows.csv")
    roads = survey([observed([file])])
    assert is_known(observed(pl.read_csv(file)), roads)
    assert is_known(observed(layout(ROWS[:-1])), roads)
    assert is_known(observed(layout(ROWS.filter(pl.col("step") > 0, pl.col("vehicle") > 2))), roads)
    assert is_known(observed([file], start_position_m=200), roads)
    assert not is_known(observed(layout(OTHER_ROWS)), roads)


def test_recordings_of_one_size_are_two_roads(tmp_path):
    both = [observed([saved(as_sumo(rows), tmp_path / f"{n}.csv")]) for n, rows in enumerate((ROWS, OTHER_ROWS))]
    roads = survey(both)
    assert sorted(number for one in both for number in set(road_numbers(one, roads))) == [0, 1]


def test_a_reference_of_format_2_knows_such_a_road_as_it_did():
    roads = {road_key("simulated/12 vehicles in 1212 rows to frame 100/1"): Road(lines=[])}
    assert is_known(observed(as_sumo(ROWS)), roads)


def test_one_row_less_of_a_real_file_with_no_site_moves_no_score(us101_files):
    rows = pl.read_csv(us101_files[0]).drop("Global_Time")
    whole = observed(rows)
    reference = fit_reference([whole], Settings())
    before, after = (reference.score(one)[SCORE] for one in (whole, observed(rows[:-1])))
    assert before.count() > 100
    assert (before - after).abs().max() < 0.5


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_the_site_setting_makes_recordings_one_road(layout):
    roads = survey([observed(layout(ROWS), site="a9")])
    assert is_known(observed(layout(OTHER_ROWS), site="a9"), roads)
