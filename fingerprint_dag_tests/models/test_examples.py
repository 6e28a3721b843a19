import numpy as np
import polars as pl
import pytest

from fingerprint_dag.behaviour.features import FEATURE_NAMES
from fingerprint_dag.behaviour.labels import RULE_FEATURES, LabelRule
from fingerprint_dag.models.folds import cross_validation
from fingerprint_dag.models.networks.examples import early_call_examples, margins, site_offsets, training_examples
from fingerprint_dag_tests.models.traffic import QUICK, changed

RULE = LabelRule(
    pooled=dict(zip(RULE_FEATURES, (2, 0, 1.5), strict=True)),
    by_site={"there": dict(zip(RULE_FEATURES, (2.5, 1.4, 1.2), strict=True))},
)
SEGMENTS = pl.DataFrame(
    [("here", 2.2, 0, 1.8), ("here", 2.0, 1, None), ("there", 2.2, 1, 0.9)], ["site", *RULE_FEATURES], orient="row"
)


def test_a_margin_is_positive_exactly_where_its_criterion_is_met():
    found = margins(SEGMENTS, RULE)
    np.testing.assert_allclose(found, [[0.1, -0.5, -0.2], [0, 0.5, -1], [-0.15, -0.5, 0.2]], atol=1e-6)
    assert ((found > 0) == RULE.apply(SEGMENTS).drop("aggressive").fill_null(False).to_numpy()).all()


def test_offsets_turn_pooled_margins_into_a_sites_own():
    known = SEGMENTS.drop_nulls()
    pooled = margins(known, LabelRule(pooled=RULE.pooled))
    np.testing.assert_allclose(pooled + site_offsets(known, RULE), margins(known, RULE), atol=1e-6)


@pytest.mark.parametrize("draw", [training_examples, early_call_examples])
def test_examples_are_labelled_by_what_the_network_is_shown(dataset, draw):
    fold = cross_validation(dataset, QUICK)[0]
    examples = draw(dataset, fold, changed(hide_share=0.2), 500)
    shown = dict(zip(FEATURE_NAMES, (dataset.inputs[examples.members] + examples.shifts[:, None]).T, strict=True))
    wholes = pl.DataFrame(
        {
            "accel_var": shown["accel_var"].mean(0) + shown["accel_mean"].var(0),
            "lane_change_count": shown["lane_change_count"].sum(0),
            "time_headway_mean": shown["time_headway_mean"].mean(0),
        },
        nan_to_null=True,
    )
    np.testing.assert_allclose(examples.targets, margins(wholes, fold.rule), atol=1e-5)
    assert 60 < wholes["time_headway_mean"].null_count() < 140
    assert np.isin(examples.members, fold.stretches["first_window"].to_numpy()[:, None] + np.arange(12)).all()
    assert (np.diff(examples.members) != 1).any() == (draw is training_examples)
