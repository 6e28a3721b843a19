"""The windows of driving that the encoder takes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fingerprint_dag.fingerprints.driving import Driving
from fingerprint_dag.fingerprints.signals import RATE_HZ, SIGNAL_SETS, WINDOW_S, Floats, Signals, channels
from fingerprint_dag.trajectories.runs import Runs, changes


@dataclass(frozen=True)
class Windows:
    """A vehicle's usable samples are joined, and covered evenly by windows of WINDOW_S, or by one that is shorter."""

    samples: Floats  # (sample, channel)
    signals: Signals
    vehicle: NDArray[np.intp]  # this and the rest have a value for each window
    start: NDArray[np.intp]
    length: NDArray[np.intp]
    seconds: NDArray[np.float64]

    @classmethod
    def of(cls, driving: Driving, signal_set: str, vehicles: NDArray[np.bool_], hop_s: int) -> "Windows":
        used = driving.usable[signal_set] & vehicles[driving.vehicle]
        rows = np.flatnonzero(used | np.roll(used, -1) | np.roll(used, -2))  # changes are from the samples before
        kept = ("speed", *SIGNAL_SETS[signal_set])
        unknown = np.full(len(rows), np.nan, np.float32)
        signals = Signals(
            *(each[rows] if name in kept else unknown for name, each in driving.signals._asdict().items())
        )
        runs = Runs.starting(changes(driving.vehicle[used]))
        length = np.minimum(runs.lengths // RATE_HZ, WINDOW_S) * RATE_HZ
        slack = runs.lengths - length
        counts = np.ceil((slack - RATE_HZ + 1).clip(0) / (hop_s * RATE_HZ)).astype(np.intp) + 1
        windows = Runs(counts.cumsum() - counts, counts)
        place = (np.arange(counts.sum()) - windows.spread(windows.starts)) / windows.spread(np.maximum(counts - 1, 1))
        return cls(
            channels(signals)[used[rows]],
            Signals(*(each[used[rows]] for each in signals)),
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
        seconds = rows[:, ::RATE_HZ]
        leader = np.nan_to_num(self.signals.leader_speed[seconds])
        columns = self.signals.speed[seconds].mean(1), leader.std(1), np.diff(leader).std(1)
        return np.stack(columns, axis=1)
