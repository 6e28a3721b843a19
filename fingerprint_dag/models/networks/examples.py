"""Training examples for the networks. The rule labels any set of sub-windows, so there are as many as wanted."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.behaviour.features import FEATURE_NAMES, features_of
from fingerprint_dag.behaviour.labels import RULE_FEATURES
from fingerprint_dag.behaviour.measure import window_rows
from fingerprint_dag.behaviour.moments import pool_moments
from fingerprint_dag.models.dataset import Dataset, labels_of
from fingerprint_dag.models.folds import Split
from fingerprint_dag.models.networks.margins import margins, site_offsets
from fingerprint_dag.models.networks.training import Examples
from fingerprint_dag.settings import Settings

# Features that a file can lack, by a part of their names. Those of one kind go missing together.
OPTIONAL = ("lane_change", "headway", "lateral", "vehicle_length", "vehicle_width", "time_of_day")
CLOCK = FEATURE_NAMES.index("time_of_day")
NEAR = 0.1  # the margin within which a candidate is much more likely to be kept


def paper_examples(split: Split, settings: Settings) -> Examples:
    members = window_rows(split.train, settings.windows_per_segment).astype(np.int32)
    return Examples(members, labels_of(split.train, split.rule).astype(np.int64))


def training_examples(dataset: Dataset, split: Split, settings: Settings, count: int) -> Examples:
    """Stretches of training vehicles, most with some sub-windows from a second one, and many near a threshold."""
    random = np.random.default_rng([settings.seed, 1])
    size, drawn = settings.windows_per_segment, count * settings.candidates_per_example
    own, other = (split.stretches[random.integers(split.stretches.height, size=drawn)] for _ in range(2))
    swapped_share = np.where(random.random(drawn) < settings.swap_share, random.uniform(0, 0.5, drawn), 0)
    swapped = random.random((drawn, size), np.float32) < swapped_share[:, None]
    members = np.where(swapped, window_rows(other, size).astype(np.int32), window_rows(own, size).astype(np.int32))
    wholes = _wholes(dataset, members, own["site"])
    interest = 0.1 + np.exp(-np.abs(margins(wholes, split.rule)) / NEAR).sum(1, dtype=np.float64)
    kept = random.choice(drawn, count, p=interest / interest.sum()) if drawn > count else np.arange(count)
    return _disguised(members[kept], wholes[kept], split, settings, random)


def calibration_examples(dataset: Dataset, split: Split, settings: Settings, count: int) -> Examples:
    """Stretches of training vehicles as they come, since how they go on from their first seconds is to be learnt."""
    random = np.random.default_rng([settings.seed, 2])
    own = split.stretches[np.resize(random.permutation(split.stretches.height), count)]
    members = window_rows(own, settings.windows_per_segment).astype(np.int32)
    return _disguised(members, _wholes(dataset, members, own["site"]), split, settings, random)


def _wholes(dataset: Dataset, members: NDArray[np.int32], sites: pl.Series) -> pl.DataFrame:
    return features_of(pool_moments(dataset.moments, members), RULE_FEATURES).with_columns(sites)


def _disguised(
    members: NDArray[np.int32], wholes: pl.DataFrame, split: Split, settings: Settings, random: np.random.Generator
) -> Examples:
    """At any time of day, and now and then without an optional column, whose criterion then cannot be met."""
    shifts = np.zeros((len(members), len(FEATURE_NAMES)), np.float32)
    shifts[:, CLOCK] = random.uniform(-1, 1, len(members))
    for kind in OPTIONAL:
        hidden = random.random(len(members)) < settings.hide_share
        shifts[np.outer(hidden, [kind in name for name in FEATURE_NAMES])] = np.nan
        wholes = wholes.with_columns(
            pl.when(pl.Series(~hidden)).then(name).alias(name) for name in RULE_FEATURES if kind in name
        )
    offsets = site_offsets(wholes, split.rule)
    return Examples(members, margins(wholes, split.rule), shifts, offsets)
