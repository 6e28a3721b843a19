"""A wide family of simulated drivers, from cruise controls to people who work the pedal in jerks.

One car-following law spans the usual ones. Its `gap_shape` is 1 in Helly's linear model and -2 in the IDM, and its
`nearness` is 1 in the Gazis-Herman-Rothery model. On a free road a driver holds a speed, stops, turns and pulls away.
Delay, action points, noise and the car's own gears and lags come on top.
"""

from typing import NamedTuple

import numpy as np

from fingerprint_dag.fingerprints.pretraining.noise import drift, log_uniform, low_pass, normal, uniform
from fingerprint_dag.fingerprints.pretraining.traffic import Situations
from fingerprint_dag.fingerprints.signals import RATE_HZ, STEP_S, Floats, Signals
from fingerprint_dag.trajectories.road.centre_line import LANE_WIDTH_M

USUAL_SPEED_MPS = 12
STEERING_DEG_M = 2400  # of the wheel, for a curvature of one per metre: a ratio of 15.5 and a wheelbase of 2.7 m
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
    "free_gain": Habit(0.04, 0.8, 0.05),
    "speeding_factor": Habit(0.4, 2.5, 0.05),  # on that gain, when too fast
    "speed_slack_mps": Habit(-0.8, 1.5, 0.05),
    "speed_wander": Habit(0.004, 0.12, 0.08),
    "speed_wander_s": Habit(2, 30, 0.05),
    "free_unrest": Habit(0.12, 1.2, 0.08),  # the share of a foot's noise that is left with nobody ahead
    "pulling_away_mps2": Habit(0.7, 3.0, 0.1),
    "pulling_fade": Habit(0.0, 1.0, 0.05),  # the power of speed that it falls with
    "stopping_mps2": Habit(0.8, 3.0, 0.12),
    "stopping_growth": Habit(-0.3, 1.0, 0.06),  # the same for braking, which rises with speed above 0.25
    "easing_mps": Habit(0.3, 5, 0.06),  # below this speed the brake is let out
    "cornering_mps2": Habit(1.2, 4.5, 0.08),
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
    "drag_growth": Habit(0.0, 1.0, 0.02),  # the power of speed that coasting grows with
    "lifting_off": Habit(-0.7, 0.95),  # how readily a wish to slow turns into coasting
    "brake_reluctance_mps2": Habit(-0.3, 0.8),
    "braking_factor": Habit(0.8, 1.6),
    "top_accel_mps2": Habit(0.6, 3.5),
    "rise_s": Habit(0.08, 1.5),
    "fall_s": Habit(0.08, 1.2),
    "top_jerk_mps3": Habit(0.4, 10),
    "drivetrain_s": Habit(0.05, 0.6, 0.02),
    "shudder_mps2": Habit(0.003, 0.12),  # of the drivetrain, under power
    "gear_mps": Habit(3.5, 9, 0.05),  # between two shifts
    "shift_loss": Habit(-0.5, 1.0),  # the share of the drive that a shift interrupts
    "shift_s": Habit(0.3, 1.5),
    "tremor": Habit(0.003, 0.1, 0.05),  # of the foot, as a share of the usual travel
    "pedal_curve": Habit(0.5, 1.3),
    "steering_deg": Habit(0.15, 5, 0.08),  # of corrections
    "steering_s": Habit(0.15, 2, 0.05),
    "weaving": Habit(-0.7, 1.5, 0.05),  # rhythmic steering, beside those
    "weaving_hz": Habit(0.08, 0.7, 0.05),
    "steers_per_s": Habit(0.3, 8, 0.05),  # the wheel is held still in between
    "steering_slack": Habit(-0.6, 1.2, 0.05),  # a smaller correction is not made
    "steering_overshoot": Habit(-0.5, 1.0, 0.05),
    "hands_s": Habit(0.05, 0.7, 0.05),
    "lane_place": Habit(0.0, 1.0, 0.13),
    "sway_m": Habit(0.08, 0.45, 0.12),
    "sway_s": Habit(1.2, 6, 0.12),
    "lane_changes_per_s": Habit(0.0005, 0.02, 0.1),
    "lane_change_s": Habit(3, 9, 0.1),
}


def draw_drivers(random: np.random.Generator, count: int) -> Floats:
    """(driver, habit): where each stands in the habit's range, from 0 to 1."""
    return uniform(random, 0, 1, (count, len(HABITS)))


def drive(random: np.random.Generator, drivers: Floats, traffic: Situations) -> Signals:
    """One trip of each driver, as it truly was: (time, driver). The pedals are on a scale of their own."""
    habits = _on_the_day(random, drivers)
    signals = _move(random, habits, traffic)
    return signals | _steer(random, habits, signals["speed"], traffic.curvature)


