"""A wide family of simulated drivers, from cruise controls to people who work the pedal in jerks.

One car-following law spans the usual ones. Its `gap_shape` is 1 in Helly's linear model and -2 in the IDM, and its
`nearness` is 1 in the Gazis-Herman-Rothery model. Delay, action points, noise and the car's own lags come on top.
"""

from typing import NamedTuple

import numpy as np

from fingerprint_dag.fingerprints.pretraining.noise import drift, log_uniform, normal, uniform
from fingerprint_dag.fingerprints.pretraining.traffic import Traffic
from fingerprint_dag.fingerprints.signals import RATE_HZ, STEP_S, Floats, Signals

LANE_WIDTH_M = 3.6
USUAL_SPEED_MPS = 12
TRIMMING_S = 12  # in which a driver makes up for a foot that is too light or too heavy


class Habit(NamedTuple):
    """Drawn evenly between its bounds: on a log scale if both are positive, else with what is below 0 taken as 0."""

    low: float
    high: float
    between_trips: float = 0.03  # its standard deviation, as a share of the range


HABITS = {
    "time_gap_s": Habit(0.45, 3.0, 0.08),
    "jam_gap_m": Habit(1.0, 7.0, 0.08),
    "gap_growth": Habit(0.65, 1.15),  # the power of speed that the wanted gap grows with
    "gap_gain": Habit(0.006, 0.35),
    "gap_shape": Habit(0.0, 3.0),  # subtracted from 1
    "catching_up_mps2": Habit(0.2, 2.5),
    "speed_gain": Habit(0.12, 1.3),
    "closing_factor": Habit(0.5, 2.8),
    "nearness": Habit(-0.4, 1.2),
    "low_speed_boost": Habit(-0.1, 0.5),
    "leader_accel_gain": Habit(-0.6, 0.6),
    "looking_ahead": Habit(-0.5, 0.6),  # the weight of the car in front of the leader
    "delay_s": Habit(0.0, 1.8),
    "blind_mps": Habit(-0.7, 0.6),  # a smaller difference in speed goes unnoticed
    "gap_slack": Habit(-0.3, 0.3),  # so does this share of the wanted gap
    "gap_wander": Habit(0.01, 0.35),
    "gap_wander_s": Habit(5, 50),
    "haste": Habit(0.9, 1.35),  # the wanted speed, as a share of the road's
    "free_gain": Habit(0.1, 0.6),
    "action_threshold_mps2": Habit(-0.3, 0.6),
    "actions_per_s": Habit(0.15, 10),
    "overshoot": Habit(-0.6, 1.2),
    "aim_error_mps2": Habit(0.005, 0.4),
    "noise_mps2": Habit(0.01, 0.5),
    "noise_s": Habit(0.2, 6),
    "pumping_mps2": Habit(-0.4, 0.45),  # rhythmic pressing and lifting
    "pumping_hz": Habit(0.06, 0.7),
    "taps_mps2": Habit(-0.8, 1.0),  # brief presses of the throttle
    "lifts_mps2": Habit(-0.8, 1.0),  # and brief releases
    "taps_per_s": Habit(0.05, 0.5),
    "tap_s": Habit(0.3, 2.5),
    "throttle_factor": Habit(0.6, 1.8),
    "coasting_mps2": Habit(0.12, 1.5, 0.02),
    "lifting_off": Habit(-0.7, 0.95),  # how readily a wish to slow turns into coasting
    "brake_reluctance_mps2": Habit(-0.3, 0.8),
    "braking_factor": Habit(0.8, 1.6),
    "top_accel_mps2": Habit(0.6, 3.5),
    "rise_s": Habit(0.08, 1.5),
    "fall_s": Habit(0.08, 1.2),
    "top_jerk_mps3": Habit(0.4, 10),
    "drivetrain_s": Habit(0.05, 0.6, 0.02),
    "shudder_mps2": Habit(0.003, 0.12),  # of the drivetrain, under power
    "lane_place": Habit(0.0, 1.0, 0.13),
    "sway_m": Habit(0.08, 0.45, 0.12),
    "sway_s": Habit(1.2, 6, 0.12),
    "lane_changes_per_s": Habit(0.0005, 0.02, 0.1),
    "lane_change_s": Habit(3, 9, 0.1),
}


