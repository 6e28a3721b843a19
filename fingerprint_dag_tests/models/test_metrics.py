import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from fingerprint_dag.models.metrics import bootstrap_interval, scores


@pytest.mark.filterwarnings("ignore:A single label was found")
@given(st.lists(st.tuples(st.booleans(), st.floats(0.001, 0.999)), min_size=1, max_size=30))
def test_scores_agree_with_scikit_learn(rows):
    labels, chances = map(np.array, zip(*rows, strict=True))
    found = scores(labels, chances)
    macro = reference.precision_recall_fscore_support(labels, chances > 0.5, average="macro", zero_division=0)
    assert [found["precision"], found["recall"], found["f1"]] == pytest.approx(macro[:3])
    assert found["f1_aggressive"] == pytest.approx(reference.f1_score(labels, chances > 0.5, zero_division=0))
    assert found["log_loss"] == pytest.approx(reference.log_loss(labels, chances, labels=[False, True]))
    assert found["false_positive"] == (~labels & (chances > 0.5)).sum()


def test_calibration_error_is_the_mean_gap_over_bins():
    labels = np.array([True, False, False, False, True, True, True, True])
    chances = np.array([0.05] * 4 + [0.9] * 2 + [1.0] * 2)
    assert scores(labels, chances)["calibration_error"] == pytest.approx((0.2 + 0.05) / 2)


def test_an_interval_is_wider_where_errors_come_by_the_vehicle():
    labels = np.arange(1000) % 2 == 0
    chances = (labels ^ (np.arange(1000) < 100)).astype(float)
    apart = bootstrap_interval(labels, chances, np.arange(1000), seed=0)
    together = bootstrap_interval(labels, chances, np.arange(1000) // 25, seed=0)
    assert apart["accuracy_high"] - apart["accuracy_low"] == pytest.approx(2 * 1.96 * (0.09 / 1000) ** 0.5, rel=0.15)
    assert together["f1_low"] < apart["f1_low"] - 0.04 < 0.9 < together["f1_high"]
