import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal, norm

from fingerprint_dag.drivers.reference.styles import find_styles
from fingerprint_dag.drivers.reference.traits import TRAIT_NAMES
from fingerprint_dag.drivers.similar import fingerprint_vectors, match_scores, nearest_rows, similar_drivers
from fingerprint_dag.errors import UsageError


def cloud(seed, **spreads):
    return np.random.default_rng(seed).normal(0, [spreads.get(name, 0.2) for name in TRAIT_NAMES], (300, 10))


@pytest.mark.parametrize("seed", [0, 1])
def test_separate_kinds_of_driver_are_counted_and_keep_their_names_in_new_data(seed):
    vectors = cloud(seed, lane_offset=3)
    vectors[:100, TRAIT_NAMES.index("close_following")] += 3
    vectors[100:200, TRAIT_NAMES.index("lane_changing")] += 2
    styles = find_styles(vectors, 5)
    assert [style.name for style in styles.styles] == ["typical", "lane changer", "close follower"]
    assert styles.assign(vectors[[0, 100, 200]]) == ["close follower", "lane changer", "typical"]
    assert not styles.continuum


def test_one_cloud_is_called_a_continuum():
    styles = find_styles(cloud(0, close_following=1), 3)
    assert styles.continuum
    assert (styles.styles[0].name, styles.styles[-1].name) == ("distant follower", "close follower")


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
