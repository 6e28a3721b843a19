"""The networks. Shapes: B segments, T sub-windows, F features, D the network's width."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from fingerprint_dag.models.networks.recipe import Recipe

CRITERION_COUNT = 3  # of the label rule
MARGIN_TERMS = 4  # the first columns of the evidence
SOFT_LIMIT = 12  # scaled inputs are nearly linear in the features, and stay within this
OUTPUT_SCALE = 0.3  # the size of a typical margin
EMBEDDING_BIAS = 2  # a large constant in every token keeps layer normalisation nearly linear, which speeds up learning
POSITION_SCALE = 0.05  # the label ignores order, and a faint encoding lets the start of a segment pass for a whole one

NewEncoder = Callable[[Recipe, int], nn.Module]  # from the recipe and T, to a module that keeps the shape [B, T, D]


class EncoderBlock(nn.Module):
    """A pre-norm encoder block, with dropout on what each part adds."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        width, wide = recipe.network_width, recipe.feed_forward_width
        self.heads, self.drop = recipe.attention_heads, nn.Dropout(recipe.dropout)
        self.attention_norm, self.feed_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.project, self.merge = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.widen, self.narrow = nn.Linear(width, wide), nn.Linear(wide, width)

    def forward(self, x: Tensor) -> Tensor:  # [B, T, D]
        projected = self.project(self.attention_norm(x)).unflatten(2, (3, self.heads, -1))
        query, key, value = (part.transpose(1, 2) for part in projected.unbind(2))  # [B, heads, T, D / heads]
        attended = functional.scaled_dot_product_attention(query, key, value)
        x = x + self.drop(self.merge(attended.transpose(1, 2).flatten(2)))
        return x + self.drop(self.narrow(self.widen(self.feed_norm(x)).relu_()))


class Transformer(nn.Module):
    positions: Tensor

    def __init__(self, recipe: Recipe, windows: int) -> None:
        super().__init__()
        self.register_buffer("positions", positional_encoding(windows, recipe.network_width))
        self.blocks = nn.Sequential(*(EncoderBlock(recipe) for _ in range(recipe.network_layers)))

    def forward(self, x: Tensor) -> Tensor:  # [B, T, D]
        return self.blocks(x + self.positions[: x.shape[1]])


class Lstm(nn.Module):
    """Each layer adds to its input, as the transformer's blocks do."""

    def __init__(self, recipe: Recipe, windows: int) -> None:
        super().__init__()
        width, self.drop = recipe.network_width, nn.Dropout(recipe.dropout)
        self.layers = nn.ModuleList(nn.LSTM(width, width, batch_first=True) for _ in range(recipe.network_layers))

    def forward(self, x: Tensor) -> Tensor:  # [B, T, D]
        for layer in self.layers:
            x = x + self.drop(layer(x)[0])
        return x


ENCODERS: dict[str, NewEncoder] = {"transformer": Transformer, "lstm": Lstm}


class Network(nn.Module):
    """The paper's network: a scaler, a linear embedding, an encoder, mean pooling and a dense head for two classes."""

    inputs_per_feature, outputs = 1, 2
    fill: Tensor
    centre: Tensor
    spread: Tensor

    def __init__(self, encoder: NewEncoder, recipe: Recipe, windows: int, features: int) -> None:
        super().__init__()
        self.features, width = features, recipe.network_width
        self.register_buffer("fill", torch.full((features,), torch.nan))
        self.register_buffer("centre", torch.zeros(features))
        self.register_buffer("spread", torch.ones(features))
        self.embed = nn.Linear(self.inputs_per_feature * features, width)
        self.encoder = encoder(recipe, windows)
        self.dense = nn.Sequential(
            nn.Linear(width, width), nn.ReLU(), nn.Dropout(recipe.dropout), nn.Linear(width, self.outputs)
        )

    def scale(self, features: Tensor) -> Tensor:
        """From [B, T, F] with NaN for null, which becomes the centre."""
        return self._standardised(features).nan_to_num(0)

    def encode(self, scaled: Tensor) -> Tensor:  # [B, T, D]
        return self.encoder(self.embed(scaled))

    def head(self, pooled: Tensor) -> Tensor:  # [B, outputs]
        return self.dense(pooled)

    def forward(self, scaled: Tensor) -> Tensor:  # [B, outputs]
        return self.head(self.encode(scaled).mean(1))

    def log_odds(self, scaled: Tensor, offsets: Tensor) -> Tensor:
        """That a segment which begins with these sub-windows is aggressive. [B]"""
        return self(scaled).diff()[:, 0]

    def fit_scaler(self, windows: NDArray[np.float32], fill: NDArray[np.float32]) -> None:
        """From training sub-windows [N, F]. A feature that is absent or constant there is ignored from then on."""
        self.fill[:] = torch.from_numpy(fill)
        for feature, column in enumerate(np.where(np.isnan(windows), fill, windows).T):
            known = column[~np.isnan(column)].astype(np.float64)
            centre, spread = self._centre_and_spread(known) if len(known) else (np.nan, np.inf)
            self.centre[feature], self.spread[feature] = centre, spread or np.inf

    def _centre_and_spread(self, values: NDArray[np.float64]) -> tuple[float, float]:
        return values.mean(), values.std()

    def _standardised(self, features: Tensor) -> Tensor:
        return (torch.where(features.isnan(), self.fill, features) - self.centre) / self.spread


