"""A fitted model with all that it needs, and the folder it is saved as."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import BaseModel

from fingerprint_dag.behaviour.labels import LabelRule
from fingerprint_dag.behaviour.measure import Features, window_rows
from fingerprint_dag.models.dataset import model_inputs
from fingerprint_dag.models.names import NETWORKS
from fingerprint_dag.models.networks.recipe import Recipe
from fingerprint_dag.models.parallel import side_by_side
from fingerprint_dag.settings import Settings

CARD_FILE = "classifier.json"


class Card(BaseModel, frozen=True):
    """All that is saved beside the weights."""

    model: str
    rule: LabelRule
    windows_per_segment: int
    sub_window_frames: int
    fill_missing_headway: bool
    recipe: Recipe | None = None

    @classmethod
    def of(cls, model: str, rule: LabelRule, settings: Settings, recipe: Recipe | None = None) -> Self:
        return cls(
            model=model,
            rule=rule,
            windows_per_segment=settings.windows_per_segment,
            sub_window_frames=settings.sub_window_frames,
            fill_missing_headway=settings.fill_missing_headway,
            recipe=recipe,
        )


class Classifier(ABC):
    batch_rows: int

    def __init__(self, card: Card) -> None:
        self.card = card

    @property
    def rule(self) -> LabelRule:
        """The thresholds that the model was trained under."""
        return self.card.rule

    def probabilities(self, features: Features) -> NDArray[np.float64]:
        """The probability that each row of `features.segments` is aggressive."""
        return self.predict(model_inputs(features.moments), features.segments)

    def predict(
        self, inputs: NDArray[np.float32], segments: pl.DataFrame, windows: int | None = None
    ) -> NDArray[np.float64]:
        """The same for segments whose `first_window` is a row of `inputs`, from their first `windows` sub-windows."""
        members = window_rows(segments, windows or self.card.windows_per_segment)
        batches = [slice(first, first + self.batch_rows) for first in range(0, len(members), self.batch_rows)]
        parts = side_by_side(lambda rows: self._predict(inputs[members[rows]], segments[rows]), batches)
        return np.concatenate([np.empty(0), *parts])

    def profile(self, features: Features) -> pl.DataFrame:
        """Each vehicle's `aggressive_probability`, and the `seconds_observed` that it rests on."""
        raise NotImplementedError(f"Only networks profile vehicles, and this is {self.card.model}")

    def attribute(self, features: Features, segment_rows: NDArray[np.integer] | list[int]) -> NDArray[np.float32]:
        """How much each input [segments, sub-windows, 27] adds to the log odds of these segments."""
        raise NotImplementedError(f"Only networks attribute their verdicts, and this is {self.card.model}")

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / CARD_FILE).write_text(self.card.model_dump_json(indent=2), encoding="utf-8")
        self._save_weights(folder)

    @abstractmethod
    def _predict(self, inputs: NDArray[np.float32], segments: pl.DataFrame) -> NDArray: ...

    @abstractmethod
    def _save_weights(self, folder: Path) -> None: ...


def load_classifier(folder: Path) -> Classifier:
    """Load a saved model, importing only the library that it needs."""
    card = Card.model_validate_json((folder / CARD_FILE).read_bytes())
    if card.model in NETWORKS:
        from fingerprint_dag.models.networks.classifier import NetworkClassifier

        return NetworkClassifier.load(card, folder)
    from fingerprint_dag.models.baselines import Baseline

    return Baseline.load(card, folder)
