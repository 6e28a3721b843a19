"""The training loop. One step is written once, as tensor operations that never wait for the device."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from threading import Event
from typing import cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional
from torch.optim.adamw import adamw

from fingerprint_dag.models.networks.network import Network
from fingerprint_dag.models.networks.recipe import Recipe
from fingerprint_dag.models.parallel import side_by_side

MARGIN_LIMIT = 1  # further than this from a threshold, only the side matters
MARGIN_SCALE = 0.1  # errors count most within this of a threshold
WARM_UP_STEPS = 3  # run before a CUDA graph is captured, so that the libraries have set themselves up


@dataclass(frozen=True)
class Examples:
    members: NDArray[np.int32]  # [N, T] rows of the table of sub-windows
    targets: NDArray  # [N] labels under the paper's recipe, and [N, 3] margins under ours
    shifts: NDArray[np.float32] | None = None  # [N, F] added to each sub-window; NaN hides a feature
    offsets: NDArray[np.float32] | None = None  # [N, 3] added to the margins of a site with its own thresholds


class Fit:
    """A network in training. Its examples, their order, the rates and the losses all stay on the table's device."""

    def __init__(self, network: Network, table: Tensor, examples: Examples, recipe: Recipe, seed: int) -> None:
        def resident(array: NDArray) -> Tensor:
            return torch.as_tensor(array, device=table.device)

        self.network, self.table, self.recipe = network.to(table.device).train(), table, recipe
        self.examples = {name: resident(array) for name, array in vars(examples).items() if array is not None}
        self.batches = resident(_batches(len(examples.members), recipe, seed))
        self.rates = resident(_rates(recipe))
        self.losses = torch.zeros_like(self.rates)
        self.done = resident(np.zeros(1, np.int64))
        self.parameters: list[Tensor] = list(network.parameters())
        self.means, self.squares = ([torch.zeros_like(weights) for weights in self.parameters] for _ in range(2))
        self.counts = [table.new_zeros(()) for _ in self.parameters]

    def step(self) -> None:
        rows = self.batches.index_select(0, self.done)[0]
        batch = {name: tensor.index_select(0, rows) for name, tensor in self.examples.items()}
        features = functional.embedding(batch["members"], self.table)
        if "shifts" in batch:
            features += batch["shifts"][:, None]
        outputs = self.network(self.network.scale(features))
        if "offsets" in batch:
            outputs = outputs + batch["offsets"]
        loss = (functional.cross_entropy if self.recipe.paper else margin_loss)(outputs, batch["targets"])
        loss.backward()
        self._update()
        self.losses.index_copy_(0, self.done, loss.detach()[None])
        self.done += 1

    @torch.no_grad()
    def _update(self) -> None:
        if not self.recipe.paper:
            torch.nn.utils.clip_grad_norm_(self.parameters, self.recipe.max_gradient_norm, foreach=True)
        # The function behind `torch.optim.AdamW`: the class imports the compiler, which takes seconds.
        adamw(
            self.parameters,
            [cast(Tensor, weights.grad) for weights in self.parameters],
            self.means,
            self.squares,
            [],
            self.counts,
            lr=self.rates.index_select(0, self.done)[0],
            beta1=0.9,
            beta2=0.999 if self.recipe.paper else 0.99,
            eps=1e-8,
            weight_decay=self.recipe.weight_decay,
            amsgrad=False,
            maximize=False,
            fused=True,
            capturable=self.table.is_cuda,
        )
        for weights in self.parameters:
            weights.grad = None


def margin_loss(outputs: Tensor, margins: Tensor) -> Tensor:
    beyond = (margins.abs() >= MARGIN_LIMIT) & (outputs * margins.sign() >= MARGIN_LIMIT)
    outputs = torch.where(beyond, margins, outputs)
    return functional.smooth_l1_loss((outputs / MARGIN_SCALE).asinh(), (margins / MARGIN_SCALE).asinh(), beta=0.05)


def train(fits: Sequence[Fit], report: Callable[[float], None] = lambda share: None) -> None:
    """Run every fit to its end, and leave its network on the CPU. `report` hears now and then what share is done."""
    (_train_on_cuda if fits[0].table.is_cuda else _train_on_cpu)(fits, report)
    for fit in fits:
        fit.network.cpu().eval()


@contextmanager
def single_threaded() -> Iterator[None]:
    """Sums split over threads change with their number, and networks this small gain little from them."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _train_on_cpu(fits: Sequence[Fit], report: Callable[[float], None]) -> None:
    stop, total = Event(), sum(fit.recipe.train_steps for fit in fits)

    def run(fit: Fit) -> None:
        with single_threaded():
            for _ in range(fit.recipe.train_steps):
                if stop.is_set():
                    return
                fit.step()

    with single_threaded():
        side_by_side(run, fits, stop, lambda: report(sum(int(fit.done) for fit in fits) / total))


def _train_on_cuda(fits: Sequence[Fit], report: Callable[[float], None]) -> None:
    """A step is one launch of a captured graph, and each fit has a stream of its own, so that they overlap."""
    captured = []
    for fit in fits:
        stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(min(WARM_UP_STEPS, fit.recipe.train_steps)):
                fit.step()
        if fit.recipe.train_steps > WARM_UP_STEPS:
            # cuBLAS keeps a workspace for each stream, so graphs captured on one stream could not run at once.
            with torch.cuda.graph(graph, stream=stream):
                fit.step()
            captured.append((fit, stream, graph))
    longest = max(fit.recipe.train_steps for fit in fits)
    for step in range(WARM_UP_STEPS, longest):
        for fit, stream, graph in captured:
            if step < fit.recipe.train_steps:
                with torch.cuda.stream(stream):
                    graph.replay()
        if step % 10_000 == 0:
            report(step / longest)
    torch.cuda.synchronize()


def _batches(examples: int, recipe: Recipe, seed: int) -> NDArray[np.int32]:
    """Each step's examples [steps, batch], shuffled again for every pass."""
    needed = recipe.train_steps * recipe.batch_size
    passes = np.tile(np.arange(examples, dtype=np.int32), (-(-needed // examples), 1))
    return np.random.default_rng(seed).permuted(passes, axis=1).ravel()[:needed].reshape(-1, recipe.batch_size)


def _rates(recipe: Recipe) -> NDArray[np.float32]:
    """Each step's learning rate: constant for the paper, and otherwise up and down again."""
    done = (np.arange(recipe.train_steps) + 0.5) / recipe.train_steps
    shape = np.ones_like(done) if recipe.paper else np.interp(done, [0, recipe.warm_up_share, 1], [0, 1, 0])
    return (recipe.learning_rate * shape).astype(np.float32)
