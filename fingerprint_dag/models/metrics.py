"""How well probabilities agree with labels."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.stats.clusters import Codes, codes, count
from fingerprint_dag.stats.intervals import Interval, bootstrap

CALIBRATION_BINS = 10
CLASSES = ["normal", "aggressive"]
OUTCOMES = ("true_negative", "false_positive", "false_negative", "true_positive")
_RATES = ("precision", "recall", "f1")
SCORES = pl.Schema(
    {"segments": pl.Int64()}
    | dict.fromkeys(("accuracy", *_RATES), pl.Float64())
    | {f"{name}_{label}": pl.Float64() for label in CLASSES for name in _RATES}
    | dict.fromkeys(("log_loss", "calibration_error"), pl.Float64())
    | dict.fromkeys(OUTCOMES, pl.Int64())
)


def outcomes(labels: NDArray[np.bool_], probabilities: NDArray) -> NDArray[np.integer]:
    """Each row's place in OUTCOMES."""
    return 2 * labels + (probabilities > 0.5)


def scores(labels: NDArray[np.bool_], probabilities: NDArray) -> dict[str, float]:
    """Every column of a row of metrics."""
    counts = np.bincount(outcomes(labels, probabilities), minlength=len(OUTCOMES))
    likelihood = np.where(labels, probabilities, 1 - probabilities)
    bins = np.minimum(probabilities * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    return {
        "segments": len(labels),
        **{name: float(value) for name, value in rates(counts).items()},
        "log_loss": float(-np.log(np.maximum(likelihood, 1e-7)).mean()),
        "calibration_error": float(np.abs(np.bincount(bins, probabilities - labels)).sum() / len(labels)),
        **dict(zip(OUTCOMES, counts.tolist(), strict=True)),
    }


def rates(counts: NDArray) -> dict[str, NDArray]:
    """Accuracy, and macro and per-class precision, recall and F1, from counts [..., OUTCOMES].

    As in scikit-learn, an undefined rate is 0, and a class that is neither present nor called stays out of the means.
    """
    matrix = counts.reshape(*counts.shape[:-1], 2, 2)
    right, present, called = matrix.diagonal(0, -2, -1), matrix.sum(-1), matrix.sum(-2)
    by_class = {
        "precision": right / np.maximum(called, 1),
        "recall": right / np.maximum(present, 1),
        "f1": 2 * right / np.maximum(present + called, 1),
    }
    classes = (present + called > 0).sum(-1)
    return {
        "accuracy": right.sum(-1) / present.sum(-1),
        **{name: values.sum(-1) / classes for name, values in by_class.items()},
        **{
            f"{name}_{label}": values[..., place]
            for place, label in enumerate(CLASSES)
            for name, values in by_class.items()
        },
    }


def resampled_rates(
    labels: NDArray[np.bool_], probabilities: NDArray, person: Codes, people: int, seed: int
) -> NDArray:
    """The `bootstrap` of accuracy and macro F1, as [2, draws]. Some of the `people` may have no row."""
    counts = np.zeros((people, len(OUTCOMES)))
    np.add.at(counts, (person, outcomes(labels, probabilities)), 1)
    resampled = rates(bootstrap(lambda weights: weights @ counts, np.arange(people), seed))
    return np.array([resampled["accuracy"], resampled["f1"]])


def bootstrap_interval(
    labels: NDArray[np.bool_], probabilities: NDArray, people: Codes, seed: int
) -> dict[str, float | None]:
    """Accuracy and macro F1, with their 95% intervals over people."""
    accuracy, f1 = map(Interval.of_draws, resampled_rates(labels, probabilities, codes(people), count(people), seed))
    return accuracy.columns("accuracy") | f1.columns("f1")


def confusion_matrix(metrics: Mapping[str, Any]) -> NDArray[np.integer]:
    """From a row of metrics: the rule's label down, the model's call across."""
    return np.reshape([metrics[name] for name in OUTCOMES], (2, 2))
