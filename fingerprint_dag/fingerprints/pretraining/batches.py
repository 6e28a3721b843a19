"""An endless supply of simulated drivers, each seen on two trips."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from fingerprint_dag.fingerprints.pretraining.drivers import draw_drivers, drive
from fingerprint_dag.fingerprints.pretraining.noise import normal, uniform
from fingerprint_dag.fingerprints.pretraining.sensors import measure
from fingerprint_dag.fingerprints.pretraining.traffic import draw_traffic
from fingerprint_dag.fingerprints.signals import RATE_HZ, SHORTEST_S, WINDOW_S, Floats, Signals, channels

WARM_UP_S = 15
BATCHES_AT_ONCE = 16
# What a source lacks, and the share of batches that lack it.
MISSING = {
    ("lane_offset",): 0.72,
    (): 0.15,
    ("gap", "leader_speed", "lane_offset"): 0.07,
    ("gap", "leader_speed"): 0.04,
    ("gap", "lane_offset"): 0.02,
}


class Batch(NamedTuple):
    windows: Floats  # (trip, sample, channel): every driver's first trip, then every driver's second
    drivers: Floats  # (driver, habit)


class _Simulation(IterableDataset[Batch]):
    def __init__(self, seed: int, size: int) -> None:
        self.seed, self.size = seed, size

    def __iter__(self) -> Iterator[Batch]:
        worker = get_worker_info()
        return batches(np.random.default_rng([self.seed, worker.id if worker else 0]), self.size)


def loader(seed: int, size: int, simulators: int, pin_memory: bool) -> DataLoader[Batch]:
    """Batches as tensors, from so many other processes in turn, or with none from this one."""
    ahead = BATCHES_AT_ONCE if simulators else None
    return DataLoader(
        _Simulation(seed, size), None, num_workers=simulators, prefetch_factor=ahead, pin_memory=pin_memory
    )


def batches(random: np.random.Generator, size: int) -> Iterator[Batch]:
    """The trips of a batch have speeds that are alike or far apart, but one driver's are no more alike than others."""
    shape = (BATCHES_AT_ONCE, 2, size)
    while True:
        drivers = draw_drivers(random, BATCHES_AT_ONCE * size).reshape(BATCHES_AT_ONCE, 1, size, -1)
        typical = uniform(random, 1.5, 5.6, (BATCHES_AT_ONCE, 1, 1)) ** 2
        speeds = (typical * np.exp(uniform(random, 0.1, 0.7, typical.shape) * normal(random, shape))).clip(1.5, 40)
        traffic = draw_traffic(random, speeds.ravel(), (WARM_UP_S + WINDOW_S) * RATE_HZ)
        true = drive(random, drivers.repeat(2, axis=1).reshape(speeds.size, -1), traffic)
        measured = measure(random, Signals(*(values[WARM_UP_S * RATE_HZ - 1 :] for values in true)))
        for index in range(BATCHES_AT_ONCE):
            seconds = min(int(random.integers(SHORTEST_S, 3 * WINDOW_S)), WINDOW_S)
            part = np.s_[-seconds * RATE_HZ - 1 :, index * 2 * size : (index + 1) * 2 * size]
            signals = Signals(*(values[part] for values in measured))
            missing = list(MISSING)[random.choice(len(MISSING), p=list(MISSING.values()))]
            signals = signals._replace(**dict.fromkeys(missing, np.full_like(signals.speed, np.nan)))
            yield Batch(np.ascontiguousarray(channels(signals)[1:].swapaxes(0, 1)), drivers[index, 0])
