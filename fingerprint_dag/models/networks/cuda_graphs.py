"""Small networks on a GPU. Launching a step's kernels one by one takes far longer than running them.

So a step is recorded once as a CUDA graph and then replayed, and fits run side by side on streams of their own.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import islice
from queue import SimpleQueue

import torch
from torch import Tensor

from fingerprint_dag.models.networks.seeding import seeded

FITS_AT_ONCE = 8

Step = Callable[..., Tensor]  # from a batch's tensors to its loss, having updated the weights


@contextmanager
def own_stream(device: torch.device) -> Iterator[None]:
    """On a GPU, this thread's work goes to a stream that no other has."""
    if device.type != "cuda":
        yield
        return
    streams = _free_streams()
    stream = streams.get()
    try:
        with torch.cuda.stream(stream):
            yield
    finally:
        streams.put(stream)


def adjustable(rate: float, device: torch.device) -> float | Tensor:
    """A learning rate that a schedule can still change once the step is recorded."""
    return torch.tensor(rate, device=device) if device.type == "cuda" else rate


def replayed(
    step: Step, batches: Iterator[Sequence[Tensor]], optimizers: Sequence[torch.optim.Optimizer], seed: int
) -> Iterator[Tensor]:
    """The loss of each batch, as from `starmap`, within `own_stream`. The step must neither read nor fill the host."""
    stream, pool = torch.cuda.current_stream(), torch.cuda.graph_pool_handle()
    for batch in islice(batches, 1):
        with seeded(seed, stream.device):
            loss = step(*batch)  # which makes the optimizers' state
        yield loss
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            group["capturable"] = True

    recorded: dict[tuple[torch.Size, ...], tuple[torch.cuda.CUDAGraph, list[Tensor], Tensor]] = {}
    for batch in batches:
        if (shapes := tuple(tensor.shape for tensor in batch)) not in recorded:
            graph, inputs = torch.cuda.CUDAGraph(), [torch.empty_like(tensor) for tensor in batch]
            # `seeded` also keeps other threads from recording at the same time, which torch forbids.
            with seeded(seed + 1 + len(recorded), stream.device), torch.cuda.graph(graph, pool, stream, "thread_local"):
                recorded[shapes] = graph, inputs, step(*inputs)
        graph, inputs, loss = recorded[shapes]
        for place, tensor in zip(inputs, batch, strict=True):
            place.copy_(tensor)
        graph.replay()
        yield loss.clone()
    stream.synchronize()  # before the graphs' memory is given up


@cache
def _free_streams() -> SimpleQueue[torch.cuda.Stream]:
    """Torch hands out the same 32 in turn, so new ones need not be free."""
    streams: SimpleQueue[torch.cuda.Stream] = SimpleQueue()
    for _ in range(FITS_AT_ONCE):
        streams.put(torch.cuda.Stream())
    return streams
