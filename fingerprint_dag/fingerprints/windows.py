"""The windows of driving that the encoder takes, and the plain statistics that are compared beside its features."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fingerprint_dag.fingerprints.driving import DrivingSignals, Flags
from fingerprint_dag.fingerprints.signals import CONTROLS, RATE_HZ, WINDOW_S, Floats, SignalBasis, Signals, channels
from fingerprint_dag.trajectories.runs import Runs, changes

# The middles of the bins of the speed-acceleration frequency distribution (SAFD).
SPEEDS_MPS = (0, 4, 9, 15, 22, 30, 38)
ACCELERATIONS_MPS2 = (-2.5, -1.5, -0.8, -0.4, -0.15, 0, 0.15, 0.4, 0.8, 1.4, 2.2)
LAGS = (1, RATE_HZ, 3 * RATE_HZ)  # in samples, over which a control's changes are taken
SMALLEST_CHANGE = 0.003
# These bring both kinds of statistics to about the spread of the encoder's features.
SAFD_WEIGHT, CHANGE_WEIGHT = 1.5, 0.35


@dataclass(frozen=True)
class Windows:
    """A vehicle's usable samples are joined, and covered evenly by windows of WINDOW_S, or by one that is shorter."""

    basis: SignalBasis
    overlapping: bool  # one more window lies halfway between each two. That names about 0.03 more of the drivers
    samples: Floats  # (sample, channel)
    signals: Signals
    vehicle: NDArray[np.intp]  # this and the rest have a value for each window
    start: NDArray[np.intp]
    length: NDArray[np.intp]
    seconds: NDArray[np.float64]

    @classmethod
    def of(cls, driving: DrivingSignals, basis: SignalBasis, vehicles: Flags, overlapping: bool) -> Self:
        used = driving.usable(basis.names) & vehicles[driving.vehicle]
        rows = np.flatnonzero(used | np.roll(used, -1) | np.roll(used, -2))  # changes are from the samples before
        signals = {name: driving.signals[name][rows] for name in ("speed", *basis.names)}
        runs = Runs.starting(changes(driving.vehicle[used]))
        length = np.minimum(runs.lengths // RATE_HZ, WINDOW_S) * RATE_HZ
        slack = runs.lengths - length
        counts = np.ceil((slack - RATE_HZ + 1).clip(0) / (WINDOW_S * RATE_HZ)).astype(np.intp) * (1 + overlapping) + 1
        windows = Runs(counts.cumsum() - counts, counts)
        place = (np.arange(counts.sum()) - windows.spread(windows.starts)) / windows.spread(np.maximum(counts - 1, 1))
        return cls(
            basis,
            overlapping,
            channels(signals)[used[rows]],
            {name: values[used[rows]] for name, values in signals.items()},
            windows.spread(driving.vehicle[used][runs.starts]),
            windows.spread(runs.starts) + np.rint(place * windows.spread(slack)).astype(np.intp),
            windows.spread(length),
            windows.spread(runs.lengths / counts / RATE_HZ),
        )

    def batches(self, size: int) -> Iterator[tuple[NDArray[np.intp], NDArray[np.intp]]]:
        """Numbers of windows that have one length, and their samples' rows as (window, sample)."""
        for length in np.unique(self.length):
            alike = np.flatnonzero(self.length == length)
            for numbers in np.split(alike, range(size, len(alike), size)):
                yield numbers, self.start[numbers, None] + np.arange(length)

    def context(self, rows: NDArray[np.intp]) -> Floats:
        """What the traffic dictates: mean speed, and the deviations of the leader's speed and acceleration."""
        speed = self.signals["speed"][rows[:, ::RATE_HZ]]
        leader = self.signals["leader_speed"][rows[:, ::RATE_HZ]] if "leader_speed" in self.signals else 0 * speed
        return np.stack([speed.mean(1), leader.std(1), np.diff(leader).std(1)], axis=1)

    def statistics(self, rows: NDArray[np.intp]) -> Floats:
        """What the encoder has learnt to ignore or has never met: the SAFD, and how each control moves."""
        speed = self.signals["speed"][rows[:, ::RATE_HZ]]
        speeds, accels = (
            _binned(speed[:, 1:-1], SPEEDS_MPS),
            _binned((speed[:, 2:] - speed[:, :-2]) / 2, ACCELERATIONS_MPS2),
        )
        columns = [SAFD_WEIGHT * np.sqrt(speeds.mT @ accels / speeds.shape[1]).reshape(len(rows), -1)]
        for values in (self.signals[name][rows] for name in CONTROLS if name in self.signals):
            for lag in LAGS:
                step = values[:, lag:] - values[:, :-lag]
                for each in (step, step[:, lag:] - step[:, :-lag]):
                    sizes = np.c_[np.abs(each).mean(1), each.std(1)]
                    shares = np.c_[(each > SMALLEST_CHANGE).mean(1), (each < -SMALLEST_CHANGE).mean(1)]
                    columns += [CHANGE_WEIGHT * np.log(sizes + SMALLEST_CHANGE), 4 * CHANGE_WEIGHT * shares]
        return np.concatenate(columns, axis=1, dtype=np.float32)


def _binned(values: Floats, middles: tuple[float, ...]) -> Floats:
    """(..., bin). A value is shared between the two nearest bins."""
    place = np.interp(values, middles, range(len(middles))).astype(np.float32)
    return np.maximum(1 - np.abs(place[..., None] - np.arange(len(middles), dtype=np.float32)), 0)
