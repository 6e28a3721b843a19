"""Where a model is trained, and what happens when a GPU fails."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from fingerprint_dag.errors import UsageError
from fingerprint_dag.models.names import is_network
from fingerprint_dag.settings import Settings

Result = TypeVar("Result")

# How torch says that there is simply no GPU, which needs no remark.
NO_GPU = ("not compiled with CUDA", "Found no NVIDIA driver", "No CUDA GPUs are available")

log = logging.getLogger(__name__)


def device_for(name: str, settings: Settings) -> str:
    """The device that a fit of this model will try: `cpu` or `cuda`."""
    return "cuda" if is_network(name) and settings.device != "cpu" and _probe() is None else "cpu"


def on_working_device(settings: Settings, train: Callable[[str, str | None], Result]) -> Result:
    """Call `train(device, why not the GPU)`. Under `auto`, a GPU that fails at any point gives way to the CPU."""
    if settings.device == "cpu":
        return train("cpu", None)
    if cause := _probe():
        problem = f"PyTorch finds no CUDA device that it can use ({cause})"
    else:
        try:
            return train("cuda", None)
        except _cuda_errors() as error:
            problem = f"training on the GPU failed ({_first_line(error)})"
        _release_memory()
    if settings.device == "cuda":
        raise UsageError(f"device is cuda, but {problem}. Mend that, or set device=auto.")
    if any(phrase in problem for phrase in NO_GPU):
        return train("cpu", None)
    log.warning(f"Training on the CPU, since {problem}.")
    return train("cpu", problem)


def _probe() -> str | None:
    """Why CUDA cannot be used, if so. `is_available` is also true of a GPU that is too old for this build."""
    import torch

    try:
        torch.ones(1, device="cuda").add_(1).item()
    except _cuda_errors() as error:
        return _first_line(error)
    return None


def _cuda_errors() -> tuple[type[Exception], ...]:
    """A full card, a driver's error and a cuDNN clash are RuntimeErrors, and a build without CUDA asserts."""
    import torch

    return RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError


def _release_memory() -> None:
    import torch

    with suppress(*_cuda_errors()):
        torch.cuda.empty_cache()


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
