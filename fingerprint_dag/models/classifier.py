"""A fitted model with all that it needs, and the folder it is saved as."""

from abc import ABC, abstractmethod
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.behaviour.labels import LabelRule
from fingerprint_dag.behaviour.measure import Features, window_rows
from fingerprint_dag.extensions import blamed_on
from fingerprint_dag.models.card import CARD_FILE, Card
from fingerprint_dag.models.inputs import model_inputs
from fingerprint_dag.threads import side_by_side


class Classifier(ABC):
    batch_rows: int

    def __init__(self, card: Card) -> None:
        self.card, self.extensions = card, card.extensions()

    @property
    def rule(self) -> LabelRule:
        """The thresholds that the model was trained under."""
        return self.card.rule

    def inputs(self, features: Features) -> NDArray[np.float32]:
        """The features that the model was trained with, for each sub-window."""
        return model_inputs(features, self.card.features, self.extensions, self.card.sub_window_frames)

    def probabilities(self, features: Features) -> NDArray[np.float64]:
        """The probability that each row of `features.segments` is aggressive."""
        return self.predict(self.inputs(features), features.segments)

    def predict(
        self, inputs: NDArray[np.float32], segments: pl.DataFrame, windows: int | None = None
    ) -> NDArray[np.float64]:
        """The same for segments whose `first_window` is a row of `inputs`, from their first `windows` sub-windows."""
        members = window_rows(segments, windows or self.card.windows_per_segment)
        batches = [slice(first, first + self.batch_rows) for first in range(0, len(members), self.batch_rows)]
        with blamed_on(self.card.model):
            parts = side_by_side(lambda rows: self._predict(inputs[members[rows]], segments[rows]), batches)
        return np.concatenate([np.empty(0), *parts])

    def profile(self, features: Features) -> pl.DataFrame:
        """Each vehicle's `aggressive_probability`, and the `seconds_observed` that it rests on."""
        raise NotImplementedError(f"Only networks profile vehicles, and this is {self.card.model}")

    def attribute(self, features: Features, segment_rows: NDArray[np.integer] | list[int]) -> NDArray[np.float32]:
        """How much each input [segments, sub-windows, card.features] adds to the log odds of these segments."""
        raise NotImplementedError(f"Only networks attribute their verdicts, and this is {self.card.model}")

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / CARD_FILE).write_text(self.card.model_dump_json(indent=2), encoding="utf-8")
        with blamed_on(self.card.model):
            self._save_weights(folder)

    @abstractmethod
    def _predict(self, inputs: NDArray[np.float32], segments: pl.DataFrame) -> NDArray: ...

    @abstractmethod
    def _save_weights(self, folder: Path) -> None: ...
