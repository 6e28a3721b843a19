"""From a recording to the windows of driving that the encoder takes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.fingerprints.signals import (
    FARTHEST_LEADER_M,
    RATE_HZ,
    SHORTEST_S,
    SIGNAL_SETS,
    WINDOW_S,
    Floats,
    Signals,
    channels,
)
from fingerprint_dag.schema import FRAME_RATE_HZ, Recording, with_all_columns
from fingerprint_dag.settings.observation import ObservationSettings
from fingerprint_dag.trajectories.context import context_blocks
from fingerprint_dag.trajectories.lane_lines import find_lines, nearest_line
from fingerprint_dag.trajectories.runs import Runs, changes

SMALLEST_SHARE = 0.25  # of a vehicle's driving; a signal that is known for less of it is left out
MOVING_MPS = 0.5
LONGEST_STOP_S = 8
SHORTEST_SPELL_S = 2
HOP_S = 15
_STRIDE = FRAME_RATE_HZ // RATE_HZ


@dataclass(frozen=True)
class Driving:
    """The studied vehicles' signals, end to end."""

    vehicle_ids: pl.Series
    vehicle: NDArray[np.intp]  # of each sample, counted from 0
    is_first: NDArray[np.bool_]  # of a track
    signals: Signals

    @classmethod
    def of(cls, recording: Recording, settings: ObservationSettings) -> "Driving":
        frames = recording.frames
        columns = frames.select("vehicle_id", "track", "studied", speed="speed_mps").with_columns(
            *_leader(recording, settings), lane_offset=_lane_offsets(frames)
        )
        if not frames["studied"].all():
            columns = columns.filter("studied")
        vehicles = Runs.of(columns["vehicle_id"].rle_id())
        tracks = Runs.of(columns["track"])
        place = np.arange(columns.height) - tracks.spread(tracks.starts)
        ends = np.flatnonzero(place % _STRIDE == _STRIDE - 1)
        values = (columns[name].cast(pl.Float32).to_numpy() for name in Signals._fields)
        return cls(
            columns["vehicle_id"].gather(vehicles.starts),
            vehicles.numbers()[ends].astype(np.intp),
            place[ends] < _STRIDE,
            Signals(*((each[ends] + each[ends - 1]) / 2 for each in values)),
        )

    @cached_property
    def on_the_move(self) -> NDArray[np.bool_]:
        """A short stop counts, since how a driver stops and sets off tells much. Waiting and parking do not."""
        moving = self.signals.speed > MOVING_MPS
        spells = Runs.starting(changes(moving) | self.is_first)
        return moving | spells.spread(spells.lengths <= LONGEST_STOP_S * RATE_HZ)

    @cached_property
    def usable(self) -> dict[str, NDArray[np.bool_]]:
        """For each set of signals, the samples on the move that have them, in spells long enough to tell anything."""
        measured = {name: np.isfinite(values) for name, values in self.signals._asdict().items()}
        driven, usable = self.on_the_move & measured["speed"] & ~self.is_first, {}
        for signal_set, names in SIGNAL_SETS.items():
            known = np.all([driven, *(measured[name] for name in names)], axis=0)
            spells = Runs.starting(changes(known))
            usable[signal_set] = known & spells.spread(spells.lengths >= SHORTEST_SPELL_S * RATE_HZ)
        return usable

    @cached_property
    def supported(self) -> dict[str, NDArray[np.bool_]]:
        """For each set of signals, the vehicles that have enough driving with it."""
        seconds = {name: self.seconds(samples) for name, samples in self.usable.items()}
        # The first sample has no change to show, so a track of just SHORTEST_S gives a little less.
        needed = np.maximum(SMALLEST_SHARE * seconds["speed alone"], SHORTEST_S - 0.5)
        return {name: seconds[name] >= needed for name in SIGNAL_SETS}

    def half(self, vehicles: NDArray[np.intp], late: bool) -> "Driving":
        """The first or the second half of these vehicles' samples, and nothing of the others."""
        runs = Runs.starting(changes(self.vehicle))
        is_late = np.arange(len(self.vehicle)) >= runs.spread(runs.starts + runs.lengths // 2)
        rows = np.flatnonzero((is_late == late) & np.isin(self.vehicle, vehicles))
        vehicle, signals = self.vehicle[rows], Signals(*(each[rows] for each in self.signals))
        return Driving(self.vehicle_ids, vehicle, self.is_first[rows] | changes(vehicle), signals)

    def seconds(self, samples: NDArray[np.bool_]) -> NDArray[np.float64]:
        return np.bincount(self.vehicle[samples], minlength=len(self.vehicle_ids)) / RATE_HZ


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
    def of(cls, driving: Driving, signal_set: str, vehicles: NDArray[np.bool_]) -> "Windows":
        used = driving.usable[signal_set] & vehicles[driving.vehicle]
        rows = np.flatnonzero(used | np.roll(used, -1))  # a sample's change is from the one before it
        kept = ("speed", *SIGNAL_SETS[signal_set])
        unknown = np.full(len(rows), np.nan, np.float32)
        signals = Signals(
            *(each[rows] if name in kept else unknown for name, each in driving.signals._asdict().items())
        )
        runs = Runs.starting(changes(driving.vehicle[used]))
        length = np.minimum(runs.lengths // RATE_HZ, WINDOW_S) * RATE_HZ
        slack = runs.lengths - length
        counts = np.ceil((slack - RATE_HZ + 1).clip(0) / (HOP_S * RATE_HZ)).astype(np.intp) + 1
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


def _leader(recording: Recording, settings: ObservationSettings) -> pl.DataFrame:
    """The `gap` and `leader_speed`: as measured where they were, because smoothing would blur the driver's timing."""
    frames = with_all_columns(recording.frames)
    gap, leader_speed = frames["gap_m"], frames["leader_speed_mps"]
    if (frames["spacing_m"].is_not_null() & gap.is_null()).any() or (gap.is_not_null() & leader_speed.is_null()).any():
        alone = replace(recording, frames=frames.with_columns(traffic_complete=False))  # spares the search of traffic
        context = pl.concat(block.select("gap_m", "closing_mps") for block in context_blocks(alone, settings))
        gap = gap.fill_null(context["gap_m"])
        leader_speed = leader_speed.fill_null(frames["speed_mps"] - context["closing_mps"])
    near = (gap <= FARTHEST_LEADER_M).fill_null(True)
    return pl.select(gap=pl.when(near).then(gap), leader_speed=pl.when(near).then(leader_speed))


def _lane_offsets(frames: pl.DataFrame) -> Floats:
    lateral, direction = frames["lateral_m"].to_numpy(), frames["direction"].fill_null(0).to_numpy()
    offsets, known = np.full(frames.height, np.nan, np.float32), np.isfinite(lateral)
    for way in frames["direction"].fill_null(0).unique():
        rows = known & (direction == way)
        if lines := find_lines(lateral[rows]):
            offsets[rows] = nearest_line(np.array(lines), lateral[rows])[1]
    return offsets
