"""The transformer and the LSTM. Shapes: B segments, T sub-windows, F features, D the network's width."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fingerprint_dag.models.recipe import Recipe

FEATURES = 27
CRITERIA = 3


class Dropout(nn.Module):
    """Dropout with a random stream of its own on the CPU, where fits share a process and torch's is slow."""

    def __init__(self, share: float, random: np.random.Generator) -> None:
        super().__init__()
        self.share, self.random = share, random

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.share):
            return x
        if x.is_cuda:
            return functional.dropout(x, self.share)
        draws = self.random.bit_generator.random_raw(x.numel() // 4 + 1).view(np.uint16)[: x.numel()]
        kept = (draws >= round(self.share * 2**16)) * np.float32(1 / (1 - self.share))
        return x * torch.from_numpy(kept).view(x.shape)


class Block(nn.Module):
    def __init__(self, recipe: Recipe, drop: Dropout) -> None:
        super().__init__()
        width, wide = recipe.network_width, recipe.feed_forward_width
        self.heads, self.drop = recipe.attention_heads, drop
        self.attention_norm, self.feed_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.project, self.merge = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.widen, self.narrow = nn.Linear(width, wide), nn.Linear(wide, width)

    def forward(self, x: Tensor) -> Tensor:  # [B, T, D]
        projected = self.project(self.attention_norm(x)).unflatten(2, (3, self.heads, -1))
        query, key, value = (part.transpose(1, 2) for part in projected.unbind(2))  # [B, heads, T, D / heads]
        if self.training and self.drop.share:
            attended = self.drop((query @ key.mT * query.shape[-1] ** -0.5).softmax(-1)) @ value
        else:
            attended = functional.scaled_dot_product_attention(query, key, value)
        x = x + self.drop(self.merge(attended.transpose(1, 2).flatten(2)))
        return x + self.drop(self.narrow(self.drop(self.widen(self.feed_norm(x)).relu())))


class Transformer(nn.Module):
    positions: Tensor

    def __init__(self, recipe: Recipe, windows: int, drop: Dropout) -> None:
        super().__init__()
        angles = torch.arange(windows)[:, None] * 10_000 ** -(
            torch.arange(0, recipe.network_width, 2) / recipe.network_width
        )
        self.register_buffer("positions", torch.stack([angles.sin(), angles.cos()], -1).flatten(1), persistent=False)
        self.blocks = nn.Sequential(*(Block(recipe, drop) for _ in range(recipe.network_layers)))

    def forward(self, x: Tensor) -> Tensor:  # [B, T, D]
        return self.blocks(x + self.positions[: x.shape[1]])


class Lstm(nn.Module):
    def __init__(self, recipe: Recipe, windows: int, drop: Dropout) -> None:
        super().__init__()
        width = recipe.network_width
        self.drop = drop
        self.layers = nn.ModuleList(nn.LSTM(width, width, batch_first=True) for _ in range(recipe.network_layers))

    def forward(self, x: Tensor) -> Tensor:  # [B, T, D]
        for layer in self.layers:
            x = x + self.drop(layer(x)[0])
        return x


ENCODERS = {"transformer": Transformer, "lstm": Lstm}


class Network(nn.Module):
    """Scaler, embedding, encoder, mean pooling and a dense head."""

    fill: Tensor
    centre: Tensor
    spread: Tensor
    calibration: Tensor

    def __init__(self, name: str, recipe: Recipe, windows: int, seed: int = 0) -> None:
        super().__init__()
        width, self.paper = recipe.network_width, recipe.paper
        drop = Dropout(recipe.dropout, np.random.default_rng(seed))
        self.register_buffer("fill", torch.full((FEATURES,), torch.nan))
        self.register_buffer("centre", torch.zeros(FEATURES))
        self.register_buffer("spread", torch.ones(FEATURES))
        self.register_buffer("calibration", torch.tensor([[10.0] * CRITERIA, [0.0] * CRITERIA]).repeat(windows, 1, 1))
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            self.embed = nn.Linear(FEATURES if self.paper else 2 * FEATURES, width)
            self.encoder = ENCODERS[name](recipe, windows, drop)
            self.head = nn.Sequential(
                nn.Linear(width, width), nn.ReLU(), drop, nn.Linear(width, 2 if self.paper else CRITERIA)
            )

    def scale(self, features: Tensor) -> Tensor:  # [B, T, F], NaN where null
        scaled = (torch.where(features.isnan(), self.fill, features) - self.centre) / self.spread
        if self.paper:
            return scaled.nan_to_num(0)
        return torch.cat([(3 * (scaled.nan_to_num(0) / 3).asinh()).clamp(-10, 10), scaled.isnan()], -1)

    def forward(self, scaled: Tensor) -> Tensor:
        return self.head(self.encoder(self.embed(scaled)).mean(1))

    def log_odds(self, scaled: Tensor) -> Tensor:  # [B]
        outputs = self(scaled)
        if self.paper:
            return outputs[:, 1] - outputs[:, 0]
        slope, intercept = self.calibration[scaled.shape[1] - 1]
        return (outputs * slope + intercept).logsumexp(1)
