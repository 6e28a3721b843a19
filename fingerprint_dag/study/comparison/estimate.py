"""A difference of means, its multiway cluster-jackknife variance, and a level for simultaneous intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr, stdtrit

from fingerprint_dag.stats import Floats
from fingerprint_dag.stats.clusters import Codes, codes, count, equal_shares
from fingerprint_dag.study.comparison.design import Design, in_both

SKEWED = 0.5  # the usual bound of "fairly symmetrical"
SKEW_ERRORS = 2.5  # a few normal values are often as skewed as that, but seldom by this many standard errors
SIGN_DRAWS = 4000
FEWEST_FOR_SIGNS = 9  # degrees of freedom; fewer give too few patterns of signs to improve on Bonferroni
_DRAWS_AT_ONCE = 100


@dataclass(frozen=True)
class Difference:
    group_mean: float
    baseline_mean: float
    deviation: float  # between the vehicles of a group, pooled
    units: int
    error: float  # the standard error of the difference; NaN where the data cannot give one
    dof: float  # its degrees of freedom
    influence: Floats  # what leaving out each of the design's clusters does to the difference

    @property
    def value(self) -> float:
        return self.group_mean - self.baseline_mean

    def margin(self, alpha: float) -> float:
        """Half the width of the interval that misses the truth with this probability."""
        return self.error * stdtrit(self.dof, 1 - alpha / 2)


class _Jackknife(NamedTuple):
    change: Floats  # in the difference, without each cluster; its sum of squares is the variance
    dof: float  # Satterthwaite's
    dof_if_alike: float  # where both groups are taken to spread alike


def estimate(values: Floats, whole: Design) -> Difference | None:
    """None where no block has a value in both groups."""
    used = np.isfinite(values)
    used[used] = in_both(whole.blocks[used], whole.in_group[used])
    if not used.any():
        return None
    design, values = whole.keeping(used), values[used]
    group = design.in_group.astype(np.intp)
    weights = equal_shares(codes(design.blocks if design.paired else design.clusters[design.unit], group))
    sizes = sums_by_side(design.blocks, group, weights)
    importance = _importance(sizes, design.paired)
    shares = weights * (importance[:, None] / importance.sum() / sizes)[design.blocks, group]  # 1 in each group
    means = np.bincount(group, shares * values)
    residuals = values - means[group]
    deviation = np.sqrt((residuals**2).sum() / max(len(values) - 2, 1)) if np.ptp(values) else 0.0

    parts = [_jackknife(values, weights, shares, design, clusters) for clusters in design.clusters.values()]
    variances = np.array([part.change @ part.change for part in parts])
    variance, floor = variances.sum(), _skewed_floor(values, shares, design)
    if len(parts) > 1:
        # Each source of chance counts the noise of single trips again (Cameron, Gelbach and Miller).
        noise = _jackknife(values, weights, shares, design, codes(*design.clusters.values())).change
        variance = np.fmax(variance - (len(parts) - 1) * noise @ noise, variances.max())
    dofs = np.array([part.dof_if_alike if floor > variance * (1 + 1e-9) else part.dof for part in parts])
    variance = np.maximum(variance, floor)
    known = variance > 1e-20 * np.mean(values**2)
    dof = variance**2 / (variances**2 / dofs).sum() if known else dofs[0]

    influences = [np.zeros(clusters.max() + 1) for clusters in whole.clusters.values()]
    for influence, clusters, part in zip(influences, whole.clusters.values(), parts, strict=True):
        influence[np.unique(clusters[used])] = part.change
    return Difference(
        group_mean=means[1],
        baseline_mean=means[0],
        deviation=deviation,
        units=count(design.clusters[design.unit]),
        error=np.sqrt(variance) if known else np.nan,
        dof=float(np.clip(dof, dofs.min(), dofs.max())),
        influence=np.concatenate(influences),
    )


def simultaneous_alpha(estimates: Sequence[Difference], alpha: float) -> float:
    """How often each interval may miss, for any of them to miss with probability `alpha`.

    This is the max-t method, with random signs on the clusters' influence. Measures that move together cost less
    than under Bonferroni's correction.
    """
    usable = [one for one in estimates if one.error > 0 and one.influence.any()]
    if len(usable) < 2:
        return alpha
    if max(one.dof for one in usable) < FEWEST_FOR_SIGNS:
        return alpha / len(usable)
    influence = np.column_stack([one.influence for one in usable])
    influence = (influence / np.linalg.norm(influence, axis=0)).astype(np.float32)
    # A stable order, so that the order of the table's rows does not change the draws.
    influence = influence[np.argsort(influence.sum(axis=1), kind="stable")]
    sizes, random = np.array([one.dof + 1 for one in usable]), np.random.default_rng(0)
    signs = (
        random.integers(2, size=(_DRAWS_AT_ONCE, len(influence)), dtype=np.int8) * 2 - 1
        for _ in range(SIGN_DRAWS // _DRAWS_AT_ONCE)
    )
    squares = np.concatenate([(some @ influence) ** 2 for some in signs])
    t = np.sqrt(squares * (sizes - 1) / np.maximum(sizes - squares, 1e-6))
    smallest = 2 * stdtr(sizes - 1, -t).min(axis=1)
    return float(np.clip(np.quantile(smallest, alpha), alpha / len(usable), alpha))


def _skewed_floor(values: Floats, shares: Floats, design: Design) -> float:
    """For a skewed measure, the variance if both groups spread alike; otherwise 0.

    A small group that happens to lack the rare large values has a low mean and a low spread together. Judged by its
    own spread, it would differ far too often.
    """
    cells = codes(design.blocks, design.in_group)
    units = codes(design.clusters[design.unit], cells)
    residuals = values - (np.bincount(cells, shares * values) / np.bincount(cells, shares))[cells]
    residuals = np.bincount(units, shares * residuals) / np.bincount(units, shares)
    skewed = max(SKEWED, SKEW_ERRORS * np.sqrt(6 / len(residuals)))
    if abs(np.mean(residuals**3)) <= skewed * np.mean(residuals**2) ** 1.5:
        return 0
    net = np.bincount(design.clusters[design.unit], np.where(design.in_group, shares, -shares))  # 0 for a pair
    return float(residuals @ residuals / max(len(residuals) - count(cells), 1) * (net @ net))


def sums_by_side(cells: Codes, group: Codes, values: Floats) -> NDArray:
    """[cells, 2]: the baseline's sum, and the group's."""
    return np.bincount(2 * cells + group, values, 2 * (cells.max() + 1)).reshape(-1, 2)


def _importance(sizes: NDArray, paired: bool) -> Floats:
    """Each block's weight: equal for pairs, and else as in a regression with a fixed effect for each block."""
    whole = (sizes > 1e-9).all(axis=1)
    return np.where(whole, 1.0 if paired else sizes.prod(axis=1) / np.where(whole, sizes.sum(axis=1), 1), 0)


