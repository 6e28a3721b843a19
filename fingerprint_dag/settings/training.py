"""How the classifiers are trained and evaluated."""

from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from fingerprint_dag.settings.group import Group


class FoldSettings(Group):
    """What every model depends on."""

    folds: int = Field(5, ge=2, le=20)
    """Cross-validation folds, split by person where `driver` is known, and otherwise by vehicle."""
    seed: int = Field(0, ge=0, lt=2**31)
    """Seeds the folds and the training."""
    fill_missing_headway: bool = False
    """Give models 1000 (feet, seconds) for missing headway statistics, as the paper does."""
    exclude_features: list[str] = Field([])
    """Features that no classifier is given. The label rule still sees them."""

    @field_validator("exclude_features")
    @classmethod
    def _in_one_order(cls, names: list[str]) -> list[str]:
        return sorted({name.strip() for name in names} - {""})


class NetworkSettings(Group):
    """What only the networks depend on: the transformer, the LSTM and your own encoders."""

    recipe: Literal["default", "paper"] = "default"
    """How the networks are trained. It gives the values of the settings below that are left empty."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where the networks are trained; `auto` takes a CUDA device if one works, and otherwise the CPU."""
    train_steps: int | None = Field(None, ge=1, le=1_000_000)
    """Optimizer steps for each fit, in place of the recipe's own number or its epochs."""
    paper_epochs: int = Field(50, ge=1, le=10_000)
    """Passes over the training segments under the paper's recipe."""
    batch_size: int | None = Field(None, ge=1, le=65_536)
    """Segments in a step."""
    learning_rate: float | None = Field(None, gt=0, le=1)
    """The peak rate under the default recipe, and the constant one under the paper's."""
    weight_decay: float | None = Field(None, ge=0, le=1)
    """Decoupled weight decay."""
    dropout: float | None = Field(None, ge=0, le=0.9)
    """The share of activations dropped in training."""
    warm_up_share: float = Field(0.05, gt=0, lt=1)
    """Under the default recipe, the share of the steps over which the learning rate rises."""
    max_gradient_norm: float = Field(1, gt=0)
    """Under the default recipe, longer gradients are cut to this length."""
    candidates_per_example: int = Field(4, ge=1, le=10)
    """Under the default recipe, examples are picked from this many times as many, mostly near a threshold."""
    context_weight: float = Field(0.01, gt=0, le=1)
    """Under the default recipe, the scale of the inputs that the label does not rest on, beside those that it does."""
    swap_share: float = Field(0.9, ge=0, le=1)
    """Under the default recipe, the share of examples that mix the sub-windows of two segments."""
    hide_share: float = Field(0.05, ge=0, le=0.5)
    """Under the default recipe, how often each optional column is hidden from an example."""
    network_width: int = Field(64, ge=4, le=1024, multiple_of=2)
    """The width of the embedding, and of the LSTM's state."""
    network_layers: int = Field(2, ge=1, le=12)
    """Encoder blocks, and LSTM layers."""
    attention_heads: int = Field(4, ge=1, le=32)
    """Attention heads in each block; they must divide `network_width`."""
    feed_forward_width: int = Field(128, ge=4, le=4096)
    """The width of each block's feed-forward layer."""

    @model_validator(mode="after")
    def _whole_heads(self) -> Self:
        if self.network_width % self.attention_heads:
            raise ValueError(f"network_width must be a multiple of attention_heads ({self.attention_heads})")
        return self


class BaselineSettings(Group):
    """What only logistic regression, the forest and boosting depend on."""

    baseline_rows: int = Field(40_000, ge=100)
    """A baseline is fitted on at most this many segments, drawn at random."""
    logistic_c: float = Field(0.1, gt=0)
    """The inverse strength of logistic regression's L2 penalty."""
    forest_trees: int = Field(8, ge=1, le=5000)
    """Trees in the random forest."""
    forest_tree_rows: int = Field(20_000, ge=10)
    """Each tree is grown on at most this many rows."""
    boosting_rounds: int = Field(50, ge=1, le=10_000)
    """Trees in gradient boosting."""
    boosting_leaves: int = Field(31, ge=2, le=1000)
    """Leaves in each of those trees."""
    boosting_learning_rate: float = Field(0.25, gt=0, le=1)
    """How much each of those trees counts."""
