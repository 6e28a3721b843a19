"""The encoders' weights. Fingerprints can be compared only where these are equal."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import xxhash

from fingerprint_dag.fingerprints.signals import OPTIONAL, ROAD

if TYPE_CHECKING:
    from fingerprint_dag.fingerprints.network import Encoder


@dataclass(frozen=True)
class Weights:
    file: Path
    with_controls: bool = True

    @property
    def signals(self) -> Collection[str]:
        """Those that it takes beside speed."""
        return OPTIONAL if self.with_controls else ROAD

    @cached_property
    def digest(self) -> str:
        return xxhash.xxh64_hexdigest(self.file.read_bytes())

    @cached_property
    def encoder(self) -> "Encoder":
        import torch
        from safetensors.torch import load_file

        from fingerprint_dag.fingerprints.network import Encoder

        with torch.device("meta"):  # draws no random numbers, which would disturb a training in another thread
            encoder = Encoder(self.with_controls)
        encoder.load_state_dict(load_file(self.file), assign=True)
        return encoder.eval().requires_grad_(False)


SHIPPED = Weights(Path(__file__).with_name("encoder.safetensors"))
# It knows only followers. Release 0.2 made its homes and models with it, and pretraining starts from it.
FOLLOWERS_ENCODER = Weights(Path(__file__).with_name("following.safetensors"), with_controls=False)


def shipped_weights(digest: str) -> Weights | None:
    return next((each for each in (SHIPPED, FOLLOWERS_ENCODER) if each.digest == digest), None)
