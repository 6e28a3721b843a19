"""Training examples for the networks. The rule labels any set of sub-windows, so there are as many as wanted."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.behaviour.features import features_of
from fingerprint_dag.behaviour.labels import CRITERIA, RULE_FEATURES, Criterion, LabelRule
from fingerprint_dag.behaviour.measure import window_rows
from fingerprint_dag.behaviour.moments import pool_moments
from fingerprint_dag.models.dataset import Dataset, labels_of
from fingerprint_dag.models.folds import Split
from fingerprint_dag.models.training import Examples
from fingerprint_dag.settings import Settings


def paper_examples(split: Split, settings: Settings) -> Examples:
    members = window_rows(split.train, settings.windows_per_segment).astype(np.int32)
    return Examples(members, labels_of(split.train, split.rule).astype(np.int64))


def drawn_examples(dataset: Dataset, split: Split, settings: Settings, count: int) -> Examples:
    random = np.random.default_rng(settings.seed)
    size = settings.windows_per_segment
    own, other = (split.stretches[random.integers(split.stretches.height, size=count)] for _ in range(2))
    share = random.random((count, 1)) * (random.random((count, 1)) < settings.swap_share) / 2
    members = np.where(random.random((count, size)) < share, window_rows(other, size), window_rows(own, size))
    whole = features_of(pool_moments(dataset.moments, members), RULE_FEATURES).with_columns(own["site"])
    return Examples(members.astype(np.int32), margins(whole, split.rule))


def margins(segments: pl.DataFrame, rule: LabelRule) -> NDArray[np.float32]:
    """How far each segment is past each threshold [N, 3]: as a share of the threshold, or in lane changes."""

    def margin(criterion: Criterion) -> pl.Expr:
        threshold, unit = rule.threshold(criterion.feature), rule.pooled[criterion.feature] or 1
        if criterion.feature == "lane_change_count":
            threshold, unit = threshold.floor() + 0.5, 1
        return (criterion.sign * (pl.col(criterion.feature) - threshold) / unit).alias(criterion.name)

    return segments.select(map(margin, CRITERIA)).fill_null(-1).cast(pl.Float32).to_numpy(order="c").clip(-1, 1)