def draw_drivers(random: np.random.Generator, count: int) -> Floats:
    """(driver, habit): where each stands in the habit's range, from 0 to 1."""
    return uniform(random, 0, 1, (count, len(HABITS)))


def drive(random: np.random.Generator, drivers: Floats, traffic: Traffic) -> Signals:
    """One trip of each driver, as it truly was: (time, driver)."""
    habits = _on_the_day(random, drivers)
    speed, gap = _follow(random, habits, traffic)
    return Signals(speed, gap, traffic.leader_speed, _steer(random, habits, len(speed)))


def _on_the_day(random: np.random.Generator, drivers: Floats) -> dict[str, Floats]:
    habits = {}
    for (name, (low, high, spread)), usual in zip(HABITS.items(), drivers.T, strict=True):
        place = usual + spread * normal(random, usual.shape)
        habits[name] = low * (high / low) ** place if low > 0 else np.maximum(low + (high - low) * place, 0)
    return habits


def _follow(random: np.random.Generator, h: dict[str, Floats], traffic: Traffic) -> tuple[Floats, Floats]:
    leader = traffic.leader_speed
    steps, count = shape = leader.shape
    time, trip = np.arange(steps)[:, None], np.arange(count)
    delay = np.rint(h["delay_s"] * RATE_HZ).astype(int)
    leader_accel = np.diff(leader, axis=0, prepend=leader[:1]).clip(-1, 1) * RATE_HZ
    seen = np.maximum(time - delay, 0)
    # The car in front of the leader does now what the leader will do a little later.
    further = leader[np.minimum(seen + 7, steps - 1), trip] - leader[seen, trip]
    copied = h["leader_accel_gain"] * leader_accel[seen, trip]
    wander = np.exp(h["gap_wander"] * drift(random, h["gap_wander_s"], steps))
    phase = np.cumsum(2 * np.pi * STEP_S * h["pumping_hz"] * (1 + 0.35 * drift(random, np.full(count, 3), steps)), 0)
    noise = h["noise_mps2"] * drift(random, h["noise_s"], steps) + h["pumping_mps2"] * np.sin(phase + trip)
    noise = (noise + _taps(random, h, steps)).astype(np.float32)
    shudder = h["shudder_mps2"] * drift(random, h["drivetrain_s"], steps)
    acts = uniform(random, 0, 1, shape) < h["actions_per_s"] * STEP_S
    aim_error = h["aim_error_mps2"] * normal(random, shape) * np.minimum(h["actions_per_s"] ** -0.5, 1)
    rise, fall, drivetrain = (1 - np.exp(-STEP_S / h[name]) for name in ("rise_s", "fall_s", "drivetrain_s"))
    power = np.where(np.abs(h["gap_shape"] - 1) < 0.01, 0.01, 1 - h["gap_shape"])

    def wanted_gap(speed: Floats) -> Floats:
        return h["jam_gap_m"] + h["time_gap_s"] * USUAL_SPEED_MPS * (speed / USUAL_SPEED_MPS + 1e-3) ** h["gap_growth"]

    speeds, gaps = np.empty(shape, np.float32), np.empty(shape, np.float32)
    speed = leader[0]
    gap = wanted_gap(speed) * wander[0] * log_uniform(random, 0.85, 1.3, count)
    intent, pedal, trim, force, accel = np.zeros((5, count), np.float32)
    for now in range(steps):
        speeds[now], gaps[now] = speed, gap
        then = seen[now] * count + trip
        seen_gap, opening = gaps.take(then), leader.take(then) - (speeds.take(then) + speed) / 2
        opening = _dead_band(opening + h["looking_ahead"] * further[now], h["blind_mps"])
        wanted = wanted_gap(speed) * wander[now]
        ratio = np.maximum(seen_gap / wanted, 0.2)
        spacing = h["gap_gain"] * wanted * _dead_band((ratio**power - 1) / power, h["gap_slack"])
        matching = h["speed_gain"] * opening * np.where(opening < 0, h["closing_factor"], 1) / ratio ** h["nearness"]
        boost = (USUAL_SPEED_MPS / (speed + 3)) ** h["low_speed_boost"]
        wish = boost * (spacing.clip(-2, h["catching_up_mps2"]) + matching) + copied[now]
        wish = np.minimum(wish, h["free_gain"] * (h["haste"] * traffic.road_speed[now] - speed))

        change = wish - intent
        acting = acts[now] | (np.abs(change) > h["action_threshold_mps2"] * 2 + 0.1)
        acting &= np.abs(change) > h["action_threshold_mps2"] / 2
        intent = np.where(acting, wish, intent)
        pedal = np.where(acting, wish + h["overshoot"] * change + aim_error[now], pedal)
        asked = _through_pedals(pedal + trim + noise[now], h)
        # Whatever their habits, all brake in time.
        needed = np.maximum(speed - leader[now], 0) ** 2 / (2 * np.maximum(gap - 0.6, 0.1))
        asked = np.where((needed > 1.5) | (gap < 0.8), np.minimum(asked, -1.3 * needed - 0.2), asked).clip(-8, None)

        jerk_limit = h["top_jerk_mps3"] * STEP_S
        step = (asked - force) * np.where(asked > force, rise, fall)
        force = force + step.clip(-jerk_limit - needed, jerk_limit)
        accel = accel + (force - accel) * drivetrain
        trim = (trim + (wish - accel) * (STEP_S / TRIMMING_S)).clip(-0.3, 0.8)
        new_speed = np.maximum(
            speed + (accel + shudder[now] * (force + 0.7).clip(0, 2) + traffic.slope_mps2[now]) * STEP_S, 0
        )
        moved = (leader[now] + leader[min(now + 1, steps - 1)] - speed - new_speed) * (STEP_S / 2)
        speed, gap = new_speed, np.maximum((gap + moved) * traffic.gap_factor[now], 0.3)
    return speeds, gaps


