"""A fitted model, the card that is saved beside its weights, and the folder that holds both."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import BaseModel

from fingerprint_dag.behaviour.labels import LabelRule
from fingerprint_dag.behaviour.measure import Features, window_rows
from fingerprint_dag.extensions import Extension, Requirement, blamed_on, required
from fingerprint_dag.models.dataset import Dataset, model_inputs
from fingerprint_dag.models.names import NETWORKS, own_model
from fingerprint_dag.models.networks.recipe import Recipe
from fingerprint_dag.settings import Settings
from fingerprint_dag.threads import side_by_side

CARD_FILE = "classifier.json"


class Card(BaseModel, frozen=True):
    model: str
    rule: LabelRule
    windows_per_segment: int
    sub_window_frames: int
    fill_missing_headway: bool
    features: list[str]  # in the order of the inputs
    needs: list[Requirement] = []  # the user's own features and model
    recipe: Recipe | None = None  # of a network
    rotations: int = 1  # a baseline's answer is the mean over this many rotations of the sub-windows
    device: str | None = None  # where it was trained
    device_note: str | None = None  # why not on the GPU, if there seems to be one

    @classmethod
    def of(cls, model: str, dataset: Dataset, rule: LabelRule, settings: Settings, **details: Any) -> Self:
        return cls(
            model=model,
            rule=rule,
            windows_per_segment=settings.windows_per_segment,
            sub_window_frames=settings.sub_window_frames,
            fill_missing_headway=settings.fill_missing_headway,
            features=dataset.feature_names,
            needs=[*dataset.own_features, *filter(None, [own_model(model)])],
            **details,
        )

    @property
    def is_network(self) -> bool:
        return self.model in NETWORKS or any(need.kind == "encoder" for need in self.needs)

    def extensions(self) -> list[Extension]:
        """What the model needs of the user's code. It is an error if that has not been loaded."""
        return [required(need) for need in self.needs]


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
