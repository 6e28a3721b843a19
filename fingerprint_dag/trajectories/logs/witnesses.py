"""How a vehicle moved, from its speedometer, its fixes and its accelerometer. Each is checked against the others."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from fingerprint_dag.schema import FRAME_RATE_HZ, ROUNDING
from fingerprint_dag.sources.report import Conventions
from fingerprint_dag.trajectories.logs.signals import (
    DROP_OUT_S,
    MISSED_UPDATE,
    SLOWEST_PERIOD_S,
    Flags,
    Floats,
    Signal,
    median,
    moving_mean,
    travelled,
)
from fingerprint_dag.trajectories.merging.consistency import (
    agree,
    agree_roughly,
    contradicted_speeds,
    require_likely_speed,
    unconfirmed_speeds,
)
from fingerprint_dag.trajectories.merging.motion_samples import TELLING_SPEED_MPS
from fingerprint_dag.trajectories.quality import QualityReport
from fingerprint_dag.trajectories.runs import Runs, changes
from fingerprint_dag.trajectories.smoothing import smooth
from fingerprint_dag.trajectories.tracks.bounds import DIP_MPS
from fingerprint_dag.trajectories.tracks.jumps import PLACE_JUMP_M
from fingerprint_dag.trajectories.tracks.travel import SHORTEST_LOOK_FRAMES

SPEED_RESOLUTION_MPS = 1.1  # whole metres a second are the coarsest that loggers write
# A glitch goes both ways, and no ordinary car gains speed as fast as this. One reading alone is suspect at half of it.
_FASTEST_RISE_MPS2 = 6.0
_SPEED_TOLERANCE_MPS = 1.0
# A jump that returns within the first is a glitch. One that no vehicle could make may take up to the second.
_BRIEF_GLITCH_S, _LONGEST_GLITCH_S = 5.0, 60.0
# A speed that stands still is overruled by fixes that differ from it by this much, for this long.
_STUCK_MPS = 3.0
_STUCK_S = 3.0
_NOTABLE_SHARE = 0.05  # of the readings, if they are bad, makes a finding
_HOLE_S = 2.5  # in the speedometer's readings, which the fixes then fill
_COMPARED_S = 5.0  # two sensors are compared over this long, so that their noise and lag weigh little
_FEWEST_COMPARISONS = 5
_FEWEST_FOR_SCALE = 100  # steps, among which one false jump weighs little
_SCATTER = 0.25  # of a ratio's quartiles. A wrong unit gives a steady ratio, and a bad sensor does not.

# Smoothing is as short as leaves this much noise: a fifth of hard braking. The longest still shows an emergency stop.
_ACCEL_NOISE_MPS2 = 0.6
_SPEED_NOISE_MPS = 0.5
_SHORTEST_WINDOW_S = 0.9
_LONGEST_WINDOW_S = 5.0
_SURGE_MPS2 = 2.0  # beyond the acceleration that lasts
_LASTING_FRAMES = 101
_RARE_SURGES = 0.001  # of the frames
_WATCHED_S = 60.0  # acceleration is unknown where over half of so long a time was bridged

# An accelerometer's mean over half a second is the vehicle's own motion. One that shakes needs longer, up to a point.
_VIBRATION_S = 0.5
_VIBRATION_MPS2 = 0.4
_LONGEST_VIBRATION_S = 2.0
_BIAS_S = 30.0  # its mean over this long is the speedometer's; the rest is tilt and the road's slope
_SHORTEST_STANDSTILL_S = 2.0  # of an accelerometer's value. A live one always jitters.
_LEAST_CORRELATION = 0.3  # low, since speedometers lag by up to 2 s
_TELLING_ACCEL_MPS2 = 0.3  # a drive whose acceleration varies less cannot show the sensor's unit or sign
_WORST_RESIDUAL_MPS2 = 1.0  # a third of hard braking, as the usual difference from the speed's acceleration


@dataclass(frozen=True)
class Fixes:
    """Places in the plane, or along one axis."""

    places: Signal
    jumps: NDArray  # of each step; 0 for one that the vehicle drove
    velocity: Signal
    noise_m: float

    @classmethod
    def of(cls, time: Floats, cells: NDArray, max_speed_mps: float, quality: QualityReport) -> "Fixes":
        def too_fast(signal: Signal) -> NDArray:
            return signal.sudden_changes(max_speed_mps, PLACE_JUMP_M)

        def jumps_of(signal: Signal) -> NDArray:
            return np.where(far := too_fast(signal), far, signal.jumps_from_trend(PLACE_JUMP_M))

        read = _without_frozen(Signal.of(time, cells, resolution=0))
        # Fixes that are only shifted for a while still show the speed.
        places, jumps = read.without_glitches(too_fast, _LONGEST_GLITCH_S)[0].without_glitches(
            jumps_of, _BRIEF_GLITCH_S
        )
        if jumps.any():
            places = places.only(~places.stray_ends(jumps != 0))
            jumps = jumps_of(places)
        quality.add("position_spikes", len(read) - len(places))
        return cls(places, jumps, *_velocity(places, jumps != 0))

    def speed(self, scale: float | None) -> Signal:
        """A running median of three, which removes a fix that came late and leaves any braking as it is.

        `scale` is that of the fixes against a speedometer. With none, the speed is made to cover their road.
        """
        speeds = np.pad(np.abs(self.velocity.values), 1, "edge")
        speed = self.velocity.with_values(np.sort([speeds[:-2], speeds[1:-1], speeds[2:]], axis=0)[1])
        return speed.with_values(speed.values / (scale or self._driven_over_covered(speed)))

    def _driven_over_covered(self, speed: Signal) -> float:
        """A logger whose pace is not the receiver's skips or repeats fixes. Such steps are no speed, but are road."""
        places, seconds = self.places, np.diff(self.places.time)
        middle = places.time[:-1] + seconds / 2
        pace, course = speed.at(middle, DROP_OUT_S), np.angle(self.velocity.at(middle, DROP_OUT_S))
        driven, covered = pace * seconds, (np.diff(places.values) * np.exp(-1j * course)).real
        telling = (pace > TELLING_SPEED_MPS) & (seconds <= _HOLE_S)
        telling &= np.abs(covered - driven) < SLOWEST_PERIOD_S * pace
        return driven[telling].sum() / covered[telling].sum() if telling.sum() >= _FEWEST_FOR_SCALE else 1.0


