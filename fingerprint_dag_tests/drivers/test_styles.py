import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal, norm

from fingerprint_dag.drivers.reference.comparison import Estimate
from fingerprint_dag.drivers.reference.styles import assign_styles, find_styles
from fingerprint_dag.drivers.similar import fingerprint_vectors, match_scores, nearest_rows, similar_drivers
from fingerprint_dag.errors import UsageError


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


def test_nearest_drivers_are_those_of_a_plain_search(drivers):
    distances = cdist(*[fingerprint_vectors(drivers)] * 2)
    np.fill_diagonal(distances, np.inf)
    rows, found = nearest_rows(drivers)
    assert_allclose(found, np.sort(distances)[:, :5])
    similar = similar_drivers(drivers, drivers["vehicle_id"][7])
    assert similar["vehicle_id"].to_list() == drivers["vehicle_id"][rows[7]].to_list()
    assert_allclose(similar["distance"], found[7])


def test_a_match_score_is_the_log_likelihood_ratio_of_one_driver_against_two():
    reliabilities = np.array([0.7, 0.2])
    first, second = np.random.default_rng(0).normal(size=(2, 20, 2))
    one = sum(
        multivariate_normal(cov=[[1, r], [r, 1]]).logpdf(np.c_[first[:, trait], second[:, trait]])
        for trait, r in enumerate(reliabilities)
    )
    two = (norm.logpdf(first) + norm.logpdf(second)).sum(axis=1)
    shrink = np.sqrt(reliabilities)
    constant = np.log(1 - reliabilities**2).sum() / 2
    assert_allclose(match_scores(first * shrink, second * shrink, reliabilities), one - two + constant)


def test_nobody_is_their_own_neighbour_even_among_twins(drivers):
    rows, _ = nearest_rows(drivers[[0] * 9], 2)
    assert (rows != np.arange(9)[:, None]).all()
    assert similar_drivers(drivers.head(1), drivers["vehicle_id"][0]).is_empty()


def test_an_unknown_or_ambiguous_vehicle_is_refused(drivers):
    twice, known = pl.concat([drivers, drivers.with_columns(recording=pl.lit("later"))]), drivers["vehicle_id"][0]
    with pytest.raises(UsageError, match="no driver"):
        similar_drivers(drivers, "nobody")
    with pytest.raises(UsageError, match="several recordings"):
        similar_drivers(twice, known)
    assert similar_drivers(twice, known, recording="later")["distance"][0] == 0
