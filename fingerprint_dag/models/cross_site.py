"""Train on one site, and test on the others with no retraining."""

from collections.abc import Callable
from dataclasses import replace

import polars as pl

from fingerprint_dag.behaviour.labels import LabelRule
from fingerprint_dag.models.dataset import FEWEST_VEHICLES, Dataset, has_both_classes
from fingerprint_dag.models.evaluation import fit_models, held_out_predictions, scores_of
from fingerprint_dag.models.folds import Split
from fingerprint_dag.models.metrics import SCORES
from fingerprint_dag.settings import Settings

MOST_TRAINING_SITES = 4
CROSS_SITE = pl.Schema(
    {"train_site": pl.String(), "test_site": pl.String()} | dict(SCORES) | {"always_normal_accuracy": pl.Float64()}
)


def cross_site(dataset: Dataset, settings: Settings, progress: Callable[[str], None]) -> pl.DataFrame:
    """The transformer of each of the largest sites on every other site, labelled by the training site's thresholds."""
    sites = sorted(dataset.segments.partition_by("site"), key=len, reverse=True)
    trainable = [
        rows["site"][0]
        for rows in sites
        if len(sites) > 1
        and rows["vehicle"].n_unique() >= FEWEST_VEHICLES
        and has_both_classes(rows, LabelRule.fit(rows, settings))
    ]
    splits = [
        Split.of(site, dataset, (dataset.segments["site"] != site).to_numpy(), settings)
        for site in sorted(trainable[:MOST_TRAINING_SITES])
    ]
    # Someone who drove at both sites is no test of the other.
    splits = [
        replace(one, test=one.test.join(one.train, "person", how="anti", maintain_order="left")) for one in splits
    ]
    classifiers = fit_models("transformer", dataset, splits, settings, progress, early_calls=False) if splits else []
    rows = [
        _row(split.name, tested["site"][0], scores_of(tested))
        for split, classifier in zip(splits, classifiers, strict=True)
        for tested in held_out_predictions(dataset, [split], [classifier]).partition_by("site")
    ]
    return pl.DataFrame(rows, CROSS_SITE)


def _row(train_site: str, test_site: str, metrics: dict[str, float]) -> dict[str, str | float]:
    always_normal = (metrics["true_negative"] + metrics["false_positive"]) / metrics["segments"]
    return {"train_site": train_site, "test_site": test_site, **metrics, "always_normal_accuracy": always_normal}
