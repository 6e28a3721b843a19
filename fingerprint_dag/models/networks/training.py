"""The training loop. Shapes: N examples, T sub-windows, F features."""

from collections.abc import Generator, Iterator
from contextlib import closing, nullcontext
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from fingerprint_dag.models.networks.adamw import adamw_for
from fingerprint_dag.models.networks.cuda_graphs import learning_rate_on, replayed
from fingerprint_dag.models.networks.network import ENCODERS, Network
from fingerprint_dag.models.networks.recipe import Recipe
from fingerprint_dag.models.networks.repeatability import seeded

MARGIN_LIMIT = 1  # further than this from a threshold, only the side matters
MARGIN_SCALE = 0.1  # errors count most within this of a threshold
CRITERION_WEIGHTS = (1, 0.3, 0.5)  # a variance is the hardest to learn, and a count need not be precise
# Under our recipe, the share of the learning rate for the layers whose every step moves the output at once.
RATE_SHARES = {"embed": 0.2, "dense": 0.2, "direct": 0.2}
ROWS_AT_ONCE = 2048  # examples are gathered and scaled for many steps together


@dataclass(frozen=True)
class Examples:
    members: NDArray[np.int32]  # [N, T] rows of the table of sub-windows
    targets: NDArray  # [N] labels under the paper's recipe, and [N, 3] margins under ours
    shifts: NDArray[np.float32]  # [N, F] added to each sub-window; NaN hides a feature
    offsets: NDArray[np.float32]  # [N, 3] added to the margins of a site with its own thresholds

    def __len__(self) -> int:
        return len(self.members)

    def __getitem__(self, rows: slice | NDArray[np.integer]) -> Self:
        return type(self)(*(array[rows] for array in vars(self).values()))

    def tensors(self, network: Network, table: NDArray[np.float32]) -> tuple[Tensor, Tensor, Tensor]:
        """The scaled inputs, the offsets and the targets, on the network's device."""
        arrays = table[self.members] + self.shifts[:, None], self.offsets, self.targets
        features, offsets, targets = (torch.from_numpy(array).to(network.centre.device) for array in arrays)
        return network.scale(features), offsets, targets


def train(
    network: Network, table: NDArray[np.float32], examples: Examples, recipe: Recipe, seed: int
) -> Generator[Tensor]:
    """Take one step for each loss that is asked for, where the network is. Use and close it within `own_stream`."""
    optimizer, schedule = _optimizer(network, recipe)
    parameters, device = list(network.train().parameters()), network.centre.device

    def step(scaled: Tensor, offsets: Tensor, targets: Tensor, step_seed: int | None = None) -> Tensor:
        with nullcontext() if step_seed is None else seeded(step_seed, device):
            outputs = network(scaled)
        loss = functional.cross_entropy(outputs, targets) if recipe.paper else margin_loss(outputs + offsets, targets)
        loss.backward()
        if not recipe.paper:
            torch.nn.utils.clip_grad_norm_(parameters, recipe.max_gradient_norm, foreach=True)
        optimizer.step()
        optimizer.zero_grad()
        return loss.detach()

    batches = _batches(network, table, examples, recipe, seed)
    is_built_in = type(network.encoder) in ENCODERS.values()  # another may branch or draw in Python, at every step
    if is_built_in and device.type == "cuda":
        losses = replayed(step, batches, [optimizer], seed)
    elif is_built_in and not recipe.dropout:
        losses = (step(*batch) for batch in batches)
    else:
        seeds = np.random.default_rng(seed).integers(2**31, size=recipe.train_steps).tolist()
        losses = (step(*batch, step_seed) for batch, step_seed in zip(batches, seeds, strict=True))
    with closing(losses):
        for loss in losses:
            schedule.step()
            yield loss


def margin_loss(outputs: Tensor, margins: Tensor) -> Tensor:
    """Huber's loss, on a scale that is finest near the threshold."""
    found, wanted = ((values / MARGIN_SCALE).asinh() for values in (forgiven(outputs, margins), margins))
    errors = functional.smooth_l1_loss(found, wanted, reduction="none", beta=0.2)
    return (errors * _criterion_weights(errors.device)).mean()


def forgiven(outputs: Tensor, margins: Tensor) -> Tensor:
    """The outputs, with those that overshoot a far margin put right."""
    return torch.where((margins.abs() >= MARGIN_LIMIT) & (outputs * margins.sign() >= MARGIN_LIMIT), margins, outputs)


@cache
def _criterion_weights(device: torch.device) -> Tensor:
    return torch.tensor(CRITERION_WEIGHTS, device=device)


def _optimizer(network: Network, recipe: Recipe) -> tuple[torch.optim.AdamW, torch.optim.lr_scheduler.LambdaLR]:
    """The paper's rate is constant. Ours rises and then falls to 0, in straight lines."""
    shares, betas = ({}, (0.9, 0.999)) if recipe.paper else (RATE_SHARES, (0.85, 0.99))
    groups: dict[float, list[Tensor]] = {}
    for name, part in network.named_children():
        groups.setdefault(recipe.learning_rate * shares.get(name, 1), []).extend(part.parameters())
    device = network.centre.device
    optimizer = adamw_for(device)(
        [{"params": weights, "lr": learning_rate_on(device, rate)} for rate, weights in groups.items()],
        betas=betas,
        weight_decay=recipe.weight_decay,
        fused=True,
    )

    def share_of_peak(step: int) -> float:
        done = (step + 0.5) / recipe.train_steps
        return 1 if recipe.paper else min(done / recipe.warm_up_share, (1 - done) / (1 - recipe.warm_up_share))

    return optimizer, torch.optim.lr_scheduler.LambdaLR(optimizer, share_of_peak)


def _batches(
    network: Network, table: NDArray[np.float32], examples: Examples, recipe: Recipe, seed: int
) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Each step's tensors. The examples are shuffled again for every pass."""
    needed, size = recipe.train_steps * recipe.batch_size, recipe.batch_size
    passes = np.tile(np.arange(len(examples), dtype=np.int32), (-(-needed // len(examples)), 1))
    order = np.random.default_rng(seed).permuted(passes, axis=1).ravel()[:needed]
    block = size * max(ROWS_AT_ONCE // size, 1)
    for first in range(0, needed, block):
        scaled, offsets, targets = examples[order[first : first + block]].tensors(network, table)
        yield from zip(scaled.split(size), offsets.split(size), targets.split(size), strict=True)
