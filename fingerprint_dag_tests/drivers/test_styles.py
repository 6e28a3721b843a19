import numpy as np
import pytest
from scipy.stats import norm

from fingerprint_dag.drivers.reference.styles import assign_styles, find_styles
from fingerprint_dag.drivers.reference.trait_model import Estimate


def styles_of(certainty, most=8, **levels):
    drivers = len(levels["close_following"])
    estimates = {name: Estimate(np.array(level, float), np.full(drivers, certainty)) for name, level in levels.items()}
    styles = find_styles(estimates, most)
    return styles, assign_styles(styles, estimates, drivers).tolist()


def test_only_the_tails_of_a_continuum_are_named():
    styles, assigned = styles_of(0.9, close_following=norm.ppf(np.linspace(0.005, 0.995, 100)))
    assert [style.name for style in styles] == ["distant follower", "close follower"]
    assert assigned == ["distant follower"] * 19 + [""] * 62 + ["close follower"] * 19


def test_a_style_needs_evidence_of_its_own_trait():
    styles, assigned = styles_of(0.9, close_following=[2, 1, np.nan] * 10, lane_changing=[1, 2, 0.5] * 10)
    assert assigned[:3] == ["close follower", "lane changer", ""]
    assert [style.share for style in styles] == pytest.approx([1 / 3] * 2)


def test_the_same_level_is_no_style_where_it_is_uncertain():
    sure, unsure = (styles_of(certainty, close_following=[1.0] * 30)[1][0] for certainty in (0.9, 0.3))
    assert (sure, unsure) == ("close follower", "")


def test_the_rarest_styles_go_beyond_the_limit():
    styles, _ = styles_of(0.9, 2, close_following=[2, 2, -2, -2, 0] * 10, lane_changing=[0, 0, 0, 0, 2] * 10)
    assert [style.name for style in styles] == ["distant follower", "close follower"]
