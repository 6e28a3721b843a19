"""A fitted model of a rating: linear in its inputs, and saved as plain numbers."""

from pathlib import Path
from typing import Self

import numpy as np
import polars as pl
from pydantic import BaseModel

from fingerprint_dag.errors import unless_damaged
from fingerprint_dag.stats import Floats
from fingerprint_dag.study.ratings.inputs import enough_known

FILE = "rating_model.json"
LARGEST_STANDARD_SCORE = 4  # one wild input must not decide a prediction


class Scaler(BaseModel, frozen=True):
    inputs: list[str]
    means: list[float]
    deviations: list[float]

    @classmethod
    def fit(cls, inputs: pl.DataFrame) -> Self:
        """For those columns that vary."""
        varying = [column for column in inputs if column.count() > 1 and column.std() > 1e-9]  # type: ignore[operator]
        return cls(
            inputs=[column.name for column in varying],
            means=[column.mean() for column in varying],
            deviations=[column.std() for column in varying],
        )

    def apply(self, inputs: pl.DataFrame) -> Floats:
        """Standard scores, with 0 for what is unknown."""
        values = inputs.select(self.inputs).to_numpy().reshape(inputs.height, len(self.inputs))
        standard = np.nan_to_num((values - self.means) / self.deviations)
        return np.clip(standard, -LARGEST_STANDARD_SCORE, LARGEST_STANDARD_SCORE)


class RatingModel(BaseModel, frozen=True):
    """It holds no vehicle's id, rating or fingerprint."""

    scaler: Scaler
    classes: list[str] | None  # None where the rating is a number
    coefficients: list[list[float]]  # [inputs, outputs]: an output is a class's logit, or the number
    intercepts: list[float]
    bounds: tuple[float, float] | None  # of the numbers that were rated

    def outputs(self, inputs: pl.DataFrame) -> Floats:
        weights = np.reshape(self.coefficients, (len(self.scaler.inputs), len(self.intercepts)))
        return self.scaler.apply(inputs) @ weights + self.intercepts

    def best_guess(self, inputs: pl.DataFrame) -> pl.Series:
        outputs = self.outputs(inputs)
        if self.classes is None:
            return pl.Series(np.clip(outputs[:, 0], *self.bounds or (None, None)))
        return pl.Series(self.classes).gather(outputs.argmax(axis=1))

    def predict(self, inputs: pl.DataFrame) -> pl.DataFrame:
        """Row for row: `predicted_rating`, and for classes its `rating_probability`. Null with too little known."""
        absent = [name for name in self.scaler.inputs if name not in inputs.columns]
        inputs = inputs.with_columns(pl.lit(None, pl.Float64).alias(name) for name in absent)
        predictions = pl.DataFrame({"predicted_rating": self.best_guess(inputs)})
        if self.classes is not None:
            logits = self.outputs(inputs)
            odds = np.exp(logits - logits.max(axis=1, keepdims=True))
            predictions = predictions.with_columns(rating_probability=1 / odds.sum(axis=1))
        return predictions.select(pl.when(enough_known(inputs, self.scaler.inputs)).then(pl.all()).name.keep())

    def save(self, folder: Path) -> None:
        (folder / FILE).write_text(self.model_dump_json(), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        """None where the folder's model was trained with no ratings."""
        with unless_damaged(folder / FILE, "Copy the model again, or delete that file."):
            return cls.model_validate_json((folder / FILE).read_bytes()) if (folder / FILE).exists() else None
