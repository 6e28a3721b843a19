"""Logistic regression, the random forest, gradient boosting and a user's own estimators."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from threadpoolctl import ThreadpoolController

from fingerprint_dag.behaviour.measure import window_rows
from fingerprint_dag.extensions import blamed_on, required
from fingerprint_dag.models.classifier import Card, Classifier
from fingerprint_dag.models.dataset import Dataset, fill_values, labels_of, require_both_classes
from fingerprint_dag.models.folds import Split
from fingerprint_dag.models.names import own_model
from fingerprint_dag.settings import Settings
from fingerprint_dag.threads import side_by_side

ESTIMATOR_FILE = "estimator.skops"
LARGEST = 1e15  # its square still fits in 32 bits, and scikit-learn refuses infinities
# Test-time augmentation. The label ignores the order of sub-windows, so each rotation of them gives a tree another
# vote, and a tenth of the trees do as well.
FOREST_ROTATIONS = 12
SKLEARN_CLASS = re.compile(r"sklearn\.[\w.]+\._?[A-Z]\w*")
TRUSTED_TYPES = [
    "numpy.dtype",
    "sklearn.tree._tree.Tree",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
]


class Baseline(Classifier):
    batch_rows = 8192

    def __init__(self, card: Card, estimator: Any, libraries: ThreadpoolController) -> None:
        super().__init__(card)
        self.estimator, self.libraries = estimator, libraries

    @classmethod
    def load(cls, card: Card, folder: Path) -> Self:
        import skops.io

        file, trusted = folder / ESTIMATOR_FILE, TRUSTED_TYPES
        if own := own_model(card.model):
            # Also what the user's function builds, and the classes that scikit-learn adds in fitting.
            built = skops.io.get_untrusted_types(data=skops.io.dumps(required(own)()))
            fitted = [name for name in skops.io.get_untrusted_types(file=file) if SKLEARN_CLASS.fullmatch(name)]
            trusted = [*trusted, *built, *fitted]
        with blamed_on(card.model):
            return cls(card, skops.io.load(file, trusted=trusted), ThreadpoolController())

    def _save_weights(self, folder: Path) -> None:
        import skops.io

        skops.io.dump(self.estimator, folder / ESTIMATOR_FILE)

    def predict(
        self, inputs: NDArray[np.float32], segments: pl.DataFrame, windows: int | None = None
    ) -> NDArray[np.float64]:
        with self.libraries.limit(limits=1, user_api="blas"):
            return super().predict(inputs, segments, windows)

    def _predict(self, inputs: NDArray[np.float32], segments: pl.DataFrame) -> NDArray:
        columns, (_, windows, features) = _columns(inputs, self.card), inputs.shape
        shifts = np.unique(np.arange(self.card.rotations) * windows // self.card.rotations) * features
        with self.libraries.limit(limits=1, user_api="openmp"):
            return np.mean([self.estimator.predict_proba(np.roll(columns, shift, 1))[:, 1] for shift in shifts], 0)


def fit_baselines(
    name: str,
    dataset: Dataset,
    splits: Sequence[Split],
    settings: Settings,
    progress: Callable[[str], None],
    windows: int | None = None,
) -> list[Classifier]:
    """A model for each split, which sees the first `windows` sub-windows of a segment, or all."""
    libraries, rotations = ThreadpoolController(), FOREST_ROTATIONS if name == "forest" else 1

    def fit(split: Split) -> Classifier:
        card = Card.of(name, dataset, split.rule, settings, rotations=rotations, device="cpu")
        rows = np.random.default_rng(settings.seed).permutation(split.train.height)[: settings.baseline_rows]
        train = split.train[rows]
        require_both_classes(train, split.rule, f"the baseline_rows of fold {split.name}")
        columns = _columns(dataset.inputs[window_rows(train, windows or card.windows_per_segment)], card)
        with libraries.limit(limits=1, user_api="openmp"):  # OpenMP's limit is per thread, and that of BLAS is not
            estimator = new_estimator(name, settings, train.height).fit(columns, labels_of(train, split.rule))
        return Baseline(card, estimator, libraries)

    progress(f"{name}: fitting {len(splits)} models")
    with libraries.limit(limits=1, user_api="blas"), blamed_on(name):
        return side_by_side(fit, splits)


def new_estimator(name: str, settings: Settings, rows: int) -> Any:
    """A pipeline in which a null becomes the training mean, and all that is random follows the seed."""
    own = own_model(name)
    steps = [_with_probabilities(required(own)())] if own else ESTIMATORS[name](settings, rows)
    pipeline = make_pipeline(SimpleImputer(keep_empty_features=True), *steps)
    unseeded = [key for key, value in pipeline.get_params().items() if key.endswith("random_state") and value is None]
    return pipeline.set_params(**dict.fromkeys(unseeded, settings.seed))


def _logistic(settings: Settings, rows: int) -> list[Any]:
    # Clipping to the training range keeps another time of day from swamping every other input.
    return [
        MinMaxScaler(clip=True),
        StandardScaler(),
        LogisticRegression(C=settings.logistic_c, max_iter=1000, tol=1e-3),
    ]


def _forest(settings: Settings, rows: int) -> list[Any]:
    tree_rows = min(rows, settings.forest_tree_rows)
    return [RandomForestClassifier(settings.forest_trees, max_samples=tree_rows, min_samples_leaf=2)]


def _boosting(settings: Settings, rows: int) -> list[Any]:
    return [
        HistGradientBoostingClassifier(
            max_iter=settings.boosting_rounds,
            learning_rate=settings.boosting_learning_rate,
            max_leaf_nodes=settings.boosting_leaves,
            early_stopping=False,
        )
    ]


ESTIMATORS = {"logistic": _logistic, "forest": _forest, "boosting": _boosting}


def _with_probabilities(estimator: Any) -> Any:
    """An estimator that gives none, such as a support vector machine, gets them by Platt scaling."""
    if not is_classifier(estimator):
        raise TypeError(f"it must return a scikit-learn classifier, and returns {type(estimator).__name__}")
    return estimator if hasattr(estimator, "predict_proba") else CalibratedClassifierCV(estimator, ensemble=False)


def _columns(inputs: NDArray[np.float32], card: Card) -> NDArray[np.float32]:
    """Segments [N, sub-windows, features] as rows: pooled by hand for boosting, and laid end to end for the others."""
    inputs = inputs.clip(-LARGEST, LARGEST)
    if card.fill_missing_headway:
        inputs = np.where(np.isnan(inputs), fill_values(card.fill_missing_headway, card.features), inputs)
    if card.model != "boosting":
        return inputs.reshape(len(inputs), -1)
    known = (~np.isnan(inputs)).sum(1, dtype=np.float32)
    known[known == 0] = np.nan
    mean = np.nansum(inputs, 1) / known
    deviation = np.sqrt(np.nansum((inputs - mean[:, None]) ** 2, 1) / known)
    return np.hstack([mean, deviation, np.fmin.reduce(inputs, 1), np.fmax.reduce(inputs, 1)])