def _without_frozen(places: Signal) -> Signal:
    """A vehicle comes to a standstill slowly, and leaves it slowly. Any other repeated fix is a receiver's last."""
    stays = Runs.starting(changes(places.values))
    if len(stays) == len(places):
        return places
    abrupt = np.abs(np.diff(places.values[stays.starts])) > _FASTEST_RISE_MPS2 * places.period_s * 0.75
    frozen = np.append(False, abrupt) | np.append(abrupt, False)
    return places.only(changes(places.values) | ~stays.spread(frozen))


def _velocity(places: Signal, jumps: Flags) -> tuple[Signal, float]:
    """At the middle of each step that was driven, over as long a chord as the noise asks for; and that noise."""
    driven = ~jumps & (np.diff(places.time) <= DROP_OUT_S)
    if driven.sum() < 3:
        return places.only(np.zeros(len(places), dtype=bool)), 0.0
    noise_m = _wander_m(places)
    half_s = max(places.period_s, min(_chord_s(noise_m), _LONGEST_WINDOW_S)) / 2
    pieces, step = Runs.starting(np.append(True, ~driven)), np.flatnonzero(driven)
    time = np.r_[places.time[step[0]], (places.time[step] + places.time[step + 1]) / 2, places.time[step[-1] + 1]]
    step = np.r_[step[0], step, step[-1]]
    piece = pieces.holding(step)
    first = np.maximum(time - half_s, places.time[pieces.starts[piece]])
    last = np.minimum(time + half_s, places.time[pieces.ends[piece]])
    chord = np.interp(last, places.time, places.values) - np.interp(first, places.time, places.values)
    return Signal(time, chord / (last - first), places.rows[step], places.period_s), noise_m