class MarginNetwork(Network):
    """The same under our recipe. It is told which inputs were null, and gives the margin to each threshold.

    `calibration` turns the margins into a probability, for any number of sub-windows seen.
    """

    inputs_per_feature, outputs = 2, CRITERION_COUNT
    emphasis: Tensor
    calibration: Tensor

    def __init__(self, encoder: NewEncoder, recipe: Recipe, windows: int, features: int) -> None:
        super().__init__(encoder, recipe, windows, features)
        self.register_buffer("emphasis", torch.ones(features))
        self.register_buffer("calibration", torch.zeros(windows, CRITERION_COUNT, MARGIN_TERMS + 3 * features))
        self.direct = nn.Linear(recipe.network_width, CRITERION_COUNT)
        nn.init.zeros_(self.embed.weight[:, features:])  # so that a null of a kind never met in training adds nothing
        if isinstance(self.encoder, Transformer):
            nn.init.uniform_(self.embed.bias, -EMBEDDING_BIAS, EMBEDDING_BIAS)
            self.encoder.positions *= POSITION_SCALE

    def scale(self, features: Tensor) -> Tensor:  # [B, T, 2 F]
        scaled = self._standardised(features)
        known = scaled.nan_to_num(0)
        limited = known * (1 + (known / SOFT_LIMIT).square()).rsqrt()
        return torch.cat([limited * self.emphasis, scaled.isnan() * self.emphasis], -1)

    def head(self, pooled: Tensor) -> Tensor:
        return OUTPUT_SCALE * (self.dense(pooled) + self.direct(pooled))

    def evidence(self, scaled: Tensor, offsets: Tensor) -> Tensor:
        """For each criterion: 1, its margin so far, its margin lately, and the context. [B, 3, 4 + 3 F]"""
        encoded = self.encode(scaled)
        so_far, lately = (self.head(part) + offsets for part in (encoded.mean(1), encoded[:, -1]))
        margins = [torch.ones_like(so_far), so_far.clamp(-1, 1), (2 * so_far).tanh(), (2 * lately).tanh()]
        inputs = (scaled / self.emphasis.repeat(2)).tanh()
        context = torch.cat([inputs.mean(1), inputs[:, -1, : self.features]], 1)
        return torch.cat([torch.stack(margins, -1), context[:, None].expand(-1, CRITERION_COUNT, -1)], -1)

    def log_odds(self, scaled: Tensor, offsets: Tensor) -> Tensor:
        by_criterion = (self.evidence(scaled, offsets) * self.calibration[scaled.shape[1] - 1]).sum(-1)
        hazard = functional.softplus(by_criterion.double()).sum(1).clamp(min=1e-300)  # -log P(none is met)
        return hazard + (-(-hazard).expm1()).log()

    def _centre_and_spread(self, values: NDArray[np.float64]) -> tuple[float, float]:
        # Headways have tails that make a standard deviation useless. 2.56 of them span these deciles.
        low, centre, high = np.percentile(values, [10, 50, 90])
        return centre, (high - low) / 2.56 or np.ptp(values) / 4


def positional_encoding(windows: int, width: int) -> Tensor:  # [T, D]
    angles = torch.arange(windows)[:, None] * 10_000 ** -(torch.arange(0, width, 2) / width)
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)
