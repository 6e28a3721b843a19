"""From the rows of vehicles' own logs to frames at 10 Hz, one vehicle at a time."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.schema import FRAME_RATE_HZ
from fingerprint_dag.settings.cleaning import CleaningSettings
from fingerprint_dag.sources.geodesy import east_north
from fingerprint_dag.sources.parts import BadContentError, require_rate
from fingerprint_dag.sources.report import Conventions
from fingerprint_dag.trajectories.logs.signals import (
    DROP_OUT_S,
    MISSED_UPDATE,
    SLOWEST_PERIOD_S,
    Flags,
    Floats,
    Signal,
    median,
)
from fingerprint_dag.trajectories.logs.stops import PARKED_S, DrivenFrames, with_standstills
from fingerprint_dag.trajectories.logs.witnesses import (
    SPEED_RESOLUTION_MPS,
    Fixes,
    Speed,
    accelerometer,
    fused_acceleration,
    speed_jumps,
    speedometer,
    without_speed_glitches,
)
from fingerprint_dag.trajectories.merging.consistency import agree_roughly
from fingerprint_dag.trajectories.merging.motion_samples import TELLING_SPEED_MPS
from fingerprint_dag.trajectories.quality import QualityReport, quantity
from fingerprint_dag.trajectories.runs import Runs, changes
from fingerprint_dag.trajectories.tracks.bounds import DIP_MPS
from fingerprint_dag.trajectories.tracks.jumps import TELEPORT_M, count_jumps
from fingerprint_dag.trajectories.tracks.sampling import LONGEST_BRIDGE_S
from fingerprint_dag.trajectories.tracks.steps import JUMP_M
from fingerprint_dag.trajectories.tracks.travel import distance_driven

_MOTION = ("speed_mps", "accel_mps2", "position_m", "x_m", "y_m", "latitude", "longitude", "heading_rad")
_DISTANCES = ("gap_m", "spacing_m", "time_headway_s", "lateral_m")  # these jump, as from one leader to the next
_LEADER_SPEEDS = ("leader_speed_mps", "range_rate_mps")
_SMOOTH = ("lateral_accel_mps2", "yaw_rate_radps", "steering_rad", "pedal")
_DOUBLE = ("position_m", "distance_m", "x_m", "y_m", "latitude", "longitude")
_ON_ONE_ROAD = {"position_m", "x_m", "edge", "lane"}
_DISTANCE_RESOLUTION_M = 1.0  # whole metres are the coarsest that loggers write
# A leader's speed is checked over two seconds, where it implies a change of the gap that no rounding explains.
_CLOSING_FRAMES = 20
_TELLING_CLOSING_M = 2 * _DISTANCE_RESOLUTION_M

Columns = dict[str, NDArray]


def are_logs(rows: pl.DataFrame, conventions: Conventions, settings: CleaningSettings) -> bool:
    """Whether each vehicle measured itself, with nothing that places it among the others."""
    if conventions.trip or conventions.format != "mapped":
        return conventions.trip
    columns = set(rows.columns)
    needs_places = settings.traffic == "complete" or ("leader" in columns and not columns & {"gap_m", "spacing_m"})
    return not columns & _ON_ONE_ROAD and not (needs_places and "latitude" in columns)


@dataclass(frozen=True)
class Logs:
    rows: pl.DataFrame  # as `stages.Tracks`, with a vehicle for each trip
    names: pl.Series  # of the vehicles. The second trip of `12` is `12#2`.
    rate_hz: float  # of the best witness of the motion
    derived: set[str]  # of `speed_mps` and `accel_mps2`, those that no sensor gave for most frames
    later_trips: int


def frames_of_logs(
    rows: pl.DataFrame, names: pl.Series, conventions: Conventions, settings: CleaningSettings, quality: QualityReport
) -> Logs:
    """The rows are in order of vehicle and frame. A vehicle whose log is refused is left out, unless all are."""
    measured = (*_MOTION, *_DISTANCES, *_LEADER_SPEEDS, *_SMOOTH)
    cells = {name: rows[name].to_numpy().astype(np.float64) for name in measured if name in rows}
    time, vehicles = rows["frame"].to_numpy() * conventions.tick_s, Runs.of(rows["vehicle"])
    stepped = [rows[name] for name in rows.columns if name not in (*measured, "frame", "vehicle")]
    logs, parts, later, refusals = [], [], list[str](), []
    for start, stop in zip(vehicles.starts.tolist(), (vehicles.ends + 1).tolist(), strict=True):
        own = {name: values[start:stop] for name, values in cells.items() if not np.isnan(values[start:stop]).all()}
        try:
            log = _Log(time[start:stop], own, [each[start:stop] for each in stepped], conventions, settings, quality)
        except BadContentError as refusal:
            refusals.append(refusal)
            quality.add("dropped_unusable", stop - start, f"Some vehicles are left out. Of the last, {refusal}")
            quality.leave_out("unusable", 1)
            continue
        if log.frames:
            vehicle, trips = rows["vehicle"][start], log.driven.trip[-1]
            codes = np.append(vehicle, len(names) + len(later) + np.arange(trips)).astype(np.int32)
            later += [f"{names[vehicle]}#{number + 2}" for number in range(trips)]
            keys = {
                "vehicle": log.driven.tracks.spread(codes[log.driven.trip]),
                "track": log.driven.tracks.numbers(),
            }
            parts.append(pl.DataFrame([*(pl.Series(*item) for item in keys.items()), *log.frames]))
            logs.append((log.period_s, log.derived))
    if len(refusals) == len(vehicles):
        raise refusals[0]
    if not parts:
        return Logs(rows.clear(), names, FRAME_RATE_HZ, set(), 0)
    frames = parts[0]
    if len(parts) > 1:
        frames = pl.concat(parts, how="diagonal", rechunk=True).sort("vehicle", maintain_order=True)
        frames = frames.with_columns(track=pl.struct("vehicle", "track").rle_id())
    derived = {name for name in ("speed_mps", "accel_mps2") if 2 * sum(name in own for _, own in logs) > len(logs)}
    rate_hz = round(1 / median(np.array([period_s for period_s, _ in logs])), 3)
    quality.add("trips_after_a_stop", len(later), "A long stop ends a trip. The later ones are named like trip#2.")
    return Logs(frames, pl.concat([names, pl.Series(later)]) if later else names, rate_hz, derived, len(later))


class _Log:
    """One vehicle's rows, and the frames that are made of them. There are none if it was never seen to drive."""

    driven: DrivenFrames
    period_s: float

    def __init__(
        self,
        time: Floats,
        cells: Columns,
        stepped: list[pl.Series],
        conventions: Conventions,
        settings: CleaningSettings,
        quality: QualityReport,
    ) -> None:
        self._row_time, self._cells, self._settings, self._quality = time, cells, settings, quality
        self._leaders = next((each.fill_null(-1).to_numpy() for each in stepped if each.name == "leader"), None)
        self.frames: list[pl.Series] = []
        self.derived: set[str] = set()
        self._row_s = median(np.diff(time)) if len(time) > 1 else 1 / FRAME_RATE_HZ
        if self._row_s > SLOWEST_PERIOD_S:
            require_rate(round(self._row_s, 3))
        # A speed may follow the axis that the vehicle drives down. No reading at all is -1.
        if (
            conventions.signed
            and "speed_mps" in cells
            and (cells["speed_mps"] < -DIP_MPS).sum() > (cells["speed_mps"] > 0).sum()
        ):
            cells |= {name: -cells[name] for name in ("speed_mps", "accel_mps2") if name in cells}
        max_speed_mps = settings.max_speed_mps or conventions.max_speed_mps
        places = _places(cells)
        self._fixes = None if places is None else Fixes.of(time, places, max_speed_mps, quality)
        read = speedometer(time, cells.get("speed_mps", np.full(len(time), np.nan)), max_speed_mps, quality)
        speed = Speed.of(read, self._fixes, conventions, settings.max_accel_mps2, quality)
        if len(speed.readings) < 2:
            self._leave_out("no_position_or_speed" if len(time) > 1 else "too_brief")
            return
        readings = with_standstills(speed.readings)
        self.driven = DrivenFrames.of(readings, self._jumps_s(speed), time)
        if not len(self.driven.frame):
            self._leave_out("parked" if self.driven.parked_rows else "too_brief")
            return
        self._time = self.driven.frame / FRAME_RATE_HZ
        speed_mps = np.interp(self._time, readings.time, readings.values)
        distance = distance_driven(speed_mps, self.driven.tracks)
        columns = self._motion(speed, speed_mps, distance)
        columns |= self._place(speed_mps, distance) | self._surroundings(speed_mps)
        self.frames = [
            pl.Series("frame", self.driven.frame.astype(np.int32)),
            *(
                pl.Series(name, values if name in _DOUBLE else values.astype(np.float32), nan_to_null=True)
                for name, values in columns.items()
            ),
            *map(self._stepped, stepped),
        ]
        self._count(speed)

    def _leave_out(self, reason: str) -> None:
        self._quality.add(f"dropped_{reason}", len(self._row_time))
        self._quality.leave_out(reason, 1)

    def _jumps_s(self, speed: Speed) -> Floats:
        """When the speed jumps for good, or a position that is given in metres. A satellite fix may jump at will."""
        moments = speed.readings.time[:-1][speed_jumps(speed.readings, self._settings.max_accel_mps2)]
        if self._fixes and "latitude" not in self._cells:
            far = np.abs(self._fixes.jumps) > (TELEPORT_M if len(speed.measured) else 0)
            moments = np.sort(np.append(moments, self._fixes.places.time[:-1][far]))
        count_jumps(len(moments), self._quality)
        return moments

    def _motion(self, speed: Speed, speed_mps: Floats, distance: Floats) -> Columns:
        time = self._time
        accel, sharp, by_fixes = speed.acceleration(time, self.driven.tracks, speed_mps, distance)
        self.period_s, sensed = speed.readings.period_s, np.zeros(len(time), dtype=bool)
        if "accel_mps2" in self._cells:
            sensor = accelerometer(self._row_time, self._cells["accel_mps2"], self._settings.max_accel_mps2)
            if (fused := fused_acceleration(sensor, time, accel, self._quality)) is not None:
                sensed = ~np.isnan(fused)
                accel = np.where(sensed, fused, accel)
                self.period_s = min(self.period_s, sensor.period_s) if sensed.mean() > 0.5 else self.period_s
        for name, title, derived in (("speed_mps", "Speed", by_fixes), ("accel_mps2", "Acceleration", sharp & ~sensed)):
            if mostly := derived.mean() > 0.5:
                self.derived.add(name)
            note = f"{title} is not reported, and was derived from the motion." if mostly else None
            self._quality.add(f"{quantity(name)}_derived_rows", np.count_nonzero(derived), note)
        unknown = ~(sharp | sensed)
        note = "The sensors are too slow or too noisy to show acceleration, so hard braking is not measured."
        self._quality.add("accel_unmeasured_rows", np.count_nonzero(unknown), note if unknown.mean() > 0.5 else None)
        return {"speed_mps": speed_mps, "accel_mps2": np.where(unknown, np.nan, accel)}

    def _place(self, speed: Floats, distance: Floats) -> Columns:
        if self._fixes is None:
            return {}
        time, cells, places, tracks = self._time, self._cells, self._fixes.places, self.driven.tracks
        jumps = self._fixes.jumps != 0
        # A receiver that stands may say nothing for as long as the wait lasts.
        standing = np.abs(np.diff(places.values)) < TELLING_SPEED_MPS * DROP_OUT_S
        jumps |= (np.diff(places.time) > DROP_OUT_S) & ~standing
        point = places.at(time, PARKED_S, jumps)
        if not np.iscomplexobj(places.values):
            return {"position_m": point}
        columns = {"x_m": point.real, "y_m": np.where(np.isnan(point), np.nan, point.imag)}
        if "latitude" not in cells:
            return columns
        longitude = np.unwrap(cells["longitude"][places.rows], period=360)
        columns["latitude"] = places.with_values(cells["latitude"][places.rows]).at(time, PARKED_S, jumps)
        longitude = places.with_values(longitude).at(time, PARKED_S, jumps)
        columns["longitude"] = longitude - 360 * np.round(longitude / 360)
        if "heading_rad" not in cells:
            velocity = self._fixes.velocity.at(time, DROP_OUT_S)
            course = tracks.filled(np.angle(velocity), (speed > TELLING_SPEED_MPS) & ~np.isnan(velocity))
            columns["heading_rad"] = np.where(np.isnan(point), np.nan, course)
        trips = Runs.starting(changes(tracks.spread(self.driven.trip)))
        return columns | {"distance_m": distance - trips.spread(distance[trips.starts])}

    def _surroundings(self, speed: Floats) -> Columns:
        """The other measured columns, each from its own readings."""
        columns = {}
        for name, cells in self._cells.items():
            if name in (*_DISTANCES, *_LEADER_SPEEDS):
                columns[name] = self._ranged(name, cells)
            elif name in _SMOOTH:
                signal = Signal.of(self._row_time, cells, resolution=np.inf)
                columns[name] = signal.at(self._time, _reach_s(signal))
            elif name == "heading_rad":
                signal = Signal.of(self._row_time, np.exp(1j * cells), resolution=np.inf)
                columns[name] = np.angle(signal.at(self._time, _reach_s(signal)))
        if "range_rate_mps" in columns:
            columns.setdefault("leader_speed_mps", speed + columns.pop("range_rate_mps"))
        if (
            "leader_speed_mps" in columns
            and "gap_m" in columns
            and _contradicts(columns["leader_speed_mps"] - speed, columns["gap_m"])
        ):
            note = "The leader's speed does not follow the gap, and is not used. A relative speed is a range_rate."
            self._quality.add("leader_speed_contradicted", 1, note)
            del columns["leader_speed_mps"]
        return columns

    def _ranged(self, name: str, cells: Floats) -> Floats:
        """A quantity that jumps when the leader changes, and is never interpolated across that."""
        if name in _LEADER_SPEEDS:
            read = Signal.of(self._row_time, cells, SPEED_RESOLUTION_MPS)
            signal = without_speed_glitches(read, LONGEST_BRIDGE_S)
            jumps = signal.sudden_changes(self._settings.max_accel_mps2, SPEED_RESOLUTION_MPS) != 0
        else:
            read = Signal.of(self._row_time, cells, _DISTANCE_RESOLUTION_M)
            signal, sizes = read.without_glitches(lambda one: one.jumps_from_trend(JUMP_M), LONGEST_BRIDGE_S)
            jumps = sizes != 0
            if name != "lateral_m":  # 0 says that there is no leader
                jumps |= changes(signal.values > 0)[1:]
        if self._leaders is not None and name != "lateral_m":
            jumps |= changes(self._leaders[signal.rows])[1:]
        self._quality.add(f"{quantity(name)}_spikes", len(read) - len(signal))
        if len(signal) > 1 and signal.period_s > SLOWEST_PERIOD_S:
            self._quality.add(
                f"{quantity(name)}_too_slow",
                1,
                f"The {quantity(name)} is updated too seldom to be followed, and is not used.",
            )
            return np.full(len(self._time), np.nan)
        return signal.at(self._time, _reach_s(signal), jumps)

    def _stepped(self, column: pl.Series) -> pl.Series:
        """A value that holds until the next, such as a lane or a speed limit: that of the nearest row."""
        if column.has_nulls():
            column = column.forward_fill(limit=round(SLOWEST_PERIOD_S / self._row_s))
        starts = np.append(0, np.searchsorted(self._time, (self._row_time[1:] + self._row_time[:-1]) / 2))
        return column[Runs(starts, np.diff(starts, append=len(self._time))).numbers()]

    def _count(self, speed: Speed) -> None:
        quality, driven = self._quality, self.driven
        quality.add("dropped_parked", driven.parked_rows)
        note = (
            f"Resampled from {1 / self._row_s:.2g} Hz to 10 Hz."
            if abs(self._row_s * FRAME_RATE_HZ - 1) > 0.05
            else None
        )
        quality.add("dropped_by_resampling", len(self._row_time) - driven.parked_rows - len(driven.frame), note)
        quality.add("frames_bridged", np.isnan(speed.readings.at(self._time, 1.9 * speed.readings.period_s)).sum())


