"""The two ways to train a network."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    paper: bool  # cross-entropy on standardised segments at a constant rate, rather than regressing margins
    train_steps: int
    batch_size: int
    learning_rate: float
    weight_decay: float
    dropout: float
    warm_up_share: float = 0.1
    max_gradient_norm: float = 1
    network_width: int = 64
    network_layers: int = 2
    attention_heads: int = 4
    feed_forward_width: int = 128


RECIPES = {
    "default": Recipe(paper=False, train_steps=1800, batch_size=32, learning_rate=6e-3, weight_decay=0.01, dropout=0),
    # Its steps follow from the epochs and the data.
    "paper": Recipe(paper=True, train_steps=0, batch_size=64, learning_rate=1e-4, weight_decay=0, dropout=0.2),
}
