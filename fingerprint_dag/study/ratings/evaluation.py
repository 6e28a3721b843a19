"""Cross-validate the models of a rating, then fit the one that is saved."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from fingerprint_dag.schema import VEHICLE_KEY
from fingerprint_dag.stats.clusters import count, person_codes
from fingerprint_dag.stats.intervals import DRAWS, Interval, bootstrap
from fingerprint_dag.study.ratings.agreement import balanced_accuracy, mean, rank_correlation
from fingerprint_dag.study.ratings.inputs import BLOCKS, block_of, enough_known
from fingerprint_dag.study.ratings.model import RatingModel

SAVED = "combined"
FEWEST_TO_TRAIN = 10  # people, so that each of five folds tests on two
METRIC_NAMES = ("accuracy", "balanced_accuracy", "mean_absolute_error", "rank_correlation")
METRICS = pl.Schema(
    {"model": pl.String(), "fold": pl.String(), "units": pl.Int64(), "vehicles": pl.Int64()}
    | {f"{name}{end}": pl.Float64() for name in METRIC_NAMES for end in ("", "_low", "_high")}
)
PREDICTIONS = pl.Schema(
    dict.fromkeys((*VEHICLE_KEY, "model"), pl.String())
    | {"fold": pl.Int8(), "rating": pl.String(), "predicted": pl.String()}  # the last two are floats for numbers
)


@dataclass(frozen=True)
class RatingResult:
    predictions: pl.DataFrame = field(default_factory=PREDICTIONS.to_frame)
    metrics: pl.DataFrame = field(default_factory=METRICS.to_frame)
    model: RatingModel | None = None
    notes: list[str] = field(default_factory=list)


def train_rating_models(
    rated: pl.DataFrame, inputs: pl.DataFrame, folds: int, seed: int, excluded: Collection[str] = ()
) -> RatingResult:
    """`rated` is `RATINGS`, `inputs` those of `rating_inputs`, and `excluded` names features."""
    if rated.is_empty():
        return RatingResult()
    from fingerprint_dag.study.ratings.fitting import fit_rating_model, stratified_folds

    rows = rated.join(inputs, VEHICLE_KEY, maintain_order="left")
    left_out = {*VEHICLE_KEY, *(f"features:{name}" for name in excluded)}
    names = [name for name in inputs.columns if name not in left_out and rows[name].drop_nulls().n_unique() > 1]
    # The saved model holds each input's mean, which among a few people would be their fingerprint.
    names = [name for name in names if block_of(name) != "fingerprint" or _people_with(name, rows) >= FEWEST_TO_TRAIN]
    rows = rows.filter(enough_known(rows, names)) if names else rows.clear()
    notes = []
    if unknown := rated.height - rows.height:
        notes.append(f"{unknown:,} rated vehicles were seen too briefly for the models, which leave them out.")
    ratings, people = rows["rating"], person_codes(rows)
    if count(people) < FEWEST_TO_TRAIN or ratings.n_unique() < 2:
        reason = (
            f"No model of the rating was trained: that takes {FEWEST_TO_TRAIN} rated vehicles or people and two "
            f"different ratings, and there are {count(people)} and {ratings.n_unique()}."
        )
        return RatingResult(notes=[*notes, reason])

    blocks = {block: [name for name in names if block_of(name) == block] for block in BLOCKS}
    models: dict[str, list[str]] = {"mean" if ratings.dtype.is_numeric() else "majority": []}
    models |= {block: columns for block, columns in blocks.items() if columns} | {SAVED: names}
    fold = stratified_folds(ratings, people, min(folds, count(people)), seed)
    keyed = rows.select(*VEHICLE_KEY, fold=pl.Series(fold, dtype=pl.Int8), rating="rating", person=people)
    predictions, metrics = [], []
    for name, columns in models.items():
        parts = []
        for number in range(fold.max() + 1):
            train, test = fold != number, fold == number
            model = fit_rating_model(rows.filter(train).select(columns), ratings.filter(train), people[train], seed)
            parts.append(
                keyed.filter(test).with_columns(model=pl.lit(name), predicted=model.best_guess(rows.filter(test)))
            )
            metrics.append({"model": name, "fold": str(number), **_scores(parts[-1], bool(columns), seed, 0)})
        predictions.append(pl.concat(parts).sort(VEHICLE_KEY))
        metrics.append({"model": name, "fold": "all", **_scores(predictions[-1], bool(columns), seed, DRAWS)})
    return RatingResult(
        pl.concat(predictions).select(PREDICTIONS.names()),
        pl.DataFrame(metrics, METRICS),
        fit_rating_model(rows.select(names), ratings, people, seed),
        notes,
    )


def _people_with(name: str, rows: pl.DataFrame) -> int:
    return count(person_codes(rows.select("driver", name).drop_nulls(name)))


def _scores(predictions: pl.DataFrame, ranks: bool, seed: int, draws: int) -> dict[str, Any]:
    """With draws, intervals too. A baseline `ranks` nobody: its predictions differ only between folds."""
    rating, predicted, people = predictions["rating"], predictions["predicted"], predictions["person"].to_numpy()
    if rating.dtype.is_numeric():
        chosen = {"mean_absolute_error": mean((rating - predicted).abs().to_numpy())}
        chosen |= {"rank_correlation": rank_correlation(rating, predicted)} if ranks else {}
    else:
        right = (rating == predicted).to_numpy()
        chosen = {"accuracy": mean(right), "balanced_accuracy": balanced_accuracy(rating, right)}
    scores: dict[str, Any] = {"units": count(people), "vehicles": predictions.height}
    for name, statistic in chosen.items():
        scores |= Interval.of_draws(bootstrap(statistic, people, seed, draws)).columns(name)
    return scores
