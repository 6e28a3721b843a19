"""Where a model is trained."""

from fingerprint_dag.errors import UsageError
from fingerprint_dag.models.names import NETWORKS
from fingerprint_dag.settings import Settings


def device_for(name: str, settings: Settings) -> str:
    """The device that a fit of this model will try: `cpu` or `cuda`."""
    if name not in NETWORKS or settings.device == "cpu":
        return "cpu"
    import torch

    try:
        torch.ones(1, device="cuda").add_(1).item()  # `is_available` is also true of a GPU too old for this build
    except (AssertionError, RuntimeError) as error:
        if settings.device == "cuda":
            cause = str(error).splitlines()[0]
            raise UsageError(
                f"device is cuda, but PyTorch finds no CUDA device that it can use ({cause}). "
                "Install a CUDA build that suits the GPU, or set device=auto."
            ) from None
        return "cpu"
    return "cuda"
