"""What the networks learn to tell: how far examples are from the label rule's thresholds.

The rule labels any set of sub-windows, so there are as many examples as wanted.
"""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.behaviour.features import features_of
from fingerprint_dag.behaviour.labels import CRITERIA, RULE_FEATURES, Criterion, LabelRule
from fingerprint_dag.behaviour.measure import window_rows
from fingerprint_dag.behaviour.moments import pool_moments
from fingerprint_dag.models.dataset import Dataset, labels_of
from fingerprint_dag.models.folds import Split
from fingerprint_dag.models.networks.training import Examples
from fingerprint_dag.settings import Settings

CLOCK = "time_of_day"
# Features that a file can lack, by how their names start. Those of one kind go missing together.
MISSING_TOGETHER = (
    ("accel_var", "accel_std", "accel_max", "accel_min", "accel_skew", "hard_"),  # at a low rate
    ("lane_change",),
    ("space_headway", "time_headway", "critical_headway"),
    ("lateral",),
    ("vehicle_length",),
    ("vehicle_width",),
    (CLOCK,),
)
NEAR = 0.07  # the margin within which a candidate is much more likely to be kept


def paper_examples(split: Split, settings: Settings) -> Examples:
    """The training segments and their labels, with nothing shifted."""
    members = window_rows(split.train, settings.windows_per_segment).astype(np.int32)
    nothing = np.zeros((len(members), 1), np.float32)
    return Examples(members, labels_of(split.train, split.rule).astype(np.int64), nothing, nothing)


def training_examples(dataset: Dataset, split: Split, settings: Settings, count: int) -> Examples:
    """Stretches of training vehicles, most with some sub-windows from a second one, and many near a threshold."""
    random = np.random.default_rng([settings.seed, 1])
    size, drawn = settings.windows_per_segment, count * settings.candidates_per_example
    own, other = (split.stretches[random.integers(split.stretches.height, size=drawn)] for _ in range(2))
    swapped_share = np.where(random.random(drawn) < settings.swap_share, random.uniform(0, 0.5, drawn), 0)
    swapped = random.random((drawn, size), np.float32) < swapped_share[:, None]
    members = np.where(swapped, window_rows(other, size).astype(np.int32), window_rows(own, size).astype(np.int32))
    candidates = _rule_features(dataset, members, own["site"])
    interest = 0.1 + np.exp(-np.abs(margins(candidates, split.rule)) / NEAR).sum(1, dtype=np.float64)
    kept = random.choice(drawn, count, p=interest / interest.sum()) if drawn > count else np.arange(count)
    return _augmented(members[kept], candidates[kept], dataset.feature_names, split, settings, random)


def early_call_examples(dataset: Dataset, split: Split, settings: Settings, count: int) -> Examples:
    """Stretches of training vehicles as they come, since how they go on from their first seconds is to be learnt."""
    random = np.random.default_rng([settings.seed, 2])
    own = split.stretches[np.resize(random.permutation(split.stretches.height), count)]
    members = window_rows(own, settings.windows_per_segment).astype(np.int32)
    return _augmented(
        members, _rule_features(dataset, members, own["site"]), dataset.feature_names, split, settings, random
    )


def _rule_features(dataset: Dataset, members: NDArray[np.int32], sites: pl.Series) -> pl.DataFrame:
    return features_of(pool_moments(dataset.moments, members), RULE_FEATURES).with_columns(sites)


def _augmented(
    members: NDArray[np.int32],
    segments: pl.DataFrame,
    names: list[str],
    split: Split,
    settings: Settings,
    random: np.random.Generator,
) -> Examples:
    """At any time of day, and now and then without an optional column, whose criterion then cannot be met."""
    shifts = np.outer(random.uniform(-1, 1, len(members)), [name == CLOCK for name in names]).astype(np.float32)
    for kind in MISSING_TOGETHER:
        hidden = random.random(len(members)) < settings.hide_share
        shifts[np.outer(hidden, [name.startswith(kind) for name in names])] = np.nan
        segments = segments.with_columns(
            pl.when(pl.Series(~hidden)).then(name).alias(name) for name in RULE_FEATURES if name.startswith(kind)
        )
    return Examples(members, margins(segments, split.rule), shifts, site_offsets(segments, split.rule))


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