def _on_the_day(random: np.random.Generator, drivers: Floats) -> dict[str, Floats]:
    habits = {}
    for (name, (low, high, spread)), usual in zip(HABITS.items(), drivers.T, strict=True):
        place = usual + spread * normal(random, usual.shape)
        habits[name] = low * (high / low) ** place if low > 0 else np.maximum(low + (high - low) * place, 0)
    return habits


def _move(random: np.random.Generator, h: dict[str, Floats], traffic: Situations) -> dict[str, Floats]:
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
    cruising = h["haste"] * traffic.road_speed * (1 + h["speed_wander"] * drift(random, h["speed_wander_s"], steps))
    cruising = np.minimum(cruising, np.sqrt(h["cornering_mps2"] / (traffic.curvature_ahead + 1e-6)))
    noise = h["noise_mps2"] * drift(random, h["noise_s"], steps) + h["pumping_mps2"] * _rhythm(
        random, h["pumping_hz"], steps
    )
    calm = np.where(traffic.is_free, h["free_unrest"], 1)
    noise = (calm * (noise + _taps(random, h, steps))).astype(np.float32)
    shudder = h["shudder_mps2"] * drift(random, h["drivetrain_s"], steps)
    acts = uniform(random, 0, 1, shape) < h["actions_per_s"] * STEP_S
    aim_error = calm * h["aim_error_mps2"] * normal(random, shape) * np.minimum(h["actions_per_s"] ** -0.5, 1)
    rise, fall, drivetrain = (1 - np.exp(-STEP_S / h[name]) for name in ("rise_s", "fall_s", "drivetrain_s"))
    power = np.where(np.abs(h["gap_shape"] - 1) < 0.01, 0.01, 1 - h["gap_shape"])

    def wanted_gap(speed: Floats) -> Floats:
        return h["jam_gap_m"] + h["time_gap_s"] * USUAL_SPEED_MPS * (speed / USUAL_SPEED_MPS + 1e-3) ** h["gap_growth"]

    speeds, gaps, efforts = np.empty((3, *shape), np.float32)
    speed = np.where(traffic.is_free, cruising[0], leader[0])
    gear = speed // h["gear_mps"]
    gap = wanted_gap(speed) * wander[0] * log_uniform(random, 0.85, 1.3, count)
    intent, pedal, trim, force, accel, shifting_s = np.zeros((6, count), np.float32)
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
        free_wish = _on_a_free_road(cruising[now], (speeds.take(then) + speed) / 2, h)
        wish = np.where(traffic.is_free, free_wish, np.minimum(wish, free_wish + 0.5))

        change = wish - intent
        acting = acts[now] | (np.abs(change) > h["action_threshold_mps2"] * 2 + 0.1)
        acting &= np.abs(change) > h["action_threshold_mps2"] / 2
        intent = np.where(acting, wish, intent)
        pedal = np.where(acting, wish + h["overshoot"] * change + aim_error[now], pedal)
        coasting = h["coasting_mps2"] * (speed / USUAL_SPEED_MPS + 0.2) ** h["drag_growth"]
        asked = _through_pedals(pedal + trim + noise[now], coasting, h)
        # Whatever their habits, all brake in time.
        needed = ~traffic.is_free * np.maximum(speed - leader[now], 0) ** 2 / (2 * np.maximum(gap - 0.6, 0.1))
        asked = np.where((needed > 1.5) | (gap < 0.8), np.minimum(asked, -1.3 * needed - 0.2), asked).clip(-8, None)

        jerk_limit = h["top_jerk_mps3"] * STEP_S
        step = (asked - force) * np.where(asked > force, rise, fall)
        force = force + step.clip(-jerk_limit - needed, jerk_limit)
        efforts[now] = force + coasting
        last_gear, gear = gear, np.minimum(np.floor(speed / h["gear_mps"]), 4)
        shifting_s = np.where(gear > last_gear, h["shift_s"], shifting_s - STEP_S)
        accel = accel + (force - (shifting_s > 0) * h["shift_loss"] * np.maximum(force, 0) - accel) * drivetrain
        trim = (trim + (wish - accel) * (STEP_S / TRIMMING_S)).clip(-0.3, 0.8)
        new_speed = np.maximum(
            speed + (accel + shudder[now] * (force + 0.7).clip(0, 2) + traffic.slope_mps2[now]) * STEP_S, 0
        )
        moved = (leader[now] + leader[min(now + 1, steps - 1)] - speed - new_speed) * (STEP_S / 2)
        speed, gap = new_speed, np.where(traffic.is_free, gap, np.maximum((gap + moved) * traffic.gap_factor[now], 0.3))
    travel = np.maximum(efforts / (h["coasting_mps2"] + 0.1) - 0.05, 0) ** h["pedal_curve"]
    return {
        "speed": speeds,
        "gap": np.where(traffic.is_free, np.nan, gaps),
        "leader_speed": np.where(traffic.is_free, np.nan, leader),
        "accel": np.gradient(speeds, axis=0) * RATE_HZ - traffic.slope_mps2,
        "pedal": travel * (1 + h["tremor"] * normal(random, shape)),
        "brake": np.maximum(-efforts - 0.05, 0),
    }


