"""Cross-validate a model and fit it on all the data; or train on one site and test on the others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from fingerprint_dag.behaviour.labels import LabelRule
from fingerprint_dag.models.classifier import Classifier
from fingerprint_dag.models.dataset import FEWEST_TO_TRAIN, Dataset, has_both_classes, labels_of
from fingerprint_dag.models.folds import Split, cross_validation, everything
from fingerprint_dag.models.loading import fit_models
from fingerprint_dag.models.metrics import SCORES, scores
from fingerprint_dag.models.names import is_network
from fingerprint_dag.schema import FRAME_RATE_HZ, SEGMENT_KEY, VEHICLE_KEY
from fingerprint_dag.settings import Settings

EARLY_CALLS_S = (5, 10, 20)
MOST_EARLY_CALLS = 20_000  # with more segments than this, evenly spaced ones are tested
PREDICTIONS = pl.Schema(
    dict.fromkeys(VEHICLE_KEY, pl.String())
    | {"start_frame": pl.Int32(), "model": pl.String(), "fold": pl.Int8(), "probability": pl.Float64()}
    | {"aggressive": pl.Boolean()}
)
METRICS = pl.Schema({"model": pl.String(), "fold": pl.String()} | dict(SCORES))
CURVES = pl.Schema({"fold": pl.String(), "step": pl.Int64(), "loss": pl.Float64()})
EARLY = pl.Schema(
    {"model": pl.String(), "seconds": pl.Float64(), "segments": pl.Int64()}
    | dict.fromkeys(("accuracy", "f1", "log_loss"), pl.Float64())
)
MOST_TRAINING_SITES = 4
CROSS_SITE = pl.Schema(
    {"train_site": pl.String(), "test_site": pl.String()} | dict(SCORES) | {"always_normal_accuracy": pl.Float64()}
)


@dataclass(frozen=True)
class TrainingResult:
    predictions: pl.DataFrame  # PREDICTIONS
    metrics: pl.DataFrame  # METRICS: a row for each fold, and "all" for the folds pooled
    curves: pl.DataFrame  # CURVES
    early: pl.DataFrame  # EARLY
    checks: dict[str, bool]
    classifier: Classifier  # fitted on all the data; its card says on what device


def train_model(
    name: str,
    dataset: Dataset,
    settings: Settings,
    progress: Callable[[str], None],
    on_loss: Callable[[str, int, float], None] = lambda *_: None,
) -> TrainingResult:
    """`on_loss(fold, step, loss)` is called on this thread for each point of a network's curves, as it trains."""
    curves: dict[tuple[str, int], float] = {}  # a fit that starts again on the CPU replaces its points

    def record(fold: str, step: int, loss: float) -> None:
        curves[fold, step] = loss
        on_loss(fold, step, loss)

    folds, lengths = cross_validation(dataset, settings), early_lengths(settings)
    # The final fit goes first, since its curve is the one that people watch.
    splits = [everything(dataset, settings), *folds]
    final, *classifiers = fit_models(name, dataset, splits, settings, progress, record, lengths)
    predictions = held_out_predictions(dataset, folds, classifiers)
    parts = [*predictions.sort("fold", maintain_order=True).partition_by("fold"), predictions]
    metrics = [
        {"model": name, "fold": fold, **scores_of(part)}
        for fold, part in zip([*(fold.name for fold in folds), "all"], parts, strict=True)
    ]
    calls = {}
    if is_network(name):
        calls = _early_calls(dataset, folds, classifiers, lengths) | {settings.windows_per_segment: predictions}
    early = [
        {"model": name, "seconds": windows * settings.sub_window_frames / FRAME_RATE_HZ, **scores_of(call)}
        for windows, call in calls.items()
    ]
    return TrainingResult(
        predictions=predictions.select(*SEGMENT_KEY, pl.lit(name).alias("model"), "fold", "probability", "aggressive"),
        metrics=pl.DataFrame(metrics, METRICS),
        curves=pl.DataFrame([(*key, loss) for key, loss in sorted(curves.items())], CURVES, orient="row"),
        early=pl.DataFrame(early, EARLY),
        checks={
            # NaN stands for null in the inputs, so one that reached a model would show in its output.
            "finite_model_input": not np.isinf(dataset.inputs).any() and predictions["probability"].is_finite().all(),
            "folds_share_no_vehicle": all(fold.shares_no_person for fold in folds),
        },
        classifier=final,
    )


def held_out_predictions(
    dataset: Dataset, splits: Sequence[Split], classifiers: Sequence[Classifier], windows: int | None = None
) -> pl.DataFrame:
    """The test segments of every split, with `fold`, `probability` and that split's label, in the dataset's order."""
    return pl.concat(
        split.test.with_columns(
            fold=pl.lit(number, pl.Int8),
            probability=classifier.predict(dataset.inputs, split.test, windows),
            aggressive=labels_of(split.test, split.rule),
        )
        for number, (split, classifier) in enumerate(zip(splits, classifiers, strict=True))
    ).sort("first_window", maintain_order=True)


def scores_of(predictions: pl.DataFrame) -> dict[str, float]:
    return scores(predictions["aggressive"].to_numpy(), predictions["probability"].to_numpy())


def early_lengths(settings: Settings) -> list[int]:
    """The numbers of sub-windows from which early calls are tested."""
    lengths = {seconds * FRAME_RATE_HZ // settings.sub_window_frames for seconds in EARLY_CALLS_S}
    return sorted(length for length in lengths if 0 < length < settings.windows_per_segment)


def _early_calls(
    dataset: Dataset, folds: Sequence[Split], classifiers: Sequence[Classifier], lengths: Sequence[int]
) -> dict[int, pl.DataFrame]:
    """Held-out predictions, by the number of sub-windows seen."""
    spacing = -(-dataset.segments.height // MOST_EARLY_CALLS)
    spaced = [replace(fold, test=fold.test.gather_every(spacing)) for fold in folds]
    return {windows: held_out_predictions(dataset, spaced, classifiers, windows) for windows in lengths}


def across_sites(dataset: Dataset, settings: Settings, progress: Callable[[str], None]) -> pl.DataFrame:
    """The transformer of each of the largest sites on every other site, labelled by the training site's thresholds."""
    sites = sorted(dataset.segments.partition_by("site"), key=len, reverse=True)
    trainable = [
        rows["site"][0]
        for rows in sites
        if len(sites) > 1
        and rows["vehicle"].n_unique() >= FEWEST_TO_TRAIN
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
    classifiers = fit_models("transformer", dataset, splits, settings, progress, tested_lengths=()) if splits else []
    rows = [
        _site_row(split.name, tested["site"][0], scores_of(tested))
        for split, classifier in zip(splits, classifiers, strict=True)
        for tested in held_out_predictions(dataset, [split], [classifier]).partition_by("site")
    ]
    return pl.DataFrame(rows, CROSS_SITE)


def _site_row(train_site: str, test_site: str, metrics: dict[str, float]) -> dict[str, str | float]:
    always_normal = (metrics["true_negative"] + metrics["false_positive"]) / metrics["segments"]
    return {"train_site": train_site, "test_site": test_site, **metrics, "always_normal_accuracy": always_normal}
