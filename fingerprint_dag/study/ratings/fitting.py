"""Stacked ridge regression: a ridge for each block of inputs, combined by how well each predicts people not seen."""

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.optimize import nnls
from sklearn.linear_model import LogisticRegression, ridge_regression

from fingerprint_dag.stats import Floats
from fingerprint_dag.stats.clusters import Codes, codes, count, equal_shares
from fingerprint_dag.study.ratings.inputs import block_of
from fingerprint_dag.study.ratings.model import RatingModel, Scaler

INNER_FOLDS = 5
CLEAR_GAIN = 2  # in standard errors
PENALTIES = np.logspace(-0.5, 4, 10)


def stratified_folds(ratings: pl.Series, people: Codes, folds: int, seed: int) -> NDArray[np.intp]:
    """Each row's fold. A person's rows stay together, and people are dealt out in the order of their rating."""
    _, first, person = np.unique(people, return_index=True, return_inverse=True)
    level = ratings.gather(first).rank("dense").to_numpy()
    random = np.random.default_rng(seed)
    order = np.lexsort((random.random(len(first)), level))
    # Each round is dealt in its own order, or the first fold would always get the lowest ratings.
    dealt = random.permuted(np.tile(np.arange(folds), (-(-len(first) // folds), 1)), axis=1).ravel()
    return dealt[np.argsort(order)][person]


def fit_rating_model(inputs: pl.DataFrame, ratings: pl.Series, people: Codes, seed: int) -> RatingModel:
    """With no inputs, this is the baseline: the commonest class, or the mean."""
    scaler, weights = Scaler.fit(inputs), equal_shares(people)
    classes = None if ratings.dtype.is_numeric() else ratings.unique().sort().to_list()
    targets = (ratings.to_numpy()[:, None] == np.array(classes) if classes else ratings.to_numpy()[:, None]) * 1.0
    means = np.average(targets, axis=0, weights=weights)
    coefficients, intercepts = np.zeros((len(scaler.inputs), len(means))), np.log(means) if classes else means
    if scaler.inputs and ratings.n_unique() > 1:
        values = scaler.apply(inputs)
        centre = np.average(values, axis=0, weights=weights)
        folds = stratified_folds(ratings, people, min(INNER_FOLDS, count(people)), seed)
        coefficients, held_out = _stack(values - centre, targets - means, people, folds, scaler.inputs)
        if classes:
            slopes, intercepts = _logits(held_out, targets.argmax(axis=1), weights)
            coefficients = coefficients @ slopes
        intercepts = intercepts - centre @ coefficients
    return RatingModel(
        scaler=scaler,
        classes=classes,
        coefficients=coefficients.tolist(),
        intercepts=intercepts.tolist(),
        bounds=None if classes else (targets.min(), targets.max()),
    )


def _stack(
    values: Floats, targets: Floats, people: Codes, folds: NDArray[np.intp], names: list[str]
) -> tuple[Floats, Floats]:
    """The combined coefficients, and the combined predictions for each row from ridges that did not see it."""
    blocks = np.array([block_of(name) for name in names])
    columns = [blocks == block for block in np.unique(blocks)]
    root = np.sqrt(equal_shares(people))[:, None]
    fits = [_tuned_ridge(values[:, chosen] * root, targets * root, folds) for chosen in columns]
    predictions, wanted = np.stack([held_out for _, held_out in fits], axis=-1), targets * root
    shares = nnls(predictions.reshape(-1, len(fits)), wanted.ravel())[0]
    shares /= max(shares.sum(), 1)  # a ridge that was shrunk to nothing must not be blown up again
    if (score_alone := np.unique(blocks) == "score").any():
        # The score needs no ratings, so the other blocks must earn their place: few ratings would only add noise.
        gains = ((predictions @ score_alone - wanted) ** 2 - (predictions @ shares - wanted) ** 2).sum(axis=1)
        by_person = np.bincount(codes(people), gains)
        if by_person.mean() <= CLEAR_GAIN * by_person.std() / np.sqrt(len(by_person)):
            shares = score_alone * 1.0
    coefficients = np.zeros((len(names), targets.shape[1]))
    for chosen, share, (fitted, _) in zip(columns, shares, fits, strict=True):
        coefficients[chosen] = share * fitted
    return coefficients, predictions @ shares / root


def _tuned_ridge(values: Floats, targets: Floats, folds: NDArray[np.intp]) -> tuple[Floats, Floats]:
    """The coefficients under the penalty that cross-validates best, and its out-of-fold predictions."""
    outputs = targets.shape[1]

    def fit(rows: NDArray[np.bool_] | slice) -> Floats:
        tiled, penalties = np.tile(targets[rows], len(PENALTIES)), PENALTIES.repeat(outputs)
        fitted = ridge_regression(values[rows], tiled, penalties, solver="svd", check_input=False)
        return fitted.reshape(len(PENALTIES), outputs, -1).transpose(0, 2, 1)

    held_out = np.empty((len(PENALTIES), *targets.shape))
    for fold in np.unique(folds):
        held_out[:, folds == fold] = values[folds == fold] @ fit(folds != fold)
    best = ((held_out - targets) ** 2).sum(axis=(1, 2)).argmin()
    return fit(slice(None))[best], held_out[best]


def _logits(predictions: Floats, labels: NDArray[np.intp], weights: Floats) -> tuple[Floats, Floats]:
    """Slopes and intercepts from the ridges' outputs to each class's logit. The ridges alone miss a middle class."""
    scale = max(predictions.std(), 1e-9)
    logistic = LogisticRegression().fit(predictions / scale, labels, weights)
    slopes, intercepts = logistic.coef_.T / scale, logistic.intercept_
    if slopes.shape[1] == 1:  # scikit-learn gives only the second of two classes
        return np.c_[np.zeros_like(slopes), slopes], np.r_[0, intercepts]
    return slopes, intercepts
