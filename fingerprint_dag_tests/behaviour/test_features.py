import zlib

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from scipy import stats

from fingerprint_dag import api
from fingerprint_dag.behaviour.features import FEATURE_NAMES
from fingerprint_dag.behaviour.measure import measure
from fingerprint_dag.schema import FRAMES, METRES_PER_FOOT, Recording, RecordingInfo
from fingerprint_dag.settings import Settings


def recording(frames=300, clock_s=None, **columns):
    known = {"vehicle_id": "7", "frame": np.arange(frames) + 11, "track": 0, "studied": True} | columns
    table = pl.DataFrame(known).select(known_or_null(name, known) for name in FRAMES).cast(FRAMES)
    return Recording(RecordingInfo(site="road", name="morning", clock_s=clock_s), table)


def known_or_null(name, known):
    return pl.col(name) if name in known else pl.lit(None).alias(name)


def first_segment(**columns):
    return measure(recording(**columns), Settings()).segments.row(0, named=True)


@pytest.mark.parametrize("table", ["segment_features", "sub_window_features"])
def test_features_match_the_independent_implementation(reference_data, us101_files, table):
    types = {"vehicle_id": pl.String, **dict.fromkeys(FEATURE_NAMES, pl.Float64)}
    expected = pl.read_csv(reference_data / "expected" / f"{table}.csv", schema_overrides=types)
    if table == "segment_features":
        ours = api.features(us101_files[0])
        ours = ours.with_columns(api.labels(ours)["aggressive"])
    else:
        ours = api.sub_window_features(us101_files[0]).join(expected, on="vehicle_id", how="semi")
    key = [name for name in ("vehicle_id", "start_frame", "sub_window") if name in expected.columns]
    expected = expected.sort(key)
    assert_frame_equal(
        ours.drop("site", "recording").sort(key), expected, check_dtypes=False, rel_tol=1e-4, abs_tol=1e-4
    )


@given(st.integers(0, 2**32 - 1))
def test_pooled_sub_windows_give_the_statistics_of_the_whole_segment(seed):
    random = np.random.default_rng(seed)
    accel = random.gamma(2, size=300).astype(np.float32).astype(float)
    headway = np.where(random.random(300) < 0.3, np.nan, random.uniform(0.5, 900, 300))
    segment = first_segment(accel_mps2=accel, time_headway_s=pl.Series(headway, nan_to_null=True))
    assert segment["accel_var"] == pytest.approx(accel.var())
    assert segment["accel_skew"] == pytest.approx(stats.skew(accel))
    assert segment["time_headway_std"] == pytest.approx(np.nanstd(headway))
    assert segment["time_headway_min"] == pytest.approx(np.nanmin(headway))


def test_constant_acceleration_and_standstill_have_defined_answers():
    segment = first_segment(accel_mps2=3.41376, speed_mps=0.0)
    assert (segment["accel_var"], segment["accel_skew"], segment["speed_cv"]) == (0, 0, 0)


def test_exactly_five_feet_per_second_squared_is_not_hard():
    segment = first_segment(accel_mps2=np.tile([5.0, 5.01, -5.0, -5.01], 75) * METRES_PER_FOOT)
    assert (segment["hard_accel_pct"], segment["hard_brake_pct"]) == (25, 25)


def test_the_critical_share_is_of_frames_with_a_leader():
    spacing, headway = [None] * 100 + [20.0] * 200, [None] * 150 + [0.9] * 50 + [1.0] * 100
    assert first_segment(spacing_m=spacing, time_headway_s=headway)["critical_headway_pct"] == 25


def test_features_with_nothing_to_stand_on_are_null():
    assert {first_segment()[name] for name in FEATURE_NAMES} == {None}


def test_time_of_day_wraps_at_midnight():
    assert first_segment(clock_s=86_400 + 43_200 - 1.1)["time_of_day"] == pytest.approx(0.5)


@pytest.mark.parametrize(("frames", "starts"), [(1, []), (299, []), (300, [11]), (349, [11]), (400, [11, 61, 111])])
def test_only_whole_segments_count(frames, starts):
    assert measure(recording(frames), Settings()).segments["start_frame"].to_list() == starts


def test_no_segment_spans_two_tracks_and_a_vehicle_has_one_partition():
    segments = measure(recording(650, track=[0] * 330 + [1] * 320), Settings()).segments
    assert segments["start_frame"].to_list() == [11, 341]
    assert segments["partition"].to_list() == [zlib.crc32(b"road/morning/7") % 16] * 2
