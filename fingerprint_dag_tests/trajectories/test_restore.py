"""The `trajectories` table is read back with the same keys and features."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from fingerprint_dag import api
from fingerprint_dag.errors import InputError
from fingerprint_dag.exports import write_table
from fingerprint_dag_tests.scenes import US101_ORIGIN_MS, as_ngsim, as_sumo, scene

RAW = pl.concat([as_ngsim(scene(), origin) for origin in (US101_ORIGIN_MS, US101_ORIGIN_MS + 863_100)])


@pytest.fixture(scope="module")
def table():
    return api.read(RAW)


@pytest.mark.parametrize(
    "form", [pl.DataFrame.lazy, pl.DataFrame.to_pandas, pl.DataFrame.to_arrow, pl.DataFrame.reverse]
)
def test_the_table_in_memory_gives_the_same_features(form, table):
    assert_frame_equal(api.features(form(table)), api.features(RAW))


@pytest.mark.filterwarnings("ignore::fingerprint_dag.trajectories.finding_warnings.FindingWarning")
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
