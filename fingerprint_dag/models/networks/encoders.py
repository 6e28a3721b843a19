"""The transformer's encoder, and the LSTM's. Shapes: B segments, T sub-windows, D the network's width."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fingerprint_dag.models.networks.recipe import Recipe

DISTINCT_MASKS = 2**16


class Dropout(nn.Module):
    """On the CPU, a mask is a random stretch of one long row of draws.

    Fresh draws would take a third of each step, and torch's random stream is shared by the fits in a process.
    """

    def __init__(self, share: float, seed: int) -> None:
        super().__init__()
        self.share, self.random, self.draws = share, np.random.default_rng(seed), torch.empty(0)

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.share):
            return x
        if x.is_cuda:
            return functional.dropout(x, self.share)
        size = x.numel()
        if len(self.draws) < size + DISTINCT_MASKS:
            kept = self.random.random(size + DISTINCT_MASKS) >= self.share
            self.draws = torch.from_numpy(kept / (1 - self.share)).float()
        first = int(self.random.integers(DISTINCT_MASKS))
        return x * self.draws[first : first + size].view(x.shape)


class Block(nn.Module):
    """What `nn.TransformerEncoderLayer(norm_first=True)` computes."""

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
        scores = query @ key.mT * query.shape[-1] ** -0.5
        # Over a dozen keys, softmax is 14 times as fast along the first axis, and this beats fused attention.
        attended = self.drop(scores.movedim(-1, 0).softmax(0)).movedim(0, -1).contiguous() @ value
        x = x + self.drop(self.merge(attended.transpose(1, 2).flatten(2)))
        return x + self.drop(self.narrow(self.drop(self.widen(self.feed_norm(x)).relu())))


class Transformer(nn.Module):
    positions: Tensor

    def __init__(self, recipe: Recipe, windows: int, drop: Dropout) -> None:
        super().__init__()
        self.register_buffer("positions", positional_encoding(windows, recipe.network_width))
        self.blocks = nn.Sequential(*(Block(recipe, drop) for _ in range(recipe.network_layers)))

    def forward(self, x: Tensor) -> Tensor:  # [B, T, D]
        return self.blocks(x + self.positions[: x.shape[1]])


class Lstm(nn.Module):
    """Each layer adds to its input, as the transformer's blocks do."""

    def __init__(self, recipe: Recipe, drop: Dropout) -> None:
        super().__init__()
        width, self.drop = recipe.network_width, drop
        self.layers = nn.ModuleList(nn.LSTM(width, width, batch_first=True) for _ in range(recipe.network_layers))

    def forward(self, x: Tensor) -> Tensor:  # [B, T, D]
        for layer in self.layers:
            x = x + self.drop(layer(x)[0])
        return x


def positional_encoding(windows: int, width: int) -> Tensor:  # [T, D]
    angles = torch.arange(windows)[:, None] * 10_000 ** -(torch.arange(0, width, 2) / width)
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)
