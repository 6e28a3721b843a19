"""The paper's table beside ours, and what its evaluation leaves out."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl

from fingerprint_dag.behaviour.measure import Features, window_rows
from fingerprint_dag.extensions import Extension
from fingerprint_dag.models.baselines import new_estimator
from fingerprint_dag.models.dataset import Dataset, build_dataset, labels_of
from fingerprint_dag.models.evaluation import across_sites, held_out_predictions, scores_of
from fingerprint_dag.models.folds import Split, cross_validation
from fingerprint_dag.models.loading import fit_models
from fingerprint_dag.models.metrics import OUTCOMES, bootstrap_interval
from fingerprint_dag.models.names import MODELS, NETWORKS, PAPER_RESULTS
from fingerprint_dag.models.networks.examples import margins
from fingerprint_dag.settings import Settings
from fingerprint_dag.threads import side_by_side

SAMPLED_SEGMENTS = 2000
PAPER_FOLDS = 2  # 50 epochs are most of the work, so a quick run tests the paper's recipe on so many of the folds
SINGLE_WINDOW_TREES = 18  # at least, since one sub-window has no rotations to vote over
DISTANCE_EDGES = (0.0, 0.01, 0.02, 0.05, 0.1, 0.2, 1.0)
TRIAL = ["model", "recipe", "folds", "variant"]


def reproduce(
    features: Sequence[Features],
    settings: Settings,
    full: bool,
    progress: Callable[[str], None],
    extensions: Sequence[Extension] = (),
) -> dict[str, pl.DataFrame]:
    """The tables `comparison`, `confusion`, `error_by_distance` and `cross_site`."""
    whole = build_dataset(features, settings, extensions)
    dataset = whole if full else _sample(whole, settings)
    trials = [
        (model, recipe, folds, "")
        for model in MODELS
        for recipe in (("paper", "default") if model in NETWORKS else ("",))
        for folds in ("shuffled", "by_vehicle")
    ]
    trials += [("forest", "", folds, "single_sub_windows") for folds in ("shuffled", "by_vehicle")]
    trials += [("transformer", "paper", "by_vehicle", "fill_1000")]
    comparison, distances = [], []
    for number, trial in enumerate(trials, 1):
        model, recipe, folds, variant = trial
        progress(f"{number} of {len(trials)}: {', '.join(filter(None, trial))}")
        chosen = settings.model_copy(
            update={"recipe": recipe or "default", "fill_missing_headway": variant == "fill_1000"}
        )
        splits = cross_validation(dataset, chosen, by_person=folds == "by_vehicle")
        if recipe == "paper" and not full:
            splits = splits[:PAPER_FOLDS]
        if variant == "single_sub_windows":
            predictions = _forest_on_single_windows(dataset, splits, chosen)
        else:
            classifiers = fit_models(model, dataset, splits, chosen, lambda _: None, tested_lengths=())
            predictions = held_out_predictions(dataset, splits, classifiers)
        names = dict(zip(TRIAL, trial, strict=True))
        labels, probabilities, people = (
            predictions[name].to_numpy() for name in ("aggressive", "probability", "person")
        )
        comparison.append(
            names
            | {"vehicles": predictions["vehicle"].n_unique(), **scores_of(predictions)}
            | bootstrap_interval(labels, probabilities, people, settings.seed)
            | {f"paper_{name}": value for name, value in PAPER_RESULTS.get(model, {}).items()}
        )
        if model == "transformer":
            distances += [names | band for band in _error_by_distance(predictions, splits)]
    table = pl.DataFrame(comparison)
    return {
        "comparison": table.drop(OUTCOMES),
        "confusion": table.select(*TRIAL, *OUTCOMES),
        "error_by_distance": pl.DataFrame(distances),
        # The default recipe takes no longer on all the data, and the paper's does.
        "cross_site": across_sites(whole if settings.recipe == "default" else dataset, settings, progress),
    }


def _sample(dataset: Dataset, settings: Settings) -> Dataset:
    sizes = np.bincount(dataset.segments["vehicle"].to_numpy())
    order = np.random.default_rng(settings.seed).permutation(len(sizes))
    count = max(int((sizes[order].cumsum() <= SAMPLED_SEGMENTS).sum()), 2 * settings.folds)
    drawn = pl.col("vehicle").is_in(order[:count].tolist())
    return replace(dataset, segments=dataset.segments.filter(drawn), stretches=dataset.stretches.filter(drawn))


def _forest_on_single_windows(dataset: Dataset, splits: Sequence[Split], settings: Settings) -> pl.DataFrame:
    """The paper's forest: a row is one sub-window, and carries the label of its segment."""
    size = settings.windows_per_segment
    with_enough_trees = settings.model_copy(update={"forest_trees": max(settings.forest_trees, SINGLE_WINDOW_TREES)})

    def rows_of(segments: pl.DataFrame, split: Split) -> pl.DataFrame:
        return pl.DataFrame(
            {
                "window": window_rows(segments, size).ravel(),
                **{name: segments[name].to_numpy().repeat(size) for name in ("vehicle", "person")},
                "aggressive": labels_of(segments, split.rule).repeat(size),
            }
        )

    def fit(split: Split) -> pl.DataFrame:
        train, test = rows_of(split.train, split), rows_of(split.test, split)
        forest = new_estimator("forest", with_enough_trees, train.height)
        forest.fit(dataset.inputs[train["window"]], train["aggressive"].to_numpy())
        return test.with_columns(probability=forest.predict_proba(dataset.inputs[test["window"]])[:, 1])

    return pl.concat(side_by_side(fit, splits))


def _error_by_distance(predictions: pl.DataFrame, splits: Sequence[Split]) -> list[dict[str, float]]:
    """Errors by how far the deciding feature is from its threshold, as a share of that threshold."""
    tested = predictions.sort("fold", maintain_order=True)
    distance = np.abs(np.concatenate([margins(split.test, split.rule) for split in splits]).max(1))
    wrong = ((tested["probability"] > 0.5) != tested["aggressive"]).to_numpy()
    segments, errors = (np.histogram(rows, DISTANCE_EDGES)[0].tolist() for rows in (distance, distance[wrong]))
    return [
        {"distance_from": low, "distance_to": high, "segments": count, "errors": missed, "error_rate": missed / count}
        for (low, high), count, missed in zip(pairwise(DISTANCE_EDGES), segments, errors, strict=True)
        if count
    ]
