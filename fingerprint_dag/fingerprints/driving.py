"""From a recording to its vehicles' signals. They are not smoothed, which would blur how a driver works the pedals."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.fingerprints.signals import (
    FARTHEST_LEADER_M,
    OPTIONAL,
    RATE_HZ,
    SHORTEST_S,
    STEP_S,
    Floats,
    Signals,
    signals_text,
)
from fingerprint_dag.schema import FRAME_RATE_HZ, Recording, with_all_columns
from fingerprint_dag.settings.observation import ObservationSettings
from fingerprint_dag.trajectories.road.lane_lines import find_lines, nearest_line
from fingerprint_dag.trajectories.runs import Runs, changes
from fingerprint_dag.trajectories.smoothing import smooth

SMALLEST_SHARE = 0.25  # of a vehicle's driving; a signal that is known for less of it is left out
STANDSTILL_MPS = 0.5
LONGEST_STOP_S = 8
SHORTEST_SPELL_S = 2
NEW_LEADER_M = 2  # a step in the gap this large in one sample
SLOPE_SAMPLES = 9
# Trips are compared at one of these. A source counts for the fastest that it reaches, and else for the slowest.
RATES_HZ = (1, 2, RATE_HZ)
SLOWEST_FOR_YAW_MPS = 3  # below this, an accelerometer's bias would pass for a sharp turn
DRIVING_COLUMNS = [  # all that is read of the frames
    *("vehicle_id", "track", "studied", "direction", "lateral_m", "speed_mps", "length_m"),
    *("leader_id", "spacing_m", "gap_m", "leader_speed_mps"),
    *("accel_mps2", "lateral_accel_mps2", "yaw_rate_dps", "steering_deg", "pedal", "brake"),
]
_STRIDE = FRAME_RATE_HZ // RATE_HZ

Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class DrivingSignals:
    """The studied vehicles' signals, end to end."""

    vehicle_ids: pl.Series
    rate_hz: NDArray[np.intp]  # of each vehicle, among RATES_HZ
    vehicle: NDArray[np.intp]  # of each sample, counted from 0
    is_first: Flags  # of a track
    signals: Signals  # those that are known anywhere

    @classmethod
    def of(cls, recording: Recording, settings: ObservationSettings, most_hz: int = RATE_HZ) -> "DrivingSignals":
        """A faster source is taken as a logger of `most_hz` would have seen it."""
        frames, info = with_all_columns(recording.frames), recording.info
        tracks = Runs.of(frames["track"])
        place = np.arange(frames.height, dtype=np.int32) - tracks.spread(tracks.starts.astype(np.int32))
        studied = frames["studied"].to_numpy()
        ends = np.flatnonzero((place % _STRIDE == _STRIDE - 1) & studied)
        is_first = place[ends] < _STRIDE

        firsts = tracks.starts[studied[tracks.starts]]
        of_tracks = frames["vehicle_id"].gather(firsts)
        vehicle = of_tracks.rle_id().to_numpy().astype(np.intp)[np.searchsorted(firsts, ends, "right") - 1]
        ids = of_tracks.unique(maintain_order=True)
        reached = (pl.when(info.is_sampled_at(rate)).then(rate) for rate in RATES_HZ)
        own_hz = ids.to_frame().with_columns(hz=pl.max_horizontal(*reached, RATES_HZ[0]))["hz"].to_numpy()
        is_slow, is_slowed = (own_hz < RATE_HZ)[vehicle], (own_hz > most_hz)[vehicle]
        logged = (
            np.union1d(np.flatnonzero(place % (FRAME_RATE_HZ // most_hz) == 0), tracks.ends)
            if is_slowed.any()
            else None
        )

        def sampled(column: pl.Series) -> Floats:
            """The mean of two frames. A slow logger's frames are interpolated already, so one of them is taken."""
            values = np.asarray(column, np.float32)
            samples = np.where(is_slow, values[ends - 1], (values[ends] + values[ends - 1]) / 2)
            if logged is not None:
                samples[is_slowed] = np.interp(ends[is_slowed] - 1, logged, values[logged])
            return samples

        speed, gap = sampled(frames["speed_mps"]), sampled(_gaps(frames, settings.assumed_length_m))
        leader_speed = sampled(frames["leader_speed_mps"])
        if (unmeasured := np.isnan(leader_speed) & np.isfinite(gap)).any():
            leader_speed[unmeasured] = (speed + _opening_speeds(gap, is_first))[unmeasured]
        leader_speed[gap > FARTHEST_LEADER_M] = np.nan
        gap[np.isnan(leader_speed) | (gap <= 0)] = np.nan
        offset = _lane_offsets(sampled(frames["lateral_m"]), frames["direction"].fill_null(0).to_numpy()[ends])

        columns = ["pedal", "brake", "steering_deg", "yaw_rate_dps", "lateral_accel_mps2"]
        columns += ["accel_mps2"] * (info.own_sensors and not info.acceleration_derived)
        controls = _controls({name: sampled(frames[name]) for name in columns if name in frames}, speed, vehicle)
        optional = {"gap": gap, "leader_speed": leader_speed, "lane_offset": offset} | controls
        signals = {"speed": speed} | {name: values for name, values in optional.items() if np.isfinite(values).any()}
        return cls(ids, np.minimum(own_hz, most_hz), vehicle, is_first, signals)

    @cached_property
    def on_the_move(self) -> Flags:
        """A short stop counts, since how a driver stops and sets off tells much. Waiting and parking do not."""
        moving = self.signals["speed"] > STANDSTILL_MPS
        spells = Runs.starting(changes(moving) | self.is_first)
        return moving | spells.spread(spells.lengths <= LONGEST_STOP_S * RATE_HZ)

    def usable(self, names: Collection[str] = ()) -> Flags:
        """The samples on the move that have these signals, in spells long enough to tell anything."""
        # A jerk takes three samples, so a track's first two have none.
        driven = self.on_the_move & ~self.is_first & ~np.roll(self.is_first, 1)
        return _in_spells(np.all([driven, *(np.isfinite(self.signals[name]) for name in ("speed", *names))], axis=0))

    def best_signals(self, allowed: Collection[str] = OPTIONAL) -> NDArray[np.object_]:
        """Each vehicle's `signals_text`, or None with too little driving. A signal is added if it leaves enough."""
        kept, names = self.usable(), [name for name in OPTIONAL if name in allowed and name in self.signals]
        needed = np.maximum(SMALLEST_SHARE * self.seconds(kept), SHORTEST_S - 2.5 * STEP_S)
        has = [self.seconds(kept) >= needed]
        for name in names:
            left = _in_spells(kept & np.isfinite(self.signals[name]))
            has.append(self.seconds(left) >= needed)
            kept = np.where(has[-1][self.vehicle], left, kept)
        kinds, kind = np.unique(has, axis=1, return_inverse=True)
        return np.array(
            [signals_text(list(compress(names, rest))) if any_ else None for any_, *rest in kinds.T], object
        )[kind]

    def half(self, vehicles: NDArray[np.intp], late: bool) -> "DrivingSignals":
        """The first or the second half of these vehicles' samples, and nothing of the others."""
        runs = Runs.starting(changes(self.vehicle))
        is_late = np.arange(len(self.vehicle)) >= runs.spread(runs.starts + runs.lengths // 2)
        return self._only(np.flatnonzero((is_late == late) & np.isin(self.vehicle, vehicles)))

    def blocks(self) -> list["DrivingSignals"]:
        """Some of the vehicles at a time, which bounds the memory of their windows."""
        blocks = Runs.starting(changes(self.vehicle)).blocks()
        return [self] if len(blocks) == 1 else list(map(self._only, blocks))

    def among(self, vehicle_ids: pl.Series) -> Flags:
        return self.vehicle_ids.is_in(vehicle_ids.implode()).to_numpy()

    def seconds(self, samples: Flags) -> NDArray[np.float64]:
        return np.bincount(self.vehicle[samples], minlength=len(self.vehicle_ids)) / RATE_HZ

    def _only(self, rows: NDArray[np.intp] | slice) -> "DrivingSignals":
        vehicle, signals = self.vehicle[rows], {name: values[rows] for name, values in self.signals.items()}
        return replace(self, vehicle=vehicle, is_first=self.is_first[rows] | changes(vehicle), signals=signals)


def _in_spells(known: Flags) -> Flags:
    spells = Runs.starting(changes(known))
    return known & spells.spread(spells.lengths >= SHORTEST_SPELL_S * RATE_HZ)


def _controls(logged: dict[str, Floats], speed: Floats, vehicle: NDArray[np.intp]) -> dict[str, Floats]:
    """Free of each logger's own zero and of its pedals' scale. A sensor that never moves is dead, but for a brake."""
    if not logged:
        return {}
    if "lateral_accel_mps2" in logged:
        turning = np.degrees(logged["lateral_accel_mps2"] / np.maximum(speed, SLOWEST_FOR_YAW_MPS))
        yaw = logged.get("yaw_rate_dps", turning)
        logged = logged | {"yaw_rate_dps": np.where(np.isnan(yaw), turning, yaw)}
    pedal, brake = (pl.col("pedal") - pl.col("pedal").quantile(0.01)).clip(0), pl.col("brake") - pl.col("brake").min()
    moving = pl.col("speed") > STANDSTILL_MPS
    rules = {
        "pedal": ("pedal", pedal / pedal.filter(moving).mean()),
        "brake": ("brake", (brake / brake.max()).fill_nan(0)),
        **{
            name: (
                column,
                pl.when(pl.col(column).max() > pl.col(column).min()).then(
                    pl.col(column) - pl.col(column).filter(moving).median()
                ),
            )
            for name, column in (("steering", "steering_deg"), ("yaw", "yaw_rate_dps"), ("accel", "accel_mps2"))
        },
    }
    table = pl.DataFrame(logged | {"speed": speed, "vehicle": vehicle}, nan_to_null=True)
    table = table.select(**{name: rule.over("vehicle") for name, (column, rule) in rules.items() if column in logged})
    return {each.name: np.asarray(each, np.float32) for each in table}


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
