"""Every accuracy figure in docs/evidence.md, from the files given.

python -m benchmarks.accuracy US101_FILES... --other-site I80_FILE
"""

import argparse
import time
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.linear_model import LogisticRegression

from fingerprint_dag.behaviour.features import features_of
from fingerprint_dag.behaviour.labels import RULE_FEATURES
from fingerprint_dag.behaviour.measure import Features, measure, window_rows
from fingerprint_dag.behaviour.moments import pool_moments
from fingerprint_dag.models.baselines import fit_baselines
from fingerprint_dag.models.classifier import Classifier
from fingerprint_dag.models.dataset import Dataset, build_dataset, labels_of
from fingerprint_dag.models.evaluation import held_out_predictions, scores_of
from fingerprint_dag.models.folds import Split, cross_validation, everything
from fingerprint_dag.models.loading import fit_models
from fingerprint_dag.models.metrics import scores
from fingerprint_dag.models.names import MODELS, NETWORKS
from fingerprint_dag.models.networks.examples import margins
from fingerprint_dag.settings import Settings
from fingerprint_dag.trajectories.load import load_recordings

EARLY_WINDOWS = {5: 2, 10: 4, 20: 8}


def load_dataset(paths: list[Path], settings: Settings) -> Dataset:
    return build_dataset(load_features(paths, settings), settings)


def load_features(paths: list[Path], settings: Settings) -> list[Features]:
    return [measure(recording, settings) for recording, _ in load_recordings(paths, settings)]


def agreement(predictions: pl.DataFrame) -> dict[str, float]:
    """The recipe was tuned on the vehicles whose id divides by 3, so the others are given apart."""
    tuned_on = (pl.col("vehicle_id").cast(pl.Int64, strict=False) % 3 == 0).fill_null(False)
    parts = predictions.with_columns(tuned_on=tuned_on).partition_by("tuned_on", as_dict=True)
    pooled = scores_of(predictions)
    return {name: pooled[name] for name in ("segments", "accuracy", "f1", "calibration_error")} | {
        "f1_tuning_third" if tuned else "f1_rest": scores_of(part)["f1"] for (tuned,), part in parts.items()
    }


def calibrated_rule(dataset: Dataset, folds: list[Split], windows: int) -> float:
    """The log loss of the rule's margins on the first sub-windows, with a logistic regression for each criterion."""

    def margins_of(rows: pl.DataFrame, fold: Split, length: int) -> np.ndarray:
        wholes = features_of(pool_moments(dataset.moments, window_rows(rows, length)), RULE_FEATURES)
        return margins(wholes.with_columns(rows["site"]), fold.rule)

    chances = []
    for fold in folds:
        seen, tested = margins_of(fold.stretches, fold, windows), margins_of(fold.test, fold, windows)
        met = margins_of(fold.stretches, fold, Settings().windows_per_segment) > 0
        unmet = [
            LogisticRegression(C=1e4).fit(seen[:, [place]], met[:, place]).predict_proba(tested[:, [place]])[:, 0]
            for place in np.flatnonzero(met.any(0))
        ]
        chances.append(1 - np.prod(unmet, 0))
    labels = np.concatenate([labels_of(fold.test, fold.rule) for fold in folds])
    return scores(labels, np.concatenate(chances))["log_loss"]


def early_baselines(dataset: Dataset, folds: list[Split], settings: Settings, windows: int) -> dict[str, float]:
    # The label is far less certain from a few seconds, so boosting also gets a try with less room to overfit.
    boosters = {"boosting": settings, "boosting, 10 rounds": settings.model_copy(update={"boosting_rounds": 10})}
    losses = {"calibrated rule": calibrated_rule(dataset, folds, windows)}
    for name, chosen in boosters.items():
        fitted = fit_baselines("boosting", dataset, folds, chosen, lambda _: None, windows)
        losses[name] = scores_of(held_out_predictions(dataset, folds, fitted, windows))["log_loss"]
    return losses


def transferred(classifier: Classifier, other_site: list[Features]) -> dict[str, float]:
    labels = np.concatenate([labels_of(part.segments, classifier.rule) for part in other_site])
    found = scores(labels, np.concatenate([classifier.probabilities(part) for part in other_site]))
    return {name: found[name] for name in ("segments", "accuracy", "f1")} | {"always_normal": 1 - labels.mean()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path, help="files or folders to cross-validate on")
    parser.add_argument("--other-site", nargs="+", type=Path, default=[], help="files to test on with no retraining")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--recipe", choices=("default", "paper"), default="default")
    parser.add_argument("--no-early", action="store_true", help="leave out the early calls")
    options = parser.parse_args()

    dataset = load_dataset(options.paths, Settings())
    other_site = load_features(options.other_site, Settings()) if options.other_site else []
    early_windows = {} if options.no_early else EARLY_WINDOWS
    out_of_fold, early, elsewhere = [], [], []
    for seed in range(options.seeds):
        settings = Settings(seed=seed, recipe=options.recipe)
        folds = cross_validation(dataset, settings)
        for model in options.models:
            started = time.process_time()
            splits = [*folds, everything(dataset, settings)] if other_site else folds
            fitted = fit_models(model, dataset, splits, settings, lambda _: None)
            predictions = held_out_predictions(dataset, folds, fitted[: len(folds)])
            out_of_fold.append({"model": model, **agreement(predictions), "cpu_s": time.process_time() - started})
            print(f"seed {seed}, {model}: F1 {out_of_fold[-1]['f1']:.4f}", flush=True)
            if other_site:
                elsewhere.append({"model": model, **transferred(fitted[-1], other_site)})
            for seconds, windows in early_windows.items() if model in NETWORKS else ():
                calls = held_out_predictions(dataset, folds, fitted[: len(folds)], windows)
                early.append({"model": model, "seconds": seconds, "log_loss": scores_of(calls)["log_loss"]})
        for seconds, windows in early_windows.items():
            losses = early_baselines(dataset, folds, settings, windows)
            early += [{"model": name, "seconds": seconds, "log_loss": loss} for name, loss in losses.items()]

    with pl.Config(tbl_rows=-1, tbl_cols=-1, tbl_width_chars=160, float_precision=4, tbl_hide_dataframe_shape=True):
        for title, rows in (("Out of fold", out_of_fold), ("On the other site", elsewhere)):
            if rows:
                print(f"{title}, mean of {options.seeds} seeds")
                print(pl.DataFrame(rows).group_by("model", maintain_order=True).mean())
        if early:
            print("Log loss of early calls, by seconds seen")
            print(pl.DataFrame(early).pivot("seconds", index="model", aggregate_function="mean"))


if __name__ == "__main__":
    main()
