"""The two ways to train a network, and for how long."""

from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from fingerprint_dag.settings import Settings

# Our recipe's steps grow slowly with the training segments, since only many can show the gain from more.
STEP_RANGE = (350, 900)
STEPS_PER_FOURTH_ROOT = 57
LSTM_STEP_SHARE = 0.6  # it is only there for comparison


@dataclass(frozen=True)
class Recipe:
    """Saved models hold one, so every field has a default."""

    paper: bool = False  # cross-entropy on standardised segments at a constant rate, rather than regressing margins
    train_steps: int = 0  # 0 until it is known how much data there is
    batch_size: int = 32
    learning_rate: float = 8e-3
    weight_decay: float = 0.01
    dropout: float = 0
    warm_up_share: float = 0.05
    max_gradient_norm: float = 1
    network_width: int = 64
    network_layers: int = 2
    attention_heads: int = 4
    feed_forward_width: int = 128


RECIPES = {
    "default": Recipe(),
    "paper": Recipe(paper=True, batch_size=64, learning_rate=1e-4, weight_decay=0, dropout=0.2),
}


def recipe_of(name: str, settings: "Settings", segments: int) -> Recipe:
    """The named recipe for so many training segments, with whatever the settings change."""
    recipe = RECIPES[settings.recipe]
    recipe = replace(recipe, **settings.model_dump(include=set(asdict(recipe)), exclude_none=True))
    if recipe.paper:
        steps = -(-settings.paper_epochs * segments // recipe.batch_size)
    else:
        steps = round(
            np.clip(STEPS_PER_FOURTH_ROOT * segments**0.25, *STEP_RANGE) * (LSTM_STEP_SHARE if name == "lstm" else 1)
        )
    return replace(recipe, train_steps=recipe.train_steps or steps)
