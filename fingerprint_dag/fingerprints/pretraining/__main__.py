"""Remake the shipped weights: `python -m fingerprint_dag.fingerprints.pretraining`."""

from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Annotated

import torch
import typer
from safetensors.torch import save_file

from fingerprint_dag.fingerprints.pretraining.loop import train
from fingerprint_dag.fingerprints.weights import SHIPPED

STEPS = 16_000
STEPS_A_LINE = 250


def main(
    out: Annotated[Path, typer.Option(help="Where the weights go.")] = SHIPPED,
    steps: Annotated[int, typer.Option(min=1)] = STEPS,
    threads: Annotated[int, typer.Option(min=1, help="More are faster, and round differently.")] = 1,
    device: Annotated[str, typer.Option(help="cpu or cuda.")] = "cuda" if torch.cuda.is_available() else "cpu",
) -> None:
    """Train the encoder on simulated drivers."""
    torch.set_num_threads(threads)
    out.parent.mkdir(parents=True, exist_ok=True)
    losses = []
    for step, (encoder, loss) in enumerate(islice(train("convolution", device), steps), 1):
        losses.append(loss)
        if step % STEPS_A_LINE == 0:
            typer.echo(f"step {step} of {steps}: loss {fmean(losses[-STEPS_A_LINE:]):.3f}")
        if step == steps:
            save_file(encoder.state_dict(), out)


if __name__ == "__main__":
    typer.run(main)
