"""The fingerprint encoder's training on a GPU, beside a plain loop with torch's own optimizers and averaging."""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from itertools import islice

import torch
from torch import nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from fingerprint_dag.fingerprints.network import Encoder, contrastive_loss
from fingerprint_dag.fingerprints.pretraining.batches import loader
from fingerprint_dag.fingerprints.pretraining.drivers import HABITS
from fingerprint_dag.fingerprints.pretraining.loop import DRIVERS_A_STEP, train, usual_simulators
from fingerprint_dag.fingerprints.signals import DIMENSIONS
from fingerprint_dag.models.networks.cuda_graphs import own_stream

TIMED_S = 8
UNTIMED_STEPS = 200  # in which the simulating processes start, and use up what they drew ahead


def train_stock(device: torch.device, simulators: int) -> Iterator[None]:
    encoder, habits = Encoder().to(device), nn.Linear(DIMENSIONS, len(HABITS)).to(device)
    weights = [*encoder.parameters(), *habits.parameters()]
    optimizers = [
        torch.optim.Muon([values for values in weights if values.ndim == 2]),
        torch.optim.Adam([values for values in weights if values.ndim != 2]),
    ]
    average = AveragedModel(encoder, multi_avg_fn=get_ema_multi_avg_fn())
    for windows, drivers in loader(0, DRIVERS_A_STEP, simulators, pin_memory=True):
        fingerprints = encoder(windows.to(device))
        errors = nn.functional.mse_loss(habits(fingerprints), drivers.to(device).repeat(2, 1))
        (contrastive_loss(fingerprints) + errors).backward()
        nn.utils.clip_grad_norm_(weights, 2.0)
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
        average.update_parameters(encoder)
        yield


def steps_a_second(steps: Iterator[object]) -> float:
    deque(islice(steps, UNTIMED_STEPS), maxlen=0)
    torch.cuda.synchronize()
    started = time.perf_counter()
    count = next(count for count, _ in enumerate(steps, 1) if time.perf_counter() > started + TIMED_S)
    torch.cuda.synchronize()
    return count / (time.perf_counter() - started)


def compare_rates(device: torch.device) -> None:
    simulators = usual_simulators(device)
    plain, fed = (steps_a_second(train_stock(device, count)) for count in (0, simulators))
    print(f"  the encoder, stock: {plain:.0f} steps/s, and {fed:.0f} with {simulators} simulating processes")
    with own_stream(device), closing(train(device, simulators)) as training:
        ours = steps_a_second(training)
    print(f"    ours, with those: {ours:.0f} steps/s, {ours / plain:.1f} and {ours / fed:.1f} times", flush=True)
