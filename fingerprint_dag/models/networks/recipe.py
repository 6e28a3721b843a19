"""The two ways to train a network."""

from dataclasses import dataclass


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
