"""Rates of rare events for groups that were seen for very unequal times."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fingerprint_dag.stats import Floats
from fingerprint_dag.stats.clusters import Codes
from fingerprint_dag.stats.intervals import ALPHA

# Until the data says otherwise, rates differ between groups by as much as their mean. This many events outweigh that.
PRIOR_EVENTS = 4


class Rates(NamedTuple):
    value: Floats
    low: Floats
    high: Floats


def shrunk_rates(counts: Floats, exposures: Floats, group: Codes, level: float) -> Rates:
    """Each group's rate by gamma-Poisson empirical Bayes: the less it was seen, the nearer it is to the rate of all.

    Every group has a row, and every row an exposure. Rows of a group that vary more than chance count for less.
    """
    from scipy.special import gammaincinv

    tail, scale = (1 - level) / 2, dispersion(counts, exposures, group)
    count, exposure = (np.bincount(group, each) / scale for each in (counts, exposures))
    if not count.any():
        return Rates(count, count, -np.log(tail) / exposure)
    # Marshall's moment estimate of the variance between groups, over the squared mean.
    mean = count.sum() / exposure.sum()
    expected = mean * exposure
    excess = max(((count - expected) ** 2 / expected).sum() - (len(count) - 1), 0)
    variation = (excess + PRIOR_EVENTS) / (count.sum() - expected @ expected / count.sum() + PRIOR_EVENTS)
    shape, rate = 1 / variation + count, 1 / (variation * mean) + exposure
    return Rates(shape / rate, (count > 0) * gammaincinv(shape, tail) / rate, gammaincinv(shape, 1 - tail) / rate)


def hot_spot_test(counts: Floats, expected: Floats, places: int) -> tuple[Floats, NDArray[np.bool_]]:
    """The Poisson chance of so many events or more, and whether it is significant among all `places` (Bonferroni)."""
    from scipy.special import pdtrc

    p_values = pdtrc(counts - 1, expected)
    return p_values, p_values * places < ALPHA


def dispersion(counts: Floats, exposures: Floats, group: Codes) -> float:
    """The quasi-Poisson scale: how many times as much as by chance the rows of a group vary. It is at least 1."""
    count, exposure = np.bincount(group, counts), np.bincount(group, exposures)
    share = exposures / exposure[group]
    by_chance = count[group] * share * (1 - share)
    return max(((counts - count[group] * share) ** 2).sum() / by_chance.sum(), 1) if by_chance.sum() > 1e-9 else 1
