"""The variants of an experiment, and the table that sets their classifiers beside the baseline's."""

import itertools
import json
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from fingerprint_dag.errors import UsageError
from fingerprint_dag.models.metrics import resampled_rates
from fingerprint_dag.schema import VEHICLE_KEY
from fingerprint_dag.stats.clusters import person_codes
from fingerprint_dag.stats.intervals import Interval

BASELINE = "baseline"
FOLDER = "experiments"  # in the home, with a Parquet file for each
MOST_VARIANTS = 100
EXPERIMENT = pl.Schema(
    dict.fromkeys(("experiment", "variant", "model"), pl.String())
    | dict.fromkeys(("f1", "f1_low", "f1_high", "difference", "difference_low", "difference_high"), pl.Float64())
    | {"segments": pl.Int64(), "vehicles": pl.Int64(), "aggressive_share": pl.Float64(), "note": pl.String()}
)


@dataclass(frozen=True)
class Outcome:
    """What one model made of one variant."""

    predictions: pl.DataFrame | None  # out of fold, with `driver`; None where it could not be trained
    note: str | None = None


def grid(assignments: Sequence[str]) -> dict[str, list[str]]:
    """Each variant's name and its `key=value` assignments. A repeated key gives alternatives, and several a grid."""
    choices: dict[str, dict[str, None]] = {}
    for assignment in assignments:
        key, equals, value = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise UsageError(f"--vary takes key=value, not {assignment!r}.")
        choices.setdefault(key, {})[f"{key}={value}"] = None
    if (size := math.prod(map(len, choices.values()))) > MOST_VARIANTS:
        raise UsageError(f"This grid has {size:,} variants, and the limit is {MOST_VARIANTS}. Split the experiment.")
    return {BASELINE: []} | {", ".join(each): list(each) for each in itertools.product(*choices.values())}


def experiment_table(name: str, found: Mapping[tuple[str, str], Outcome], seed: int) -> pl.DataFrame:
    """A row for each variant and model. All rows share one bootstrap over people, which pairs their differences."""
    trained = {key: outcome.predictions for key, outcome in found.items() if outcome.predictions is not None}
    people = _people(trained.values()) if trained else pl.DataFrame()
    draws = {key: _resampled_f1(predictions, people, seed) for key, predictions in trained.items()}
    rows = []
    for (variant, model), outcome in found.items():
        row: dict[str, object] = {"experiment": name, "variant": variant, "model": model, "note": outcome.note}
        if (predictions := outcome.predictions) is not None:
            row |= Interval.of_draws(draws[variant, model]).columns("f1")
            row |= {"segments": predictions.height, "vehicles": predictions.n_unique(VEHICLE_KEY)}
            row["aggressive_share"] = predictions["aggressive"].mean()
            if variant != BASELINE and (BASELINE, model) in draws:
                gains = draws[variant, model] - draws[BASELINE, model]
                row |= (Interval.of_draws(gains) if gains.any() else Interval(0, 0, 0)).columns("difference")
        rows.append(row)
    return pl.DataFrame(rows, EXPERIMENT)


def experiment_files(home: Path) -> list[Path]:
    return sorted((home / FOLDER).glob("*.parquet"))


def read_experiments(home: Path, digests: Collection[str] = ()) -> pl.DataFrame:
    """The tables of a home's experiments, one under another. Other files in their folder are passed over.

    `same_data` is whether an experiment ran on just the files with these digests.
    """
    tables = [EXPERIMENT.to_frame().with_columns(same_data=False)]
    for file in experiment_files(home):
        with suppress(pl.exceptions.PolarsError):
            table = pl.read_parquet(file, columns=EXPERIMENT.names(), glob=False)
            inputs = json.loads(pl.read_parquet_metadata(file).get("fingerprint-dag", "{}")).get("inputs", [])
            tables.append(table.with_columns(same_data={each["xxh128"] for each in inputs} == set(digests)))
    return pl.concat(tables)


def _people(tables: Iterable[pl.DataFrame]) -> pl.DataFrame:
    vehicles = pl.concat(table.select(*VEHICLE_KEY, "driver") for table in tables)
    vehicles = vehicles.group_by(VEHICLE_KEY).agg(pl.col("driver").max()).sort(VEHICLE_KEY)
    return vehicles.with_columns(person=person_codes(vehicles))


def _resampled_f1(predictions: pl.DataFrame, people: pl.DataFrame, seed: int) -> np.ndarray:
    """The macro F1, followed by that of each draw."""
    rows = predictions.join(people, VEHICLE_KEY, maintain_order="left")
    labels, chances, person = (rows[name].to_numpy() for name in ("aggressive", "probability", "person"))
    return resampled_rates(labels, chances, person, people["person"].n_unique(), seed)[1]
