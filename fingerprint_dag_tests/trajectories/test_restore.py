"""The `trajectories` table is read back with the same keys and features."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from fingerprint_dag import api
from fingerprint_dag.drivers.observation.observe import observe
from fingerprint_dag.drivers.profiler import Profiler
from fingerprint_dag.drivers.reference.scores import fit_reference
from fingerprint_dag.errors import InputError
from fingerprint_dag.exports import write_table
from fingerprint_dag.scoring.model import Model
from fingerprint_dag.settings import Settings
from fingerprint_dag.trajectories.load import load_recordings
from fingerprint_dag_tests.scenes import TRUCK, US101_ORIGIN_MS, as_ngsim, as_sumo, scene

RAW = pl.concat([as_ngsim(scene(), origin) for origin in (US101_ORIGIN_MS, US101_ORIGIN_MS + 863_100)])
# The table lacks the road users that were not studied, and so some conflicts.
NO_CONFLICT_RATE = pl.lit(None, pl.Float64).alias("conflict_per_km")


@pytest.fixture(scope="module")
def table():
    return api.read(RAW)


@pytest.mark.parametrize(
    "form", [pl.DataFrame.lazy, pl.DataFrame.to_pandas, pl.DataFrame.to_arrow, pl.DataFrame.reverse]
)
def test_the_table_in_memory_gives_the_same_features(form, table):
    assert_frame_equal(api.features(form(table)), api.features(RAW))


@pytest.mark.filterwarnings("ignore::fingerprint_dag.trajectories.load.FindingWarning")
@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet"])
def test_an_export_gives_the_same_features_also_of_a_slow_source(name, tmp_path):
    raw = as_sumo(scene(rate_hz=2)).with_columns(pl.col("vehicle_id", "vehicle_leaderID").str.replace("veh", "=1"))
    write_table([api.read(raw, site="a9")], tmp_path / name, {})
    assert_frame_equal(api.features(tmp_path), api.features(raw, site="a9"))


def test_a_filter_gives_what_the_same_selection_gives(table):
    filtered = table.filter(pl.col("position_m") >= 150, lane=1)
    expected = api.features(RAW, lanes=[1], start_position_m=150)
    assert expected.height
    assert_frame_equal(api.features(filtered), expected)
    assert_frame_equal(api.features(table, lanes=[1], start_position_m=150), expected)


def test_copies_count_once_and_two_versions_are_refused(table):
    assert api.read(pl.concat([table, table[:99]])).height == table.height
    with pytest.raises(InputError, match="different rows for one frame"):
        api.read(pl.concat([table, table[:99].with_columns(pl.col("speed_mps") + 1)]))


@pytest.fixture(scope="module")
def model(us101_files):
    """Of a road with no site, whose trucks and motorcycles are not studied."""
    settings, rows = Settings(), pl.read_csv(us101_files[0]).drop("Global_Time")
    reference = fit_reference([observe(each, settings) for each, _ in load_recordings(rows, settings)], settings)
    return Model(Profiler(settings, None, reference, False, False), "cars", settings, None, None), rows


@pytest.mark.filterwarnings("ignore::fingerprint_dag.trajectories.load.FindingWarning")
def test_the_table_is_scored_as_its_source_is_whole_exported_or_by_the_vehicle(model, tmp_path):
    model, rows = model
    expected, table = model.profile(rows).drop("file"), api.read(rows)
    assert expected["reference_road"].count() == expected["conflict_per_km"].count() == expected.height
    expected = expected.with_columns(NO_CONFLICT_RATE)
    write_table([table], tmp_path / "rows.csv", {})
    for source in (table, tmp_path / "rows.csv"):
        assert_frame_equal(model.profile(source).drop("file"), expected)
    some = pl.col("vehicle_id").str.ends_with("1")
    assert_frame_equal(model.profile(table.filter(some)).drop("file"), expected.filter(some))


@pytest.mark.filterwarnings("ignore::fingerprint_dag.trajectories.load.FindingWarning")
def test_the_table_keeps_attributes_ramps_derived_speeds_and_the_truck_behind():
    raw = as_ngsim(scene()).drop("v_Vel", "v_Acc").with_columns(team=pl.col("Vehicle_ID") % 2)
    settings = Settings(attributes=["team"], ramp_lanes=[2])
    table = api.read(raw, attributes=["team"], ramp_lanes=[2])
    (direct,), (restored,) = (
        [observe(each, Settings()) for each, _ in load_recordings(*given)]
        for given in ((raw, settings), (table, Settings()))
    )
    assert restored.lane_changes.select("forced", "follower_id").rows() == [(True, str(TRUCK))]
    assert_frame_equal(restored.vehicles, direct.vehicles.with_columns(NO_CONFLICT_RATE))
    for name in ("lane_changes", "following_episodes", "events"):
        assert_frame_equal(getattr(restored, name), getattr(direct, name))
