"""The training loop. No step depends on how many follow, so a longer run passes through a shorter one's weights."""

from collections.abc import Generator, Iterable
from contextlib import closing
from copy import deepcopy
from itertools import dropwhile

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F
from torch.optim.lr_scheduler import LambdaLR

from fingerprint_dag.fingerprints.network import MOTION_CHANNELS, Encoder, contrastive_loss
from fingerprint_dag.fingerprints.pretraining.batches import loader
from fingerprint_dag.fingerprints.pretraining.drivers import HABITS
from fingerprint_dag.fingerprints.signals import DIMENSIONS
from fingerprint_dag.fingerprints.weights import FOLLOWERS_ENCODER
from fingerprint_dag.models.networks.cuda_graphs import learning_rate_on, replayed
from fingerprint_dag.threads import cores

DRIVERS_A_STEP = 96
HABIT_WEIGHT = 30
MOST_SIMULATORS = 12
WARM_UP_STEPS = 50
SLOWING_STEPS = 800  # the learning rate falls as one over the square root of time, counted in these
MOMENTUM = 0.9  # Muon's


def train(device: torch.device, simulators: int = 0, seed: int = 0) -> Generator[tuple[nn.Module, Tensor]]:
    """After each step, for ever: the running average of the encoder, and that step's contrastive loss.

    It starts from the encoder of followers. Use and close it within `own_stream`.
    So many `simulators` draw the drivers in processes of their own.
    """
    torch.manual_seed(seed)
    encoder, habits = Encoder().to(device), nn.Linear(DIMENSIONS, len(HABITS)).to(device)
    encoder.load_state_dict(load_file(FOLLOWERS_ENCODER.file), strict=False)
    named = {**dict(encoder.named_parameters()), **dict(habits.named_parameters("fingerprint.habits"))}
    hidden = [name for name, values in named.items() if values.ndim == 2 and not name.startswith("fingerprint")]
    others = [name for name in named if name not in hidden]
    optimizers = [
        Muon([named[name] for name in hidden], learning_rate_on(device, 0.01), weight_decay=0.02),
        torch.optim.Adam([named[name] for name in others], learning_rate_on(device, 0.0025), (0.9, 0.98), fused=True),
    ]
    schedules = [LambdaLR(optimizer, _rate) for optimizer in optimizers]
    average, steps_taken = deepcopy(encoder).requires_grad_(False), torch.zeros((), device=device)

    def step(windows: Tensor, drivers: Tensor) -> Tensor:
        fingerprints = encoder(windows)
        contrast = contrastive_loss(fingerprints)
        # Telling the habits too gives a far steadier gradient than telling drivers apart alone.
        standard_habits = (drivers.repeat(2, 1) - 0.5) * 12**0.5
        (contrast + HABIT_WEIGHT * F.mse_loss(habits(fingerprints), standard_habits)).backward()
        nn.utils.clip_grad_norm_(named.values(), 2.0)
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
        _update_average(average, encoder, steps_taken)
        steps_taken.add_(1)
        return contrast.detach()

    on_gpu = device.type == "cuda"
    # The first step makes the optimizers' state, so it must reach every weight.
    loaded = dropwhile(
        lambda batch: batch[0].shape[-1] == MOTION_CHANNELS, loader(seed, DRIVERS_A_STEP, simulators, on_gpu)
    )
    batches = ([tensor.to(device, non_blocking=True) for tensor in batch] for batch in loaded)
    with closing(replayed(step, batches, optimizers, seed) if on_gpu else (step(*each) for each in batches)) as losses:
        for loss in losses:
            for schedule in schedules:
                schedule.step()
            yield average, loss


def usual_simulators(device: torch.device) -> int:
    """A GPU takes a step several times as fast as one core simulates its drivers."""
    return min(cores() - 1, MOST_SIMULATORS) if device.type == "cuda" else 0


def _rate(step: int) -> float:
    return min((step + 1) / WARM_UP_STEPS, (1 + step / SLOWING_STEPS) ** -0.5)


def _update_average(average: nn.Module, latest: nn.Module, count: Tensor) -> None:
    """Polynomial-decay averaging, which spans about the last tenth of the steps."""
    weight = torch.div(11, count + 11)
    for averaged, values in zip(average.parameters(), latest.parameters(), strict=True):
        averaged.lerp_(values.detach(), weight)


class Muon(torch.optim.Optimizer):
    """Momentum that is made orthogonal before each step.

    In 32 bits. Torch's own works in bfloat16, which takes 40 times as long on a processor without it.
    """

    def __init__(self, matrices: Iterable[Tensor], lr: float | Tensor, weight_decay: float) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay})
        for matrix in self.param_groups[0]["params"]:
            self.state[matrix]["momentum"] = torch.zeros_like(matrix)

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for matrix in (each for each in group["params"] if each.grad is not None):
                momentum = self.state[matrix]["momentum"]
                momentum.lerp_(matrix.grad, 1 - MOMENTUM)
                matrix.mul_(1 - group["lr"] * group["weight_decay"])
                rate = torch.as_tensor(group["lr"] * max(1, matrix.shape[0] / matrix.shape[1]) ** 0.5)
                matrix.addcmul_(_orthogonal(matrix.grad.lerp(momentum, MOMENTUM)), rate, value=-1)


def _orthogonal(matrix: Tensor) -> Tensor:
    """Five Newton-Schulz iterations."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonal(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445)
    return matrix
