"""Logistic regression, the random forest and gradient boosting."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from threadpoolctl import ThreadpoolController

from fingerprint_dag.behaviour.measure import window_rows
from fingerprint_dag.models.classifier import Card, Classifier
from fingerprint_dag.models.dataset import Dataset, fill_values, labels_of, require_both_classes
from fingerprint_dag.models.folds import Split
from fingerprint_dag.models.parallel import side_by_side
from fingerprint_dag.settings import Settings

ESTIMATOR_FILE = "estimator.skops"
LARGEST = 1e15  # its square still fits in 32 bits, and scikit-learn refuses infinities
TRUSTED_TYPES = [
    "numpy.dtype",
    "sklearn.tree._tree.Tree",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
]


class Baseline(Classifier):
    batch_rows = 8192

    def __init__(self, card: Card, estimator: Any) -> None:
        super().__init__(card)
        self.estimator, self.libraries = estimator, ThreadpoolController()

    @classmethod
    def load(cls, card: Card, folder: Path) -> Self:
        import skops.io

        return cls(card, skops.io.load(folder / ESTIMATOR_FILE, trusted=TRUSTED_TYPES))

    def _save_weights(self, folder: Path) -> None:
        import skops.io

        skops.io.dump(self.estimator, folder / ESTIMATOR_FILE)

    def predict(
        self, inputs: NDArray[np.float32], segments: pl.DataFrame, windows: int | None = None
    ) -> NDArray[np.float64]:
        with self.libraries.limit(limits=1, user_api="blas"):
            return super().predict(inputs, segments, windows)

    def _predict(self, inputs: NDArray[np.float32], segments: pl.DataFrame) -> NDArray:
        with self.libraries.limit(limits=1, user_api="openmp"):
            return self.estimator.predict_proba(_columns(inputs, self.card))[:, 1]


def fit_baselines(
    name: str,
    dataset: Dataset,
    splits: Sequence[Split],
    settings: Settings,
    progress: Callable[[str], None],
    windows: int | None = None,
) -> list[Classifier]:
    """A model for each split, which sees the first `windows` sub-windows of a segment, or all."""
    libraries = ThreadpoolController()

    def fit(split: Split) -> Classifier:
        card = Card.of(name, split.rule, settings)
        rows = np.random.default_rng(settings.seed).permutation(split.train.height)[: settings.baseline_rows]
        train = split.train[rows]
        require_both_classes(train, split.rule, f"the baseline_rows of fold {split.name}")
        columns = _columns(dataset.inputs[window_rows(train, windows or card.windows_per_segment)], card)
        with libraries.limit(limits=1, user_api="openmp"):  # OpenMP's limit is per thread, and that of BLAS is not
            estimator = new_estimator(name, settings, train.height).fit(columns, labels_of(train, split.rule))
        return Baseline(card, estimator)

    progress(f"{name}: fitting {len(splits)} models")
    with libraries.limit(limits=1, user_api="blas"):
        return side_by_side(fit, splits)


def new_estimator(name: str, settings: Settings, rows: int) -> Any:
    """A pipeline in which a null becomes the training mean."""
    impute = SimpleImputer(keep_empty_features=True)
    if name == "logistic":
        # Clipping to the training range keeps another time of day from swamping every other input.
        regression = LogisticRegression(C=settings.logistic_c, max_iter=1000, tol=1e-3)
        return make_pipeline(impute, MinMaxScaler(clip=True), StandardScaler(), regression)
    if name == "forest":
        tree_rows = min(rows, settings.forest_tree_rows)
        forest = RandomForestClassifier(settings.forest_trees, max_samples=tree_rows, random_state=settings.seed)
        return make_pipeline(impute, forest)
    boosting = HistGradientBoostingClassifier(
        max_iter=settings.boosting_rounds,
        learning_rate=settings.boosting_learning_rate,
        early_stopping=False,
        random_state=settings.seed,
    )
    return make_pipeline(impute, boosting)


def _columns(inputs: NDArray[np.float32], card: Card) -> NDArray[np.float32]:
    """Segments [N, sub-windows, 27] as rows: pooled by hand for boosting, and laid end to end for the others."""
    inputs = np.where(np.isnan(inputs), fill_values(card.fill_missing_headway), inputs.clip(-LARGEST, LARGEST))
    if card.model != "boosting":
        return inputs.reshape(len(inputs), -1)
    known = (~np.isnan(inputs)).sum(1, dtype=np.float32)
    known[known == 0] = np.nan
    mean = np.nansum(inputs, 1) / known
    deviation = np.sqrt(np.nansum((inputs - mean[:, None]) ** 2, 1) / known)
    return np.hstack([mean, deviation, np.fmin.reduce(inputs, 1), np.fmax.reduce(inputs, 1)])
