"""The encoder: a window of driving to a fingerprint."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fingerprint_dag.fingerprints.signals import DIMENSIONS, RATE_HZ

MOTION_CHANNELS, CONTROL_CHANNELS = 13, 17
LEVELS = 2  # a tower's first channels are also given as departures from the window's mean, after the others
# The channels whose covariances are pooled.
MOTION_PAIRED = [3, 4, 5, 7, 14]  # acceleration, jerk, opening speed, the leader's acceleration, the gap's departure
CONTROLS_PAIRED = [3, 4, 5, 6, 7, 17]  # acceleration, the changes of four controls, the pedal's departure
JOINED = 192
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


class Covariances(nn.Module):
    """Second-order pooling of learnt filters: their powers are a spectrum, and their correlations show delays."""

    FILTERS, TAPS, OUTPUTS = 24, 3 * RATE_HZ, 88
    paired: Tensor

    def __init__(self, paired: list[int]) -> None:
        super().__init__()
        # Not among the saved weights, so it is made even where those are only placeholders.
        self.register_buffer("paired", torch.tensor(paired, device="cpu"), persistent=False)
        self.filters = nn.Linear(len(paired) * self.TAPS, self.FILTERS, bias=False)
        self.pairs = nn.Linear(self.FILTERS * (self.FILTERS - 1) // 2, self.OUTPUTS - self.FILTERS)

    def forward(self, x: Tensor) -> Tensor:  # (window, sample, channel)
        filtered = self.filters(x[..., self.paired].unfold(1, self.TAPS, 2).flatten(2))
        filtered = filtered - filtered.mean(1, keepdim=True)
        covariance = filtered.mT @ filtered / filtered.shape[1]
        deviation = (covariance.diagonal(dim1=1, dim2=2) + TINY).sqrt()
        correlation = covariance / (deviation[:, None] * deviation[..., None])
        row, column = torch.triu_indices(self.FILTERS, self.FILTERS, 1, device=x.device)
        return torch.cat([deviation.log() + 1, self.pairs(2 * correlation[:, row, column])], dim=-1)


class Tower(nn.Module):
    """Some of a window's channels, filtered and pooled over time."""

    def __init__(self, channels: int, paired: list[int], width: int, depths: int) -> None:
        super().__init__()
        expanded = 3 * width // 2
        self.stem = Gated(2 * RATE_HZ * (channels + LEVELS), width)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(width), Convolution(width, depth)) for depth in range(depths)
        )
        self.expand, self.covariances = Gated(width, expanded), Covariances(paired)
        self.join = nn.Linear(channels + 2 * width + expanded + Covariances.OUTPUTS, JOINED)

    def pooled(self, x: Tensor) -> Tensor:  # (window, sample, channel), whole seconds of it
        means = x.mean(1)
        x = torch.cat([x, 4 * torch.tanh(x[..., :LEVELS] - means[:, None, :LEVELS])], dim=-1)
        seconds = x.reshape(len(x), x.shape[1] // RATE_HZ, -1)  # (window, second, its samples)
        seconds = self.stem(torch.cat([seconds[:, :-1], seconds[:, 1:]], dim=-1))
        for block in self.blocks:
            seconds = seconds + block(seconds)
        usual = seconds.mean(1)
        spread = ((seconds - usual[:, None]).square().mean(1) + TINY).log() / 2 + 0.5
        return self.join(torch.cat([means, usual, spread, self.expand(seconds).mean(1), self.covariances(x)], dim=-1))


class Encoder(Tower):
    """A tower for the motion, and a smaller one that is used only where there are controls."""

    def __init__(self, with_controls: bool = True) -> None:
        super().__init__(MOTION_CHANNELS, MOTION_PAIRED, width=64, depths=2)
        self.controls = Tower(CONTROL_CHANNELS, CONTROLS_PAIRED, width=48, depths=1) if with_controls else None
        self.head = nn.Sequential(nn.LayerNorm(JOINED), Gated(JOINED, JOINED), nn.Linear(JOINED, JOINED))
        self.fingerprint = nn.Linear(JOINED, DIMENSIONS)

    def forward(self, x: Tensor) -> Tensor:  # (window, sample, channel)
        return self.fingerprint(self.hidden(x))  # (window, DIMENSIONS)

    def hidden(self, x: Tensor) -> Tensor:
        joined = self.pooled(x[..., :MOTION_CHANNELS])
        if self.controls and x.shape[-1] > MOTION_CHANNELS:
            joined = joined + self.controls.pooled(x[..., MOTION_CHANNELS:])
        return joined + self.head(joined)  # (window, JOINED)


def contrastive_loss(fingerprints: Tensor) -> Tensor:
    """InfoNCE on squared distance: each trip must pick its driver's other trip from all the drivers'."""
    first, second = fingerprints.chunk(2)
    nearness = first @ second.T - (first.square().sum(1)[:, None] + second.square().sum(1)) / 2
    own = torch.arange(len(first), device=first.device)
    return (F.cross_entropy(nearness, own) + F.cross_entropy(nearness.T, own)) / 2


def _delayed(x: Tensor, seconds: int) -> Tensor:
    return F.pad(x, (0, 0, seconds, -seconds))
