"""Cross-validate a model, then fit it on all the data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from fingerprint_dag.models.classifier import Classifier
from fingerprint_dag.models.dataset import Dataset, labels_of
from fingerprint_dag.models.device import device_for
from fingerprint_dag.models.folds import Split, cross_validation, everything
from fingerprint_dag.models.metrics import scores
from fingerprint_dag.models.names import NETWORKS
from fingerprint_dag.schema import FRAME_RATE_HZ, SEGMENT_KEY
from fingerprint_dag.settings import Settings

EARLY_CALLS_S = (5, 10, 20)
CURVES = pl.Schema({"fold": pl.String(), "step": pl.Int64(), "loss": pl.Float64()})
EARLY = pl.Schema(
    {"model": pl.String(), "seconds": pl.Float64(), "segments": pl.Int64()}
    | dict.fromkeys(("accuracy", "f1", "log_loss"), pl.Float64())
)


@dataclass(frozen=True)
class TrainingResult:
    predictions: pl.DataFrame  # the segment key, model, fold, probability, aggressive
    metrics: pl.DataFrame  # a row for each fold, and "all" for the folds pooled
    curves: pl.DataFrame  # CURVES
    early: pl.DataFrame  # EARLY
    device: str
    checks: dict[str, bool]
    classifier: Classifier  # fitted on all the data


def train_model(
    name: str,
    dataset: Dataset,
    settings: Settings,
    progress: Callable[[str], None],
    on_loss: Callable[[str, int, float], None] = lambda *_: None,
) -> TrainingResult:
    """`on_loss(fold, step, loss)` is called on this thread for each point of a network's curves, as it trains."""
    curves = []

    def record(fold: str, step: int, loss: float) -> None:
        curves.append((fold, step, loss))
        on_loss(fold, step, loss)

    folds = cross_validation(dataset, settings)
    splits = [*folds, everything(dataset, settings)]
    classifiers = fit_models(name, dataset, splits, settings, progress, record)
    predictions = held_out_predictions(dataset, folds, classifiers[:-1])
    parts = [*predictions.sort("fold", maintain_order=True).partition_by("fold"), predictions]
    metrics = pl.DataFrame(
        {"model": name, "fold": fold, **scores_of(part)}
        for fold, part in zip([*(fold.name for fold in folds), "all"], parts, strict=True)
    )
    early = []
    if name in NETWORKS:
        window_s = settings.sub_window_frames / FRAME_RATE_HZ
        lengths = {int(seconds / window_s) for seconds in EARLY_CALLS_S} & set(range(1, settings.windows_per_segment))
        calls = {
            windows: held_out_predictions(dataset, folds, classifiers[:-1], windows) for windows in sorted(lengths)
        }
        calls[settings.windows_per_segment] = predictions
        early = [{"model": name, "seconds": windows * window_s, **scores_of(call)} for windows, call in calls.items()]
    return TrainingResult(
        predictions=predictions.select(*SEGMENT_KEY, pl.lit(name).alias("model"), "fold", "probability", "aggressive"),
        metrics=metrics,
        curves=pl.DataFrame(curves, CURVES, orient="row").sort("fold", "step"),
        early=pl.DataFrame(early, EARLY),
        device=device_for(name, settings),
        checks={
            # NaN stands for null in the inputs, so one that reached a model would show in its output.
            "finite_model_input": not np.isinf(dataset.inputs).any() and predictions["probability"].is_finite().all(),
            "folds_share_no_vehicle": all(fold.shares_no_vehicle for fold in folds),
        },
        classifier=classifiers[-1],
    )


def fit_models(
    name: str,
    dataset: Dataset,
    splits: Sequence[Split],
    settings: Settings,
    progress: Callable[[str], None],
    on_loss: Callable[[str, int, float], None] = lambda *_: None,
) -> list[Classifier]:
    """A model for each split. Only the library that it needs is imported."""
    if name in NETWORKS:
        from fingerprint_dag.models.networks.fitting import fit_networks

        return fit_networks(name, dataset, splits, settings, progress, on_loss)
    from fingerprint_dag.models.baselines import fit_baselines

    return fit_baselines(name, dataset, splits, settings, progress)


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