def _wander_m(places: Signal) -> float:
    """The noise of fixes a second apart, which has √20 times its size in the third difference.

    A fast receiver's errors hardly change from one fix to the next, and a standing one hides its own.
    """
    every = max(round(1 / places.period_s), 1)
    rates = np.diff(places.values[::every]) / np.diff(places.time[::every])
    rough, moving = np.abs(np.diff(rates, 2)), np.abs(rates[1:-1]) > TELLING_SPEED_MPS
    if not len(rough):
        return 0.0
    return median(rough[moving] if moving.any() else rough) * every * places.period_s / 20**0.5


def _chord_s(noise_m: float) -> float:
    return 2**0.5 * noise_m / _SPEED_NOISE_MPS


def without_speed_glitches(speed: Signal, longest_s: float = _LONGEST_GLITCH_S) -> Signal:
    """The longer a glitch lasts, the larger its jumps must be. Noise is none: it stays under 4 deviations of a step."""
    tolerance = max(_SPEED_TOLERANCE_MPS, 6 * speed.noise(TELLING_SPEED_MPS))
    for rate, least_s, lasts_s in (
        (_FASTEST_RISE_MPS2, 1, longest_s),
        (_FASTEST_RISE_MPS2, 0, min(longest_s, _BRIEF_GLITCH_S)),
        (_FASTEST_RISE_MPS2 / 2, 0, 0),
    ):
        jumps_of = partial(Signal.sudden_changes, rate=rate, tolerance=tolerance, least_s=least_s)
        speed, _ = speed.without_glitches(jumps_of, lasts_s)
    return speed


def speed_jumps(speed: Signal, max_accel_mps2: float) -> Flags:
    """The steps that no vehicle makes. A speedometer may catch up on a second's change at once."""
    return speed.sudden_changes(max_accel_mps2, _SPEED_TOLERANCE_MPS, least_s=1) != 0


def _without_false_zeros(speed: Signal, max_accel_mps2: float) -> Signal:
    """A standstill that begins or ends with a jump is a logger's 0 for "no reading", however long it lasts."""
    if not (jumps := speed_jumps(speed, max_accel_mps2)).any():
        return speed
    spells = Runs.starting(changes(speed.values == 0))
    abrupt = spells.count(np.append(jumps, False) | np.append(False, jumps)) > 0
    return speed.only(~spells.spread(abrupt) | (speed.values != 0))


def speedometer(time: Floats, cells: Floats, max_speed_mps: float, quality: QualityReport) -> Signal:
    """The readings that are a speed at all."""
    too_fast = cells > max_speed_mps * (1 + ROUNDING)
    note = "Many speeds are beyond max_speed_mps, and are not used. Check their unit, or raise that setting."
    quality.add("speed_out_of_bounds", too_fast.sum(), note if too_fast.mean() > _NOTABLE_SHARE else None)
    return Signal.of(time, np.where(too_fast | (cells <= -DIP_MPS), np.nan, np.maximum(cells, 0)), SPEED_RESOLUTION_MPS)


