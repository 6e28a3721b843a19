"""95% intervals that count each person once, however many rows are theirs."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fingerprint_dag.stats.clusters import Codes, codes, count

ALPHA = 0.05  # how often an interval may miss, or a test raise a false alarm
Z = 1.96  # the standard normal's 97.5th percentile
FEWEST_PEOPLE = 4  # for an interval from a standard error
DRAWS = 1000
_CELLS_AT_ONCE = 2_000_000

Repeats = NDArray  # [draws, rows]: how often each row is drawn
Statistic = Callable[[Repeats], NDArray[np.float64]]  # a value, or a row of them, for each draw; NaN where it has none


class Interval(NamedTuple):
    """What the data cannot give is None."""

    value: float | None = None
    low: float | None = None
    high: float | None = None

    @classmethod
    def of_draws(cls, values: NDArray) -> Self:
        """The percentile interval of the result of `bootstrap`."""
        value, draws = float(values[0]) if np.isfinite(values[0]) else None, values[1:][np.isfinite(values[1:])]
        # Where every draw agrees, as with a few people who are all called right, resampling shows nothing.
        differ = len(draws) and np.ptp(draws) > 1e-12
        return cls(value, *np.quantile(draws, [ALPHA / 2, 1 - ALPHA / 2]) if differ else ())

    def columns(self, name: str) -> dict[str, float | None]:
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}


def bootstrap(statistic: Statistic, people: Codes, seed: int, draws: int = DRAWS) -> NDArray[np.float64]:
    """The statistic of the rows as they are, and then of each draw of whole people (a cluster bootstrap)."""
    person, random = codes(people), np.random.default_rng(seed)
    size, step = person.max() + 1, max(1, _CELLS_AT_ONCE // len(person))
    times = (random.multinomial(size, [1 / size] * size, min(step, draws - done)) for done in range(0, draws, step))
    with np.errstate(all="ignore"):
        return np.concatenate([statistic(np.ones((1, len(person)))), *(statistic(t[:, person]) for t in times)])


def mean_interval(values: NDArray, people: Codes) -> Interval:
    """Student's, with a cluster-robust standard error."""
    from scipy.special import stdtrit

    mean, variance = _clustered_mean(values, np.ones(len(values)), people)
    if count(people) < FEWEST_PEOPLE:
        return Interval(mean)
    margin = stdtrit(count(people) - 1, 1 - ALPHA / 2) * np.sqrt(variance)
    return Interval(mean, mean - margin, mean + margin)


def share_interval(hits: NDArray, weights: NDArray, people: Codes) -> Interval:
    """Wilson's, for the independent trials that the spread between people amounts to, and at most the total weight."""
    share, variance = _clustered_mean(hits, weights, people)
    trials = min(weights.sum(), share * (1 - share) / variance if variance > 1e-12 else np.inf)
    middle, scale = share + Z**2 / (2 * trials), 1 + Z**2 / trials
    margin = Z * np.sqrt(share * (1 - share) / trials + Z**2 / (4 * trials**2))
    return Interval(share, max((middle - margin) / scale, 0), min((middle + margin) / scale, 1))


def correlation_interval(value: float, people: Codes, ranked: bool) -> Interval:
    """Bonett and Wright's for Spearman's correlation, and Fisher's for Pearson's."""
    if count(people) < FEWEST_PEOPLE:
        return Interval(value)
    middle = np.arctanh(np.clip(value, -1 + 1e-12, 1 - 1e-12))
    margin = Z * np.sqrt((1 + ranked * value**2 / 2) / (count(people) - 3))
    return Interval(value, np.tanh(middle - margin), np.tanh(middle + margin))


def _clustered_mean(values: NDArray, weights: NDArray, people: Codes) -> tuple[float, float]:
    """The weighted mean, and its variance."""
    mean = float(np.average(values, weights=weights))
    deviations = np.bincount(codes(people), weights * (values - mean)) / weights.sum()
    return mean, deviations @ deviations * len(deviations) / max(len(deviations) - 1, 1)
