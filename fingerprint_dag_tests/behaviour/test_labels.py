import polars as pl
import pytest

from fingerprint_dag import api
from fingerprint_dag.behaviour.labels import LabelRule
from fingerprint_dag.settings import Settings

SEGMENTS = pl.DataFrame(
    {
        "site": ["a", "a", "a", "b", "b", "b"],
        "accel_var": [1.0, 2.0, 3.0, 4.0, 5.0, 6.0],
        "lane_change_count": [0.0, 1.0, 0.0, 0.0, 0.0, None],
        "time_headway_mean": [None, 3.0, 1.0, 2.0, 4.0, 5.0],
    }
)


def test_percentiles_interpolate_and_skip_nulls():
    rule = LabelRule.fit(SEGMENTS, Settings())
    assert rule.pooled == pytest.approx({"accel_var": 5, "lane_change_count": 0.2, "time_headway_mean": 1.8})


def test_comparisons_are_strict_and_a_null_never_triggers():
    labels = LabelRule.fit(SEGMENTS, Settings()).apply(SEGMENTS)
    assert labels["aggressive"].to_list() == [False, True, True, False, False, True]
    assert labels["short_time_headway"].to_list() == [None, False, True, False, False, False]


def test_thresholds_can_be_fixed_or_taken_per_site():
    fixed = LabelRule.fit(SEGMENTS, Settings(accel_var_threshold=1.5)).apply(SEGMENTS)
    per_site = LabelRule.fit(SEGMENTS, Settings(thresholds_per_site=True)).apply(SEGMENTS)
    assert fixed["high_accel_var"].to_list() == [False, True, True, True, True, True]
    assert per_site["high_accel_var"].to_list() == [False, False, True, False, False, True]


@pytest.mark.parametrize(
    ("files", "segments", "aggressive", "thresholds"),
    [
        ([0], 484, 216, [2.62429, 0, 1.47333]),
        ([1], 1529, 532, [2.65439, None, 1.54801]),
        ([0, 1], 1938, 721, [2.64429, 0, 1.53423]),
    ],
)
def test_real_files_give_the_known_labels(us101_files, files, segments, aggressive, thresholds):
    features = api.features([us101_files[index] for index in files])
    assert (features.height, api.labels(features)["aggressive"].sum()) == (segments, aggressive)
    assert list(LabelRule.fit(features, Settings()).pooled.values()) == pytest.approx(thresholds, abs=1e-5)
