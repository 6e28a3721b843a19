"""Remake the shipped weights: `python -m fingerprint_dag.fingerprints.pretraining`."""

from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Annotated, Literal

import torch
import typer
from safetensors.torch import save_file

from fingerprint_dag.fingerprints.pretraining.loop import train, usual_simulators
from fingerprint_dag.fingerprints.weights import SHIPPED
from fingerprint_dag.models.networks.cuda_graphs import own_stream

STEPS = 26_000
STEPS_A_LINE = 250


def main(
    out: Annotated[Path, typer.Option(help="Where the weights go.")] = SHIPPED.file,
    steps: Annotated[int, typer.Option(min=1)] = STEPS,
    threads: Annotated[int, typer.Option(min=1, help="More are faster, and round differently.")] = 1,
    device: Literal["cpu", "cuda"] = "cuda" if torch.cuda.is_available() else "cpu",
    simulators: Annotated[
        int | None, typer.Option(min=0, help="Processes that simulate drivers. By default, only a GPU gets any.")
    ] = None,
) -> None:
    """Train the encoder on simulated drivers."""
    torch.set_num_threads(threads)
    out.parent.mkdir(parents=True, exist_ok=True)
    where, losses = torch.device(device), []
    if simulators is None:
        simulators = usual_simulators(where)
    with own_stream(where), closing(train(where, simulators)) as training:
        for step, (encoder, loss) in enumerate(islice(training, steps), 1):
            losses.append(loss)
            if step % STEPS_A_LINE == 0:
                typer.echo(f"step {step} of {steps}: loss {torch.stack(losses[-STEPS_A_LINE:]).mean():.3f}")
            if step % STEPS_A_LINE == 0 or step == steps:
                save_file(encoder.state_dict(), out)


if __name__ == "__main__":
    # A quarter faster, on a processor that has it.
    torch.backends.mkldnn.matmul.fp32_precision = "bf16"  # type: ignore[attr-defined]
    typer.run(main)
