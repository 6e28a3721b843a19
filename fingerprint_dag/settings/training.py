from typing import Literal

from pydantic import Field

from fingerprint_dag.settings.group import Group


class FoldSettings(Group):
    """What every model depends on."""

    folds: int = Field(5, ge=2, le=20)
    """Cross-validation folds, split by vehicle."""
    seed: int = Field(0, ge=0, lt=2**31)
    """Seeds the folds and the training."""


class NetworkSettings(Group):
    """What only the transformer and the LSTM depend on."""

    recipe: Literal["default", "paper"] = "default"
    """How the networks are trained."""


class BaselineSettings(Group):
    """What only logistic regression, the forest and boosting depend on."""
