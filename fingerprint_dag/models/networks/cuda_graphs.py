"""Small networks on a GPU. Launching a step's kernels one by one takes far longer than running them.

So a step is recorded once as a CUDA graph and then replayed, and fits run side by side on streams of their own.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from queue import SimpleQueue
from threading import Lock
from typing import Any

import torch
from torch import Tensor

from fingerprint_dag.models.networks.repeatability import seeded

FITS_AT_ONCE = 8

Step = Callable[..., Tensor]  # from a batch's tensors to its loss, having updated the weights

_MAKING_STREAMS = Lock()


@contextmanager
def own_stream(device: torch.device) -> Iterator[None]:
    """On a GPU, this thread's work goes to a stream that no other has."""
    if device.type != "cuda":
        yield
        return
    with _MAKING_STREAMS:
        streams = _free_streams()
    stream = streams.get()
    try:
        with torch.cuda.stream(stream):
            yield
    finally:
        streams.put(stream)


def learning_rate_on(device: torch.device, rate: float) -> float | Tensor:
    """On a GPU it is a tensor, which a schedule can still change once the step is recorded."""
    return torch.tensor(rate, dtype=torch.float32, device=device) if device.type == "cuda" else rate


def replayed(
    step: Step, batches: Iterator[Sequence[Tensor]], optimizers: Sequence[torch.optim.Optimizer], seed: int
) -> Generator[Tensor]:
    """The loss of each batch. Use and close it within `own_stream`. The step may copy nothing to or from the CPU."""
    stream, pool = torch.cuda.current_stream(), torch.cuda.graph_pool_handle()
    first = next(batches)
    with seeded(seed, stream.device):
        loss = step(*first)  # not recorded, since it makes the optimizers' state
    yield loss
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            group["capturable"] = True

    graphs: dict[tuple[torch.Size, ...], _Graph] = {}
    try:
        for batch in batches:
            if (shapes := tuple(tensor.shape for tensor in batch)) not in graphs:
                graphs[shapes] = _Graph(batch)
                with seeded(seed + len(graphs), stream.device):  # its lock also lets one thread record at a time
                    graphs[shapes].record(step, pool)
            yield graphs[shapes].replay(batch)
    finally:
        # Now and not when they are collected: a graph takes its stream's workspaces with it, whoever has that by then.
        stream.synchronize()
        for each in graphs.values():
            each.graph.reset()


class _Graph:
    """A step on batches of one shape."""

    def __init__(self, batch: Sequence[Tensor]) -> None:
        self.graph, self.inputs = torch.cuda.CUDAGraph(), [torch.empty_like(tensor) for tensor in batch]

    def record(self, step: Step, pool: Any) -> None:
        with torch.cuda.graph(self.graph, pool, torch.cuda.current_stream(), "thread_local"):
            self.loss = step(*self.inputs)

    def replay(self, batch: Sequence[Tensor]) -> Tensor:
        for place, tensor in zip(self.inputs, batch, strict=True):
            place.copy_(tensor)
        self.graph.replay()
        return self.loss.clone()


@cache
def _free_streams() -> SimpleQueue[torch.cuda.Stream]:
    """Torch hands out the same 32 in turn, so new ones need not be free."""
    streams: SimpleQueue[torch.cuda.Stream] = SimpleQueue()
    for _ in range(FITS_AT_ONCE):
        streams.put(torch.cuda.Stream())
    return streams
