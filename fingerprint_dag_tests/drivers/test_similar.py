import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal, norm

from fingerprint_dag.drivers.reference.traits import TRAIT_NAMES
from fingerprint_dag.drivers.similar import match_scores, nearest_drivers, similar_drivers, with_fingerprints
from fingerprint_dag.errors import UsageError
from fingerprint_dag.fingerprints.tables import vector_column

ROWS = np.random.default_rng(0).normal(size=(20, 64))
KEYS = pl.DataFrame({"site": "a", "recording": "first", "vehicle_id": map(str, range(20))})
DRIVERS = with_fingerprints(KEYS, KEYS.with_columns(vector_column(ROWS)).reverse())


def test_nearest_drivers_are_those_of_a_plain_search():
    distances = cdist(ROWS, ROWS) + np.diag(np.full(20, np.inf))
    rows, found = nearest_drivers(DRIVERS)
    assert rows == distances.argsort()[:, :5].tolist()
    assert_allclose(found, np.sort(distances)[:, :5], rtol=1e-5)
    assert similar_drivers(DRIVERS, "7")["vehicle_id"].cast(int).to_list() == rows[7]


def test_a_driver_with_no_fingerprint_is_like_nobody():
    assert nearest_drivers(with_fingerprints(KEYS.head(3), DRIVERS.head(2)))[0] == [[1], [0], []]


def test_a_table_without_fingerprints_is_searched_by_traits():
    drivers = KEYS.head(3).with_columns(**dict.fromkeys(TRAIT_NAMES, pl.Series([0.0, 1.0, 0.1])))
    assert nearest_drivers(with_fingerprints(drivers, None), 1)[0] == [[2], [2], [0]]


def test_nobody_is_their_own_neighbour_even_among_twins():
    rows, _ = nearest_drivers(DRIVERS[[0] * 9], 2)
    assert all(len(others) == 2 and row not in others for row, others in enumerate(rows))
    assert similar_drivers(DRIVERS.head(1), "0").is_empty()


def test_an_unknown_or_ambiguous_vehicle_is_refused():
    twice = pl.concat([DRIVERS, DRIVERS.with_columns(recording=pl.lit("later"))])
    with pytest.raises(UsageError, match="no driver"):
        similar_drivers(DRIVERS, "nobody")
    with pytest.raises(UsageError, match="several recordings"):
        similar_drivers(twice, "0")
    assert similar_drivers(twice, "0", recording="later")["distance"][0] == 0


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
