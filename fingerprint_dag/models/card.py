"""All that is saved beside a model's weights."""

from typing import Any, Self

from pydantic import BaseModel

from fingerprint_dag.behaviour.labels import LabelRule
from fingerprint_dag.extensions import Extension, Requirement, required
from fingerprint_dag.models.dataset import Dataset
from fingerprint_dag.models.names import NETWORKS, own_model
from fingerprint_dag.models.networks.recipe import Recipe
from fingerprint_dag.settings import Settings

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