def _on_a_free_road(wanted: Floats, speed: Floats, h: dict[str, Floats]) -> Floats:
    """The acceleration that a driver wishes for: gentle near the wanted speed, and up to their own limits."""
    short = _dead_band(wanted - speed, h["speed_slack_mps"])
    gain = h["free_gain"] * np.where(short < 0, h["speeding_factor"], 1) + (short / (wanted + 1)) ** 2
    pace = (speed + 3) / USUAL_SPEED_MPS
    easing = np.minimum(speed / h["easing_mps"] + 0.25, 1)
    braking = h["stopping_mps2"] * pace ** (h["stopping_growth"] - 0.25) * easing
    return np.where(
        wanted > 0, (gain * short).clip(-braking, h["pulling_away_mps2"] / pace ** h["pulling_fade"]), -braking
    )


def _rhythm(random: np.random.Generator, hz: Floats, steps: int) -> Floats:
    """A sine whose frequency wanders."""
    cycles = np.cumsum(STEP_S * hz * (1 + 0.35 * drift(random, np.full(len(hz), 3), steps)), 0)
    return np.sin(2 * np.pi * (cycles + uniform(random, 0, 1, len(hz))))


def _taps(random: np.random.Generator, h: dict[str, Floats], steps: int) -> Floats:
    chance = uniform(random, 0, 1, (steps, len(h["tap_s"]))) / (h["taps_per_s"] * STEP_S)
    begun = np.cumsum(np.where(chance < 1, h["taps_mps2"], np.where(chance < 2, -h["lifts_mps2"], 0)), axis=0)
    ended = np.maximum(np.arange(steps)[:, None] - np.rint(h["tap_s"] * RATE_HZ).astype(int), 0)
    return begun - np.take_along_axis(begun, ended, axis=0)


def _through_pedals(wish: Floats, coasting: Floats, h: dict[str, Floats]) -> Floats:
    """Between the throttle and the brake lies coasting, and a foot tends to stay there."""
    braking = np.maximum(-wish - coasting - h["brake_reluctance_mps2"], 0) * h["braking_factor"]
    throttle = np.where(
        wish > 0, h["top_accel_mps2"] * np.tanh(wish * h["throttle_factor"] / h["top_accel_mps2"]), wish
    )
    return np.where(wish < -coasting * (1 - h["lifting_off"]), -coasting - braking, throttle)


def _dead_band(values: Floats, width: Floats) -> Floats:
    return values - values.clip(-width, width)


def _steer(random: np.random.Generator, h: dict[str, Floats], speed: Floats, curvature: Floats) -> dict[str, Floats]:
    """The wheel follows the road, with corrections that come now and then (intermittent control)."""
    steps = len(speed)
    wish = drift(random, h["steering_s"], steps, order=2) + h["weaving"] * _rhythm(random, h["weaving_hz"], steps)
    looks = uniform(random, 0, 1, speed.shape) < h["steers_per_s"] * STEP_S
    held, intent = np.zeros_like(wish), wish[0]
    for now in range(1, steps):
        change = wish[now] - intent
        acting = looks[now] & (np.abs(change) > h["steering_slack"])
        intent = np.where(acting, wish[now], intent)
        held[now] = np.where(acting, intent + h["steering_overshoot"] * change, held[now - 1])
    corrections = h["steering_deg"] * held * np.sqrt(USUAL_SPEED_MPS / (speed + 4)) * np.minimum(speed, 1)
    steering = low_pass(corrections + STEERING_DEG_M * curvature, h["hands_s"])
    yaw = low_pass(np.degrees(speed * steering / STEERING_DEG_M), h["drivetrain_s"])
    return {"steering": steering, "yaw": yaw, "lane_offset": _lane_offset(random, h, steps)}


def _lane_offset(random: np.random.Generator, h: dict[str, Floats], steps: int) -> Floats:
    """The offset from the middle of the nearest lane."""
    count = len(h["sway_m"])
    sway = h["sway_m"] * drift(random, h["sway_s"], steps, order=2)
    start_s = random.exponential(1 / h["lane_changes_per_s"]).astype(np.float32)
    progress = ((np.arange(steps, dtype=np.float32)[:, None] * STEP_S - start_s) / h["lane_change_s"]).clip(0, 1)
    across = np.sign(normal(random, count)) * LANE_WIDTH_M * (1 - np.cos(np.pi * progress)) / 2
    lateral = (h["lane_place"] - 0.5) * 1.1 + sway + across
    return lateral - LANE_WIDTH_M * np.rint(lateral / LANE_WIDTH_M)
