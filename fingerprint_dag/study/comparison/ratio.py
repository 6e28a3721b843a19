"""How many times as often a group has a kind of event as the baseline, for the distance that each drove."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from fingerprint_dag.stats import Floats
from fingerprint_dag.stats.clusters import Codes, codes
from fingerprint_dag.study.comparison.design import Design, in_both
from fingerprint_dag.study.comparison.estimate import sums_by_side

CONTINUITY = 0.5  # events that each group is given for the interval's sake, so that none, or one person's, have a log
WIDEST_FACTOR = 1e6  # an interval that reaches further than this from its middle says nothing


@dataclass(frozen=True)
class RateRatio:
    group: float  # the ratio is this over the next. Either may be 0.
    baseline: float
    middle: float  # of the interval, as a logarithm
    error: float
    dof: float

    def columns(self, alpha: float) -> dict[str, float | None]:
        """With no event in the baseline there is only a lower bound. NaN is a bound that the data cannot give."""
        margin = self.error * stdtrit(self.dof, 1 - alpha / 2)
        margin = margin if margin < np.log(WIDEST_FACTOR) else np.nan
        ratio = self.group / self.baseline if self.baseline else None
        low, high = np.exp([self.middle - margin, self.middle + margin])
        return {
            "rate_ratio": ratio,
            "ratio_low": low if ratio is None else min(low, ratio),
            "ratio_high": None if ratio is None else max(high, ratio),
        }


def rate_ratio(rates: Floats, distances: Floats, whole: Design) -> RateRatio | None:
    """Mantel and Haenszel's over the design's blocks. None where nobody had the event.

    The variance of its logarithm is the cluster jackknife's, and at least that of Poisson counts.
    """
    used = np.isfinite(rates) & (distances > 0)
    used[used] = in_both(whole.blocks[used], whole.in_group[used])
    if not rates[used].any():
        return None
    design, km, events = whole.keeping(used), distances[used], (rates * distances)[used]
    side = design.in_group.astype(np.intp)
    padded = events + CONTINUITY * km / np.bincount(side, km)[side]
    exposure, counts = (sums_by_side(design.blocks, side, each) for each in (km, padded))
    weighted = _weighted(counts, exposure)
    middle = _log_ratio(weighted.sum(axis=0))

    def jackknife(clusters: Codes) -> float:
        cells = codes(clusters, design.blocks)
        first = np.unique(cells, return_index=True)[1]
        block, size = design.blocks[first], clusters.max() + 1
        left = (total[block] - sums_by_side(cells, side, each) for total, each in ((counts, padded), (exposure, km)))
        change = _weighted(*left) - weighted[block]
        without = weighted.sum(axis=0) + np.column_stack([np.bincount(clusters[first], each) for each in change.T])
        # Without a cluster that is a whole group, there is no ratio.
        shifts = _log_ratio(without[(without > 1e-9).all(axis=1)]) - middle
        return shifts @ shifts * (size - 1) / size

    shares = exposure[:, ::-1] / exposure.sum(axis=1, keepdims=True)
    poisson = ((shares**2 * counts).sum(axis=0) / weighted.sum(axis=0) ** 2).sum()
    variance = max(sum(map(jackknife, design.clusters.values())), poisson)
    dof = min(len(np.unique(each[side == one])) for each in design.clusters.values() for one in (0, 1)) - 1
    baseline, group = _weighted(sums_by_side(design.blocks, side, events), exposure).sum(axis=0)
    return RateRatio(group, baseline, float(middle), np.sqrt(variance), dof or np.nan)


def _weighted(counts: NDArray, exposure: NDArray) -> NDArray:
    """[blocks, 2]: each side's events times the other side's share of the block's distance."""
    return counts * exposure[:, ::-1] / np.maximum(exposure.sum(axis=1, keepdims=True), 1e-9)


def _log_ratio(sums: NDArray) -> NDArray:
    return np.log(sums[..., 1] / sums[..., 0])