def _taps(random: np.random.Generator, h: dict[str, Floats], steps: int) -> Floats:
    chance = uniform(random, 0, 1, (steps, len(h["tap_s"]))) / (h["taps_per_s"] * STEP_S)
    begun = np.cumsum(np.where(chance < 1, h["taps_mps2"], np.where(chance < 2, -h["lifts_mps2"], 0)), axis=0)
    ended = np.maximum(np.arange(steps)[:, None] - np.rint(h["tap_s"] * RATE_HZ).astype(int), 0)
    return begun - np.take_along_axis(begun, ended, axis=0)


def _through_pedals(wish: Floats, h: dict[str, Floats]) -> Floats:
    """Between the throttle and the brake lies coasting, and a foot tends to stay there."""
    coasting = h["coasting_mps2"]
    braking = np.maximum(-wish - coasting - h["brake_reluctance_mps2"], 0) * h["braking_factor"]
    throttle = np.where(
        wish > 0, h["top_accel_mps2"] * np.tanh(wish * h["throttle_factor"] / h["top_accel_mps2"]), wish
    )
    return np.where(wish < -coasting * (1 - h["lifting_off"]), -coasting - braking, throttle)


def _dead_band(values: Floats, width: Floats) -> Floats:
    return values - values.clip(-width, width)


def _steer(random: np.random.Generator, h: dict[str, Floats], steps: int) -> Floats:
    """The offset from the middle of the nearest lane."""
    count = len(h["sway_m"])
    sway = h["sway_m"] * drift(random, h["sway_s"], steps, order=2)
    start_s = random.exponential(1 / h["lane_changes_per_s"]).astype(np.float32)
    progress = ((np.arange(steps, dtype=np.float32)[:, None] * STEP_S - start_s) / h["lane_change_s"]).clip(0, 1)
    across = np.sign(normal(random, count)) * LANE_WIDTH_M * (1 - np.cos(np.pi * progress)) / 2
    lateral = (h["lane_place"] - 0.5) * 1.1 + sway + across
    return lateral - LANE_WIDTH_M * np.rint(lateral / LANE_WIDTH_M)
