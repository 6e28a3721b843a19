"""The training loop. No step depends on how many follow, so a longer run passes through a shorter one's weights."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.optim.lr_scheduler import LambdaLR
from torch.optim.swa_utils import AveragedModel

from fingerprint_dag.fingerprints.network import Encoder
from fingerprint_dag.fingerprints.pretraining.batches import batches
from fingerprint_dag.fingerprints.pretraining.drivers import HABITS
from fingerprint_dag.fingerprints.pretraining.muon import Muon
from fingerprint_dag.fingerprints.signals import DIMENSIONS

DRIVERS_A_STEP = 96
HABIT_WEIGHT = 30
WARM_UP_STEPS = 20
SLOWING_STEPS = 400  # the learning rate falls as one over the square root of time, counted in these


def train(block: str, device: str, seed: int = 0) -> Iterator[tuple[nn.Module, float]]:
    """After each step, for ever: the running average of the encoder, and that step's contrastive loss."""
    torch.manual_seed(seed)
    encoder, habits = Encoder(block).to(device), nn.Linear(DIMENSIONS, len(HABITS)).to(device)
    named = {**dict(encoder.named_parameters()), **dict(habits.named_parameters("fingerprint.habits"))}
    hidden = [name for name, values in named.items() if values.ndim == 2 and not name.startswith("fingerprint")]
    optimizers = [
        Muon([named[name] for name in hidden], lr=0.016, weight_decay=0.02),
        torch.optim.Adam([named[name] for name in named if name not in hidden], 0.004, (0.9, 0.98), fused=True),
    ]
    schedules = [LambdaLR(optimizer, _rate) for optimizer in optimizers]
    average = AveragedModel(encoder, avg_fn=_recent_average)
    for batch in batches(np.random.default_rng(seed), DRIVERS_A_STEP):
        windows, drivers = (torch.from_numpy(values).to(device) for values in batch)
        fingerprints = encoder(windows)
        contrast = contrastive_loss(fingerprints)
        # Telling the habits too gives a far steadier gradient than telling drivers apart alone.
        standard_habits = (drivers.repeat(2, 1) - 0.5) * 12**0.5
        (contrast + HABIT_WEIGHT * F.mse_loss(habits(fingerprints), standard_habits)).backward()
        nn.utils.clip_grad_norm_(named.values(), 2.0)
        for optimizer, schedule in zip(optimizers, schedules, strict=True):
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
        average.update_parameters(encoder)
        yield average.module, contrast.item()


def contrastive_loss(fingerprints: Tensor) -> Tensor:
    """InfoNCE on squared distance: each trip must pick its driver's other trip from all the drivers'."""
    first, second = fingerprints.chunk(2)
    nearness = first @ second.T - (first.square().sum(1)[:, None] + second.square().sum(1)) / 2
    own = torch.arange(len(first), device=first.device)
    return (F.cross_entropy(nearness, own) + F.cross_entropy(nearness.T, own)) / 2


def _rate(step: int) -> float:
    return min((step + 1) / WARM_UP_STEPS, (1 + step / SLOWING_STEPS) ** -0.5)


def _recent_average(average: Tensor, latest: Tensor, count: Tensor | int) -> Tensor:
    """Polynomial-decay averaging, which spans about the last tenth of the steps."""
    return average.lerp(latest, 11 / (int(count) + 11))
