"""What makes a fit repeat whatever runs beside it: a thread of its own, and the sole use of torch's generators."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from threading import Lock

import torch

_GENERATORS = Lock()


@contextmanager
def single_threaded() -> Iterator[None]:
    """Sums split over threads change with their number, and networks this small gain little from them."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """The sole use of the generators, which are left as they were found."""
    on_gpu = device is not None and device.type == "cuda"
    with _GENERATORS, torch.random.fork_rng(devices=[]), _own_cuda_state(seed) if on_gpu else nullcontext():
        torch.default_generator.manual_seed(seed)
        yield


@contextmanager
def _own_cuda_state(seed: int) -> Iterator[None]:
    """A CUDA graph that is recorded meanwhile keeps this state, so that its replays draw apart from all others."""
    generator = torch.cuda.default_generators[torch.cuda.current_device()]
    before = generator.graphsafe_get_state()
    generator.graphsafe_set_state(torch.Generator("cuda").manual_seed(seed))
    try:
        yield
    finally:
        generator.graphsafe_set_state(before)