def _places(cells: Columns) -> NDArray | None:
    if "latitude" in cells and "longitude" in cells:
        east, north = east_north(cells["latitude"], cells["longitude"])
        return east + 1j * north
    cells.pop("latitude", None)
    return cells["x_m"] + 1j * cells["y_m"] if "x_m" in cells and "y_m" in cells else cells.get("position_m")


def _reach_s(signal: Signal) -> float:
    return max(signal.period_s + LONGEST_BRIDGE_S, MISSED_UPDATE * signal.period_s)


def _contradicts(range_rate: Floats, gap: Floats) -> bool:
    """Whether the gap's change over two seconds is plainly not what the two speeds imply."""
    actual = gap[_CLOSING_FRAMES:] - gap[:-_CLOSING_FRAMES]
    implied = np.convolve(range_rate, np.ones(_CLOSING_FRAMES))[_CLOSING_FRAMES : len(gap)] / FRAME_RATE_HZ
    # A gap that stands still is a sensor's stand-in, and a few seconds may all be one sensor's bad moment.
    telling: Flags = (np.abs(implied) > _TELLING_CLOSING_M) & (np.abs(actual) > 0)
    return bool(telling.sum() > max(len(gap) / 10, _CLOSING_FRAMES)) and not agree_roughly(
        median(actual[telling] / implied[telling])
    )
