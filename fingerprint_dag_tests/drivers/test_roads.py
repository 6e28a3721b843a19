"""Which recordings count as one road."""

import polars as pl
import pytest

from fingerprint_dag.drivers.observation.observe import observe
from fingerprint_dag.drivers.reference.roads import place, survey
from fingerprint_dag.settings import Settings
from fingerprint_dag.trajectories.load import load_recordings
from fingerprint_dag_tests.scenes import as_ngsim, as_sumo, as_tgsim, saved, scene

ROWS = scene(vehicles=12, seconds=10)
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
    return (place(observations.samples, observations.info, roads)["road"] >= 0).all()


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_with_no_site_a_road_is_known_only_to_the_same_rows_however_they_are_given(layout, tmp_path):
    file = saved(layout(ROWS), tmp_path / "rows.csv")
    roads = survey([observed([file])])
    assert is_known(observed(pl.read_csv(file)), roads)
    assert not is_known(observed(layout(ROWS).head(-50)), roads)


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_the_site_setting_makes_recordings_one_road(layout):
    roads = survey([observed(layout(ROWS), site="a9")])
    assert is_known(observed(layout(ROWS).head(-50), site="a9"), roads)
