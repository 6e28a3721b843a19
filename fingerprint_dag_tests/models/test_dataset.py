from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from fingerprint_dag.behaviour.features import FEATURE_NAMES
from fingerprint_dag.behaviour.labels import LabelRule
from fingerprint_dag.behaviour.measure import measure, sub_window_table, window_rows
from fingerprint_dag.errors import TooLittleDataError, UsageError
from fingerprint_dag.models.dataset import fill_values
from fingerprint_dag.models.folds import cross_validation
from fingerprint_dag_tests.models.traffic import QUICK, changed, dataset_of, driven_by, traffic


def test_a_segments_inputs_are_its_sub_window_features_whatever_the_order_of_recordings():
    first, second = traffic(10, seed=1), traffic(10, seed=2)
    dataset = dataset_of(second, first)
    expected = pl.concat(sub_window_table(measure(one, QUICK), 12) for one in (first, second))
    found = dataset.inputs[window_rows(dataset.segments, 12)].reshape(-1, 27)
    np.testing.assert_allclose(found, expected.select(FEATURE_NAMES).to_numpy(), rtol=1e-6)
    assert dataset.segments["vehicle"].n_unique() == 20


@pytest.mark.parametrize("recordings", [[], [traffic(3)], [traffic(30, frames=299)]])
def test_too_few_vehicles_are_refused(recordings):
    with pytest.raises(TooLittleDataError, match=r"Too few vehicles.*Add more files"):
        dataset_of(*recordings)


def test_one_class_is_refused():
    with pytest.raises(TooLittleDataError, match="are aggressive, and training needs both classes"):
        dataset_of(traffic(12), settings=changed(time_headway_threshold=100))


def test_the_fill_is_1000_feet_or_seconds_and_only_for_headways():
    fills = dict(zip(FEATURE_NAMES, fill_values(True, FEATURE_NAMES), strict=True))
    assert (fills["space_headway_min"], fills["time_headway_mean"]) == pytest.approx((304.8, 1000))
    assert fills["critical_headway_pct"] == 0
    assert {name for name, value in fills.items() if np.isfinite(value)} == {n for n in fills if "headway" in n}
    assert np.isnan(fill_values(False, FEATURE_NAMES)).all()


def test_folds_test_each_segment_once_and_train_on_nothing_of_its_vehicle(dataset):
    folds = cross_validation(dataset, changed(folds=5))
    assert pl.concat(fold.test for fold in folds).sort("first_window").equals(dataset.segments)
    lengths = dataset.inputs[:, FEATURE_NAMES.index("vehicle_length")]  # no two vehicles are equally long
    for fold in folds:
        assert not np.isin(lengths[window_rows(fold.stretches, 12)], lengths[fold.test["first_window"]]).any()
        assert fold.stretches.height > 4 * fold.train.height
        assert fold.rule == LabelRule.fit(fold.train, QUICK) != LabelRule.fit(dataset.segments, QUICK)
        assert fold.shares_no_person
    assert not replace(folds[0], stretches=dataset.stretches).shares_no_person


def test_shuffled_folds_share_vehicles_but_never_train_on_a_test_segment(dataset):
    fold = cross_validation(dataset, QUICK, by_person=False)[0]
    assert not fold.shares_no_person
    assert not np.isin(fold.test["first_window"], fold.stretches["first_window"]).any()


def test_a_persons_trips_lie_in_one_fold_whatever_their_recordings():
    drivers = [*"abcdef", None, None] * 2
    dataset = dataset_of(*(driven_by(traffic(16, seed=seed), drivers) for seed in (1, 2)))
    assert dataset.segments["person"].n_unique() == 6 + 8
    folds = cross_validation(dataset, changed(folds=4))
    for fold in folds:
        known = set(fold.test["driver"].drop_nulls())
        seen = dataset.segments.join(fold.stretches, "vehicle", how="semi")["driver"]
        assert known.isdisjoint([*seen, *fold.train["driver"]])
    assert sum(fold.test.height for fold in folds) == dataset.segments.height


def test_there_are_no_more_folds_than_people_and_one_person_is_too_few():
    three = dataset_of(driven_by(traffic(30), [*"abc"] * 10))
    assert sorted(fold.test["driver"].unique().item() for fold in cross_validation(three, changed(folds=5))) == [*"abc"]
    with pytest.raises(TooLittleDataError, match="Every trip has the same driver"):
        dataset_of(driven_by(traffic(30), ["a"] * 30))


def test_excluded_features_leave_the_inputs_but_not_the_labels(dataset):
    fewer = dataset_of(traffic(), settings=changed(exclude_features=["accel_var", "time_of_day"]))
    kept = [name not in ("accel_var", "time_of_day") for name in FEATURE_NAMES]
    np.testing.assert_array_equal(fewer.inputs, dataset.inputs[:, kept])
    assert fewer.segments.equals(dataset.segments)


@pytest.mark.parametrize(("names", "message"), [(["acel_var"], "names 'acel_var'"), (FEATURE_NAMES, "no feature")])
def test_excluding_an_unknown_feature_or_all_is_refused(names, message):
    with pytest.raises(UsageError, match=message):
        dataset_of(traffic(12), settings=changed(exclude_features=names))