def _jackknife(values: Floats, weights: Floats, shares: Floats, design: Design, clusters: Codes) -> _Jackknife:
    """It is scaled so that independent groups get Welch's interval, and pairs that of the paired t-test."""

    def weighted(sizes: Floats, totals: Floats) -> tuple[Floats, Floats]:
        importance = _importance(sizes, design.paired)
        return importance * ((totals / np.maximum(sizes, 1e-9)) @ [-1, 1]), importance

    group, cells = design.in_group.astype(np.intp), codes(clusters, design.blocks)
    sides = sums_by_side(clusters, group, shares)
    leverage = sides.max(axis=1)
    lone = leverage > 1 - 1e-9  # it is a whole group, and is taken to vary as the other group's clusters do
    if np.count_nonzero(~lone) < 2:
        return _Jackknife(np.full(len(leverage), np.nan), 1, 1)
    leverage[lone] = 0
    first = np.unique(cells, return_index=True)[1]
    block, cluster = design.blocks[first], clusters[first]
    sizes, totals = sums_by_side(design.blocks, group, weights), sums_by_side(design.blocks, group, weights * values)
    before = weighted(sizes, totals)
    after = weighted(
        sizes[block] - sums_by_side(cells, group, weights), totals[block] - sums_by_side(cells, group, weights * values)
    )
    top, bottom = (old.sum() + np.bincount(cluster, new - old[block]) for old, new in zip(before, after, strict=True))
    change = np.where(lone, 0, top / np.where(lone, 1, bottom) - before[0].sum() / before[1].sum())
    change *= np.sqrt((1 - leverage) * (1 + lone.sum() / (leverage @ leverage)))

    def design_dof(leverage: Floats) -> float:
        """Bell and McCaffrey's: one less than the number of clusters, if they weigh the same."""
        return (leverage @ leverage) ** 2 / (leverage**4 / (1 - leverage)).sum()

    # The clusters of the baseline, of the group and of both each have a spread of their own.
    kind = np.where(lone, 0, (sides > 0) @ [1, 2])
    kinds = [kind == each for each in np.unique(kind[~lone])]
    squares = sum((change[own] @ change[own]) ** 2 / design_dof(leverage[own]) for own in kinds)
    return _Jackknife(change, (change @ change) ** 2 / squares if squares else 1, design_dof(leverage))
