"""The shipped encoder."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import xxhash

if TYPE_CHECKING:
    from fingerprint_dag.fingerprints.network import Encoder

SHIPPED = Path(__file__).with_name("encoder.safetensors")


@cache
def weights_digest() -> str:
    """Fingerprints can be compared only where this is equal."""
    return xxhash.xxh64_hexdigest(SHIPPED.read_bytes())


@cache
def shipped_encoder() -> "Encoder":
    import torch
    from safetensors.torch import load_file

    from fingerprint_dag.fingerprints.network import Encoder

    with torch.device("meta"):  # draws no random numbers, which would disturb a training in another thread
        encoder = Encoder()
    encoder.load_state_dict(load_file(SHIPPED), assign=True)
    return encoder.eval().requires_grad_(False)
