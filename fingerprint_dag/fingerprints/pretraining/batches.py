"""An endless supply of simulated drivers, each seen on two trips."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from fingerprint_dag.fingerprints.pretraining.drivers import draw_drivers, drive
from fingerprint_dag.fingerprints.pretraining.noise import normal, uniform
from fingerprint_dag.fingerprints.pretraining.sensors import through_sensors
from fingerprint_dag.fingerprints.pretraining.traffic import draw_traffic
from fingerprint_dag.fingerprints.signals import RATE_HZ, SHORTEST_S, WINDOW_S, Floats, channels

WARM_UP_S = 15
BATCHES_AT_ONCE = 16
USES = 2  # of each simulated trip, through other sensors
FOLLOWING_SHARE = 0.27  # of the batches; they have the gap
CONTROLS_SHARE = 0.35
CONTROL_SHARES = {"pedal": 0.75, "steering": 0.65, "brake": 0.55, "accel": 0.25, "yaw": 0.25}  # of those batches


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
    shape, each = (BATCHES_AT_ONCE, 2, size), (BATCHES_AT_ONCE, 1, 1)
    while True:
        drivers = draw_drivers(random, BATCHES_AT_ONCE * size).reshape(BATCHES_AT_ONCE, 1, size, -1)
        following = random.random(each) < FOLLOWING_SHARE
        typical = np.where(following, uniform(random, 1.5, 5.6, each), uniform(random, 3, 5.4, each)) ** 2
        speeds = (typical * np.exp(uniform(random, 0.05, 0.6, each) * normal(random, shape))).clip(1.5, 40)
        free_share, junctions_per_s = (
            np.broadcast_to(values, shape).ravel()
            for values in (~following * uniform(random, 0.4, 1.4, each), uniform(random, -0.02, 0.05, each))
        )
        traffic = draw_traffic(random, speeds.ravel(), (WARM_UP_S + WINDOW_S) * RATE_HZ, free_share, junctions_per_s)
        true = drive(random, drivers.repeat(2, axis=1).reshape(speeds.size, -1), traffic)
        for index in [*range(BATCHES_AT_ONCE)] * USES:
            seconds = min(int(random.integers(SHORTEST_S, 5 * WINDOW_S)), WINDOW_S)
            part = np.s_[-seconds * RATE_HZ - 2 :, index * 2 * size : (index + 1) * 2 * size]
            names = _signals(random, following[index].item())
            measured = through_sensors(
                random, {name: true[name][part] for name in names}, 0.15 if "gap" in names else 0.7
            )
            yield Batch(np.ascontiguousarray(channels(measured)[2:].swapaxes(0, 1)), drivers[index, 0])


def _signals(random: np.random.Generator, following: bool) -> list[str]:
    """Those that a source has."""
    shares = {"speed": 1, "leader_speed": following, "gap": 0.95 * following, "lane_offset": 0.2 if following else 0.1}
    if random.random() < CONTROLS_SHARE * (0.5 if following else 1.2):
        shares |= CONTROL_SHARES
    return [name for name, share in shares.items() if random.random() < share]
