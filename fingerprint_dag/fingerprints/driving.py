"""From a recording to its vehicles' signals. They are not smoothed, which would blur how a driver works the pedals."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.fingerprints.signals import (
    FARTHEST_LEADER_M,
    RATE_HZ,
    SHORTEST_S,
    SIGNAL_SETS,
    STEP_S,
    Floats,
    Signals,
)
from fingerprint_dag.schema import FRAME_RATE_HZ, Recording, with_all_columns
from fingerprint_dag.settings.observation import ObservationSettings
from fingerprint_dag.trajectories.road.lane_lines import find_lines, nearest_line
from fingerprint_dag.trajectories.runs import Runs, changes
from fingerprint_dag.trajectories.smoothing import smooth

SMALLEST_SHARE = 0.25  # of a vehicle's driving; a signal that is known for less of it is left out
MOVING_MPS = 0.5
LONGEST_STOP_S = 8
SHORTEST_SPELL_S = 2
NEW_LEADER_M = 2  # a step in the gap this large in one sample
SLOPE_SAMPLES = 9
DRIVING_COLUMNS = [  # all that is read of the frames
    *("vehicle_id", "track", "studied", "direction", "lateral_m", "speed_mps", "length_m"),
    *("leader_id", "spacing_m", "gap_m", "leader_speed_mps"),
]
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
        frames = with_all_columns(recording.frames)
        tracks = Runs.of(frames["track"])
        place = np.arange(frames.height, dtype=np.int32) - tracks.spread(tracks.starts.astype(np.int32))
        studied = frames["studied"].to_numpy()
        ends = np.flatnonzero((place % _STRIDE == _STRIDE - 1) & studied)
        is_first = place[ends] < _STRIDE

        def sampled(values: pl.Series | Floats) -> Floats:
            values = np.asarray(values, np.float32)
            return (values[ends] + values[ends - 1]) / 2

        speed, gap = sampled(frames["speed_mps"]), sampled(_gaps(frames, settings.assumed_length_m))
        leader_speed = sampled(frames["leader_speed_mps"])
        if (unmeasured := np.isnan(leader_speed) & np.isfinite(gap)).any():
            leader_speed[unmeasured] = (speed + _opening_speeds(gap, is_first))[unmeasured]
        far = gap > FARTHEST_LEADER_M
        gap[far | (gap <= 0)], leader_speed[far] = np.nan, np.nan
        offset = _lane_offsets(sampled(frames["lateral_m"]), frames["direction"].fill_null(0).to_numpy()[ends])

        firsts = tracks.starts[studied[tracks.starts]]
        ids = frames["vehicle_id"].gather(firsts)
        vehicle = ids.rle_id().to_numpy().astype(np.intp)[np.searchsorted(firsts, ends, "right") - 1]
        return cls(ids.unique(maintain_order=True), vehicle, is_first, Signals(speed, gap, leader_speed, offset))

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
        # A jerk takes three samples, so a track's first two have none.
        driven, usable = self.on_the_move & measured["speed"] & ~self.is_first & ~np.roll(self.is_first, 1), {}
        for signal_set, names in SIGNAL_SETS.items():
            known = np.all([driven, *(measured[name] for name in names)], axis=0)
            spells = Runs.starting(changes(known))
            usable[signal_set] = known & spells.spread(spells.lengths >= SHORTEST_SPELL_S * RATE_HZ)
        return usable

    @cached_property
    def supported(self) -> dict[str, NDArray[np.bool_]]:
        """For each set of signals, the vehicles that have enough driving with it."""
        seconds = {name: self.seconds(samples) for name, samples in self.usable.items()}
        needed = np.maximum(SMALLEST_SHARE * seconds["speed alone"], SHORTEST_S - 2.5 * STEP_S)
        return {name: seconds[name] >= needed for name in SIGNAL_SETS}

    def half(self, vehicles: NDArray[np.intp], late: bool) -> "Driving":
        """The first or the second half of these vehicles' samples, and nothing of the others."""
        runs = Runs.starting(changes(self.vehicle))
        is_late = np.arange(len(self.vehicle)) >= runs.spread(runs.starts + runs.lengths // 2)
        rows = np.flatnonzero((is_late == late) & np.isin(self.vehicle, vehicles))
        vehicle, signals = self.vehicle[rows], Signals(*(each[rows] for each in self.signals))
        return Driving(self.vehicle_ids, vehicle, self.is_first[rows] | changes(vehicle), signals)

    def blocks(self) -> list["Driving"]:
        """Some of the vehicles at a time, which bounds the memory of their windows."""
        if len(blocks := Runs.starting(changes(self.vehicle)).blocks()) == 1:
            return [self]
        return [
            Driving(
                self.vehicle_ids, self.vehicle[rows], self.is_first[rows], Signals(*(x[rows] for x in self.signals))
            )
            for rows in blocks
        ]

    def seconds(self, samples: NDArray[np.bool_]) -> NDArray[np.float64]:
        return np.bincount(self.vehicle[samples], minlength=len(self.vehicle_ids)) / RATE_HZ


def _gaps(frames: pl.DataFrame, assumed_length_m: float) -> pl.Series:
    """Bumper to bumper: as measured, or else the spacing less the leader's length."""
    if not (frames["gap_m"].is_null() & frames["spacing_m"].is_not_null()).any():
        return frames["gap_m"]
    vehicles = frames.select("vehicle_id", "length_m")[Runs.of(frames["track"]).starts].unique(
        "vehicle_id", keep="first"
    )
    leaders = frames["leader_id"].rle().struct.unnest()
    lengths = leaders["value"].replace_strict(*vehicles, default=None).fill_null(assumed_length_m)
    return frames["gap_m"].fill_null(frames["spacing_m"] - np.repeat(lengths.to_numpy(), leaders["len"].to_numpy()))


def _opening_speeds(gap: Floats, is_first: NDArray[np.bool_]) -> NDArray[np.float64]:
    """The gap's slope behind each leader."""
    starts = is_first | changes(np.isnan(gap)) | (np.abs(np.diff(gap, prepend=gap[:1])) > NEW_LEADER_M)
    return smooth(gap, starts.cumsum(), SLOPE_SAMPLES, 1) * RATE_HZ


def _lane_offsets(lateral: Floats, direction: NDArray[np.integer]) -> Floats:
    offsets, known = np.full_like(lateral, np.nan), np.isfinite(lateral)
    for way in np.unique(direction[known]):
        rows = known & (direction == way)
        if lines := find_lines(lateral[rows]):
            offsets[rows] = nearest_line(np.array(lines), lateral[rows])[1]
    return offsets
