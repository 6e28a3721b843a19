"""The training loop."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from fingerprint_dag.models.networks import Network
from fingerprint_dag.models.recipe import Recipe


@dataclass(frozen=True)
class Examples:
    members: NDArray[np.int32]  # [N, T] rows of the table of sub-windows
    targets: NDArray  # [N] labels under the paper's recipe, else [N, 3] margins
    shifts: NDArray[np.float32] | None = None  # [N, F] added to every sub-window; NaN hides a feature


@contextmanager
def single_threaded() -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def train(network: Network, inputs: NDArray, examples: Examples, recipe: Recipe, seed: int) -> Sequence[float]:
    table, members, targets = map(torch.from_numpy, (inputs, examples.members, examples.targets))
    optimizer = torch.optim.AdamW(
        network.parameters(), recipe.learning_rate, weight_decay=recipe.weight_decay, fused=True
    )
    random, losses = np.random.default_rng(seed), []
    for step in range(recipe.train_steps):
        rows = torch.from_numpy(random.integers(len(members), size=recipe.batch_size))
        x = table[members[rows]]
        if examples.shifts is not None:
            x = x + torch.from_numpy(examples.shifts)[rows, None]
        out = network(network.scale(x))
        if recipe.paper:
            loss = functional.cross_entropy(out, targets[rows])
        else:
            done = step / recipe.train_steps
            optimizer.param_groups[0]["lr"] = recipe.learning_rate * min(done * 10 + 0.01, (1 - done) / 0.9)
            loss = functional.smooth_l1_loss((out * 3).asinh(), (targets[rows] * 3).asinh(), beta=0.05)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    network.eval()
    return losses