@dataclass(frozen=True)
class Speed:
    """The speedometer's readings, and those of the fixes wherever it has none."""

    readings: Signal
    measured: Signal  # the speedometer's alone
    fixes: Fixes | None  # None where they add nothing

    @classmethod
    def of(
        cls, read: Signal, fixes: Fixes | None, conventions: Conventions, max_accel_mps2: float, quality: QualityReport
    ) -> "Speed":
        ratio, steady = _covered_over_driven(fixes, read) if fixes else (None, False)
        if ratio is None or not agree(ratio):
            if not conventions.speed_unit_stated and (read.values > TELLING_SPEED_MPS).any():
                raise unconfirmed_speeds(ratio)
            if ratio is not None and steady:
                raise contradicted_speeds(ratio, conventions)
            if ratio is not None:
                quality.add("position_contradicted", 1, "The positions do not follow the speeds, and are not used.")
                fixes = None
            if len(read) > _FEWEST_COMPARISONS and fixes is None:
                require_likely_speed(median(read.values), conventions)
        if fixes is None or len(fixes.velocity) < 2:
            fixes = by_fixes = None
        else:
            by_fixes = fixes.speed(ratio)
        measured = without_speed_glitches(read.only(~_stuck(read, by_fixes)) if by_fixes and len(read) > 1 else read)
        measured = _without_false_zeros(measured, max_accel_mps2)
        if (jumps := speed_jumps(measured, max_accel_mps2)).any():
            measured = measured.only(~measured.stray_ends(jumps))
        note = "Many speeds jump, or stand still against the positions, and are not used."
        quality.add(
            "speed_spikes",
            len(read) - len(measured),
            note if len(measured) < (1 - _NOTABLE_SHARE) * len(read) else None,
        )
        if by_fixes is None or not len(fill := by_fixes.only(np.isnan(measured.at(by_fixes.time, _HOLE_S)))):
            return cls(measured, measured, None)
        order = np.argsort(np.append(measured.time, fill.time))
        time, values, rows = (
            np.append(getattr(measured, name), getattr(fill, name))[order] for name in ("time", "values", "rows")
        )
        period_s = (measured if len(measured) > len(fill) else fill).period_s
        return cls(without_speed_glitches(Signal(time, values, rows, period_s)), measured, fixes)

    def acceleration(self, time: Floats, tracks: Runs, speed: Floats, distance: Floats) -> tuple[Floats, Flags, Flags]:
        """The frames' acceleration, whether that is sharp enough to show braking, and which frames the fixes gave."""
        track = tracks.numbers()
        # A logger that saves rows by skipping most of the drive would miss most brakings, whatever its usual step.
        bridged = np.isnan(self.readings.at(time, MISSED_UPDATE * SLOWEST_PERIOD_S)) & (speed > TELLING_SPEED_MPS)
        watched = moving_mean(time, bridged.astype(float), _WATCHED_S) < 0.5 if bridged.any() else ~bridged

        def derived(window_s: float, period_s: float, chord_s: float = 0) -> tuple[Floats, Flags]:
            # Interpolating between readings, or taking a chord, has smoothed as much as a window half as long again.
            smoothed_s = 1.5 * max(period_s, chord_s)
            wanted_s = min(max(window_s, _SHORTEST_WINDOW_S), _LONGEST_WINDOW_S)
            frames = max(round(max(wanted_s**2 - smoothed_s**2, 0) ** 0.5 * FRAME_RATE_HZ) // 2 * 2 + 1, 3)
            sharp = max(window_s, smoothed_s) <= _LONGEST_WINDOW_S and period_s <= SLOWEST_PERIOD_S
            accel = smooth(distance, track, frames, 2) * FRAME_RATE_HZ**2
            return accel, tracks.spread((tracks.lengths >= max(frames, SHORTEST_LOOK_FRAMES)) & sharp) & watched

        # A Savitzky-Golay second derivative has a variance of 17 σ² Δt / T³ from noise in the speed.
        period_s, noise = self.measured.period_s, self.measured.noise(TELLING_SPEED_MPS) / _ACCEL_NOISE_MPS2
        accel, sharp = derived((17 * min(period_s, DROP_OUT_S) * noise**2) ** (1 / 3), period_s)
        if self.fixes is None:
            return accel, sharp, np.zeros(len(time), dtype=bool)
        # From noise in the place, it is 720 σ² Δt / T⁵.
        period_s, noise = self.fixes.places.period_s, self.fixes.noise_m / _ACCEL_NOISE_MPS2
        window_s = (720 * max(period_s, 1) * noise**2) ** (1 / 5)
        by_fixes, chord_s = np.isnan(self.measured.at(time, _HOLE_S)), _chord_s(self.fixes.noise_m)
        fixed_accel, fixed_sharp = derived(window_s, period_s, chord_s)
        # Mistimed fixes are no white noise. They feign as many brief surges as brakings, and surges are seldom real.
        lasting = np.maximum(smooth(distance, track, _LASTING_FRAMES, 2), 0) * FRAME_RATE_HZ**2
        while (fixed_accel - lasting > _SURGE_MPS2)[by_fixes & fixed_sharp].sum() > _RARE_SURGES * by_fixes.sum():
            window_s = 1.2 * max(window_s, _SHORTEST_WINDOW_S)
            fixed_accel, fixed_sharp = derived(window_s, period_s, chord_s)
        return np.where(by_fixes, fixed_accel, accel), np.where(by_fixes, fixed_sharp, sharp), by_fixes


def _covered_over_driven(fixes: Fixes, speed: Signal) -> tuple[float | None, bool]:
    """The road that the fixes cover over that which the speeds imply, and whether that ratio is steady."""
    places = fixes.places
    if min(len(places), len(speed)) < 2:
        return None, False
    apart = max(min(round(_COMPARED_S / places.period_s), len(places) // 3), 1)
    distance = speed.with_values(travelled(speed)).at(places.time, DROP_OUT_S)
    jumps = np.append(0, np.cumsum(fixes.jumps != 0))
    updates = np.searchsorted(speed.time[changes(speed.values)], places.time, "right")
    seconds, driven, covered, jumped, updated = (
        np.abs(each[apart:] - each[:-apart]) for each in (places.time, distance, places.values, jumps, updates)
    )
    telling = (driven > TELLING_SPEED_MPS * seconds) & (covered > 0) & (jumped == 0)
    # A speed that stands still may be stuck, so it can bear the fixes out but not contradict them.
    telling &= (updated > 0) | (np.abs(covered - driven) < _SCATTER / 2 * driven)
    if telling.sum() < _FEWEST_COMPARISONS:
        return None, False
    ratios = np.sort(covered[telling] / driven[telling])
    low, middle, high = ratios[np.arange(1, 4) * len(ratios) // 4]
    return float(middle), bool(high - low < _SCATTER * middle)


def _stuck(speed: Signal, by_fixes: Signal) -> Flags:
    """The readings of a speedometer that stays at one value, such as 0, while the fixes show another speed."""
    differs = np.abs(by_fixes.at(speed.time, _HOLE_S) - speed.values) > np.maximum(_STUCK_MPS, speed.values / 4)
    holds = Runs.starting(changes(speed.values))
    share, seconds = holds.count(differs) / holds.lengths, speed.time[holds.ends] - speed.time[holds.starts]
    return holds.spread((share > 1 / 3) & (share * (seconds + speed.period_s) >= _STUCK_S))


def accelerometer(time: Floats, cells: Floats, max_accel_mps2: float) -> Signal:
    """Its readings with the vibration averaged out, but for those of a sensor that is stuck or struck."""
    read = Signal.of(time, np.where(np.abs(cells) <= max_accel_mps2 * (1 + ROUNDING), cells, np.nan), resolution=0)
    holds = Runs.starting(changes(read.values))
    read = read.only(holds.spread(read.time[holds.ends] - read.time[holds.starts] < _SHORTEST_STANDSTILL_S))
    width_s = max(_VIBRATION_S, min(read.period_s, 1) * (read.noise() / _VIBRATION_MPS2) ** 2)
    read = read.with_values(moving_mean(read.time, read.values, width_s))
    return read.only(np.full(len(read), width_s <= _LONGEST_VIBRATION_S))


def fused_acceleration(sensor: Signal, time: Floats, derived: Floats, quality: QualityReport) -> Floats | None:
    """A complementary filter: quick changes from the accelerometer, and their slow mean from the speed.

    NaN where the accelerometer has no reading, and None if it is no better a witness than the speed.
    """
    sensed = sensor.at(time, MISSED_UPDATE * max(sensor.period_s, _VIBRATION_S / 2))
    both = ~np.isnan(sensed - derived)
    if sensor.period_s > _VIBRATION_S or both.sum() < FRAME_RATE_HZ:
        return None
    fused = sensed - moving_mean(time, sensed - derived, _BIAS_S)
    reported, actual = (moving_mean(time[both], each[both], _COMPARED_S) for each in (sensed, derived))
    sound = median(np.abs(fused - derived)[both]) < _WORST_RESIDUAL_MPS2
    if actual.std() > _TELLING_ACCEL_MPS2:
        sound &= (
            agree_roughly(reported.std() / actual.std()) and np.corrcoef(reported, actual)[0, 1] > _LEAST_CORRELATION
        )
    quality.add(
        "accel_contradicted",
        not sound,
        "Acceleration does not follow the speeds, and is not used. Check its unit and sign.",
    )
    return fused if sound else None
