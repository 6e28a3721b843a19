"""The encoder: a window of driving to a fingerprint."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fingerprint_dag.fingerprints.signals import DIMENSIONS, RATE_HZ

CHANNELS = 13
LEVELS = 2  # the first channels, speed and gap, are also given as departures from the window's mean
MOTION = [3, 4, 5, 7, 14]  # acceleration, jerk, opening speed, the leader's acceleration, and the gap's departure
WIDTH, EXPANDED, JOINED = 64, 96, 192
TINY = 1e-3


class Gated(nn.Module):
    """A SwiGLU layer. Its products find covariances, and so gains and delays, in few steps of training."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.value, self.gate = nn.Linear(inputs, outputs), nn.Linear(inputs, outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.value(x) * F.silu(self.gate(x))


class Convolution(nn.Module):
    """A gated, dilated convolution of three taps, which also sees the window's mean."""

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.dilation = 3**depth
        self.context = nn.Linear(width, width, bias=False)
        self.mix, self.out = Gated(3 * width, width), nn.Linear(width, width, bias=False)

    def forward(self, x: Tensor) -> Tensor:  # (window, second, width)
        taps = torch.cat([_delayed(x, self.dilation), x, _delayed(x, -self.dilation)], dim=-1)
        return self.out(self.mix(taps)) + self.context(x.mean(1, keepdim=True))


class Attention(nn.Module):
    """A transformer block, with linear biases for distance (ALiBi) so that it takes any length."""

    HEADS = 4
    lags_and_slopes: Tensor

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        # Each head is centred on its own lag, or it could not tell before from after.
        self.register_buffer("lags_and_slopes", torch.tensor([[-1, 1, -3, 0], [1, 1, 0.3, 0.02]]), persistent=False)
        self.project, self.merge = nn.Linear(width, 3 * width), nn.Linear(width, width, bias=False)
        self.mix, self.out = Gated(width, width), nn.Linear(width, width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        time = torch.arange(x.shape[1], device=x.device)
        lags, slopes = self.lags_and_slopes[..., None, None]
        bias = -slopes * (time - time[:, None] - lags).abs()
        query, key, value = self.project(x).unflatten(-1, (3, self.HEADS, -1)).permute(2, 0, 3, 1, 4)
        seen = self.merge(F.scaled_dot_product_attention(query, key, value, bias[None]).transpose(1, 2).flatten(2))
        return seen + self.out(self.mix(x + seen))


class Recurrence(nn.Module):
    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.gru = nn.GRU(width, width, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.gru(x)[0]


BLOCKS: dict[str, Callable[[int, int], nn.Module]] = {
    "convolution": Convolution,
    "transformer": Attention,
    "gru": Recurrence,
}


class Covariances(nn.Module):
    """Second-order pooling of learnt filters: their powers are a spectrum, and their correlations show delays."""

    FILTERS, TAPS, OUTPUTS = 24, 3 * RATE_HZ, 88
    motion: Tensor

    def __init__(self) -> None:
        super().__init__()
        # Not among the saved weights, so it is made even where those are only placeholders.
        self.register_buffer("motion", torch.tensor(MOTION, device="cpu"), persistent=False)
        self.filters = nn.Linear(len(MOTION) * self.TAPS, self.FILTERS, bias=False)
        self.pairs = nn.Linear(self.FILTERS * (self.FILTERS - 1) // 2, self.OUTPUTS - self.FILTERS)

    def forward(self, x: Tensor) -> Tensor:  # (window, sample, channel)
        filtered = self.filters(x[..., self.motion].unfold(1, self.TAPS, 2).flatten(2))
        filtered = filtered - filtered.mean(1, keepdim=True)
        covariance = filtered.mT @ filtered / filtered.shape[1]
        deviation = (covariance.diagonal(dim1=1, dim2=2) + TINY).sqrt()
        correlation = covariance / (deviation[:, None] * deviation[..., None])
        row, column = torch.triu_indices(self.FILTERS, self.FILTERS, 1, device=x.device)
        return torch.cat([deviation.log() + 1, self.pairs(2 * correlation[:, row, column])], dim=-1)


class Encoder(nn.Module):
    def __init__(self, block: str = "convolution") -> None:
        super().__init__()
        self.stem = Gated(2 * RATE_HZ * (CHANNELS + LEVELS), WIDTH)
        self.blocks = nn.ModuleList(nn.Sequential(nn.LayerNorm(WIDTH), BLOCKS[block](WIDTH, depth)) for depth in (0, 1))
        self.expand, self.covariances = Gated(WIDTH, EXPANDED), Covariances()
        self.join = nn.Linear(CHANNELS + 2 * WIDTH + EXPANDED + Covariances.OUTPUTS, JOINED)
        self.head = nn.Sequential(nn.LayerNorm(JOINED), Gated(JOINED, JOINED), nn.Linear(JOINED, JOINED))
        self.fingerprint = nn.Linear(JOINED, DIMENSIONS)

    def forward(self, x: Tensor) -> Tensor:  # (window, sample, channel), whole seconds of it
        means = x.mean(1)
        x = torch.cat([x, 4 * torch.tanh(x[..., :LEVELS] - means[:, None, :LEVELS])], dim=-1)
        seconds = x.reshape(len(x), x.shape[1] // RATE_HZ, -1)  # (window, second, its samples)
        seconds = self.stem(torch.cat([seconds[:, :-1], seconds[:, 1:]], dim=-1))
        for block in self.blocks:
            seconds = seconds + block(seconds)
        usual = seconds.mean(1)
        spread = ((seconds - usual[:, None]).square().mean(1) + TINY).log() / 2 + 0.5
        joined = self.join(torch.cat([means, usual, spread, self.expand(seconds).mean(1), self.covariances(x)], dim=-1))
        return self.fingerprint(joined + self.head(joined))  # (window, DIMENSIONS)


def _delayed(x: Tensor, seconds: int) -> Tensor:
    return F.pad(x, (0, 0, seconds, -seconds))
