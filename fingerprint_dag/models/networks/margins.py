"""How far segments are from the label rule's thresholds: what the networks learn to tell."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.behaviour.labels import CRITERIA, Criterion, LabelRule


def margins(segments: pl.DataFrame, rule: LabelRule) -> NDArray[np.float32]:
    """[N, 3] within ±1, and above 0 where a criterion is met: a share of the threshold, or a number of lane changes."""
    past = [_past(pl.col(criterion.feature), rule, criterion) for criterion in CRITERIA]
    return segments.select(past).fill_null(-1).to_numpy(order="c").clip(-1, 1).astype(np.float32)


def site_offsets(segments: pl.DataFrame, rule: LabelRule) -> NDArray[np.float32]:
    """[N, 3] what a site's own thresholds add to the margins. A network sees no site, so it learns the pooled ones."""
    if not rule.by_site:
        return np.zeros((segments.height, len(CRITERIA)), np.float32)
    pooled = LabelRule(pooled=rule.pooled)
    past = [_past(_boundary(pooled, criterion), rule, criterion) for criterion in CRITERIA]
    return segments.select(past).fill_null(0).to_numpy(order="c").astype(np.float32)


def _past(value: pl.Expr, rule: LabelRule, criterion: Criterion) -> pl.Expr:
    unit = 1 if _is_count(criterion) else rule.pooled[criterion.feature] or 1
    return (criterion.sign * (value - _boundary(rule, criterion)) / unit).alias(criterion.name)


def _boundary(rule: LabelRule, criterion: Criterion) -> pl.Expr:
    threshold = rule.threshold(criterion.feature)
    return threshold.floor() + 0.5 if _is_count(criterion) else threshold


def _is_count(criterion: Criterion) -> bool:
    return criterion.feature.endswith("_count")
