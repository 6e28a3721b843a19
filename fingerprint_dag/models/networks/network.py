"""The whole network. Shapes: B segments, T sub-windows, F features, D the network's width."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from fingerprint_dag.models.networks.encoders import Dropout, Lstm, Transformer
from fingerprint_dag.models.networks.recipe import Recipe

FEATURES = 27
CRITERIA = 3
EVIDENCE = 4 + 3 * FEATURES
SOFT_LIMIT = 12  # scaled inputs are nearly linear in the features, and stay within this


class Network(nn.Module):
    """Scaler, embedding, encoder, mean pooling and a dense head.

    The paper's head gives a score to each class. Ours gives the margin to each of the three thresholds, and
    `calibration` turns that into a probability for any number of sub-windows seen.
    """

    fill: Tensor
    centre: Tensor
    spread: Tensor
    emphasis: Tensor
    calibration: Tensor

    def __init__(self, name: str, recipe: Recipe, windows: int, seed: int = 0) -> None:
        super().__init__()
        width, outputs, drop = recipe.network_width, 2 if recipe.paper else CRITERIA, Dropout(recipe.dropout, seed)
        self.paper = recipe.paper
        self.register_buffer("fill", torch.full((FEATURES,), torch.nan))
        self.register_buffer("centre", torch.zeros(FEATURES))
        self.register_buffer("spread", torch.ones(FEATURES))
        self.register_buffer("emphasis", torch.ones(FEATURES))
        self.register_buffer("calibration", torch.zeros(windows, CRITERIA, EVIDENCE))
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            self.embed = nn.Linear(FEATURES if self.paper else 2 * FEATURES, width)
            self.encoder = Lstm(recipe, drop) if name == "lstm" else Transformer(recipe, windows, drop)
            self.dense = nn.Sequential(nn.Linear(width, width), nn.ReLU(), drop, nn.Linear(width, outputs))
            self.direct = None if self.paper else nn.Linear(width, outputs)
        self.embed.weight.data[:, FEATURES:] = 0  # so that a null of a kind never met in training adds nothing

    def scale(self, features: Tensor) -> Tensor:
        """From [B, T, F] with NaN for null. Our recipe appends which were null: [B, T, 2 F]."""
        scaled = (torch.where(features.isnan(), self.fill, features) - self.centre) / self.spread
        known = scaled.nan_to_num(0)
        if self.paper:
            return known
        limited = known * (1 + (known / SOFT_LIMIT).square()).rsqrt()
        return torch.cat([limited * self.emphasis, scaled.isnan() * self.emphasis], -1)

    def forward(self, scaled: Tensor) -> Tensor:  # [B, 2 or 3]
        return self.head(self.encoder(self.embed(scaled)).mean(1))

    def head(self, pooled: Tensor) -> Tensor:
        return self.dense(pooled) if self.direct is None else 0.3 * (self.dense(pooled) + self.direct(pooled))

    def evidence(self, scaled: Tensor, offsets: Tensor) -> Tensor:
        """For each criterion: 1, its margin so far, its margin lately, and the context. [B, 3, EVIDENCE]"""
        encoded = self.encoder(self.embed(scaled))
        so_far, lately = (self.head(part) + offsets for part in (encoded.mean(1), encoded[:, -1]))
        margins = [torch.ones_like(so_far), so_far.clamp(-1, 1), (2 * so_far).tanh(), (2 * lately).tanh()]
        inputs = (scaled / self.emphasis.repeat(2)).tanh()
        context = torch.cat([inputs.mean(1), inputs[:, -1, :FEATURES]], 1)
        return torch.cat([torch.stack(margins, -1), context[:, None].expand(-1, CRITERIA, -1)], -1)

    def log_odds(self, scaled: Tensor, offsets: Tensor) -> Tensor:
        """That a segment which begins with these sub-windows is aggressive. [B]"""
        if self.paper:
            return self(scaled).diff()[:, 0]
        by_criterion = (self.evidence(scaled, offsets) * self.calibration[scaled.shape[1] - 1]).sum(-1)
        surprise = functional.softplus(by_criterion).sum(1).clamp(min=1e-300)  # -log P(none is met)
        return surprise + (-(-surprise).expm1()).log()

    def fit_scaler(self, windows: NDArray[np.float32], fill: NDArray[np.float32]) -> None:
        """From training sub-windows [N, F]. A feature that is absent or constant there is ignored from then on."""
        self.fill[:] = torch.from_numpy(fill)
        for feature, column in enumerate(np.where(np.isnan(windows), fill, windows).T):
            known = column[~np.isnan(column)].astype(np.float64)
            if not len(known):
                centre, spread = np.nan, np.inf
            elif self.paper:
                centre, spread = known.mean(), known.std()
            else:
                # Headways have tails that make a standard deviation useless. 2.56 of them span these deciles.
                low, centre, high = np.percentile(known, [10, 50, 90])
                spread = (high - low) / 2.56 or np.ptp(known) / 4
            self.centre[feature], self.spread[feature] = centre, spread or np.inf
