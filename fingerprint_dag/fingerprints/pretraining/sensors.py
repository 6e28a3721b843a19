"""From what truly happened to what a file holds. Each trip has its own sensors, so they do not tell who is driving."""

import numpy as np

from fingerprint_dag.fingerprints.pretraining.noise import drift, log_uniform, normal, uniform
from fingerprint_dag.fingerprints.signals import FARTHEST_LEADER_M, RATE_HZ, Floats, Signals

SPEED_STEPS_MPS = {0: 0.7, 0.1 / 3.6: 0.1, 1 / 3.6: 0.17, 0.44704: 0.03}  # to which a logger rounds, and how many do


def through_sensors(random: np.random.Generator, true: Signals, slow_share: float) -> Signals:
    """Most trips get a good satellite receiver, and the rest anything down to tracking in a video.

    All are logged at 1 Hz by that chance, and else most at 5 Hz. Loggers round, smooth, glitch and drop out.
    """
    steps, count = shape = true["speed"].shape
    roughness = np.where(
        uniform(random, 0, 1, count) < 0.75,
        log_uniform(random, 0.001, 0.03, count),
        log_uniform(random, 0.02, 0.6, count),
    ) * random.choice([1, 0.1], p=[0.8, 0.2]).astype(np.float32)
    is_slow = random.random() < slow_share
    smoothing = uniform(random, -1.2, 1, count).clip(0, 1)
    passes = random.choice([3, 30], p=[0.7, 0.3]) if is_slow else 3
    period = random.choice([1, 2, 3, RATE_HZ], count, p=[0, 0, 0, 1] if is_slow else [0.84, 0.08, 0.04, 0.04])
    time = np.arange(steps)[:, None]
    lost = time - random.integers(10 * steps, size=count)
    logged = ((time + random.integers(RATE_HZ, size=count)) % period == 0) & ~(
        (lost >= 0) & (lost < random.integers(4 * RATE_HZ, size=count))
    )
    before = np.maximum.accumulate(np.where(logged, time, 0))
    after = np.minimum.accumulate(np.where(logged, time, steps - 1)[::-1])[::-1]
    share = ((time - before) / np.maximum(after - before, 1)).astype(np.float32)

    def sensed(name: str, error: Floats, step: float = 0) -> Floats:
        """With straight lines between the samples that were logged."""
        memory_s = log_uniform(random, 0.05, 0.5, count) + roughness
        values: Floats = true[name] + error * drift(random, memory_s, steps)
        if name == "speed":
            values += (uniform(random, 0, 1, shape) < 0.002) * 10 * error
        values = _smoothed(values, smoothing, passes if name == "speed" else 3)
        values = np.rint(values / step) * step if step else values
        first, last = (np.take_along_axis(values, rows, axis=0) for rows in (before, after))
        return first + share * (last - first)

    def some(step: float) -> float:
        return step * random.random() if random.random() < 0.5 else 0

    speed_step = float(random.choice(list(SPEED_STEPS_MPS), p=list(SPEED_STEPS_MPS.values()))) if is_slow else 0
    seen = {"speed": np.maximum(sensed("speed", roughness, speed_step), 0)}
    if "leader_speed" in true:
        seen["leader_speed"] = sensed("leader_speed", roughness * log_uniform(random, 0.4, 2.5, count))
    if "gap" in true:
        gap = sensed("gap", roughness + log_uniform(random, 0.005, 0.15, count)) + 0.25 * normal(random, count)
        opening = _smoothed(np.gradient(gap, axis=0).clip(-2, 2) * RATE_HZ, np.ones(count, np.float32), 4)
        leader_speed = np.where(uniform(random, 0, 1, count) < 0.25, seen["speed"] + opening, seen["leader_speed"])
        unseen = gap > FARTHEST_LEADER_M
        seen |= {"gap": np.where(unseen, np.nan, gap), "leader_speed": np.where(unseen, np.nan, leader_speed)}
    if "lane_offset" in true:
        seen["lane_offset"] = sensed("lane_offset", 0.005 + roughness / 4)
    if "accel" in true:
        seen["accel"] = sensed("accel", log_uniform(random, 0.005, 0.2, count)) + 0.05 * normal(random, count)
    if "pedal" in true:
        pedal = np.maximum(sensed("pedal", log_uniform(random, 0.0005, 0.01, count), some(0.08)), 0)
        seen["pedal"] = pedal / (0.6 * pedal.mean(axis=0) + 0.4) * log_uniform(random, 0.75, 1.33, count)
    if "brake" in true:  # a force, or a switch
        brake = sensed("brake", np.zeros(count, np.float32))
        seen["brake"] = (brake / log_uniform(random, 1.5, 5, count) if random.random() < 0.5 else 20 * brake).clip(0, 1)
    for name, error, step in (("steering", 0.05, 1.5), ("yaw", 0.2, 0.3)):
        if name in true:
            bias = 5 * error * normal(random, count)
            seen[name] = sensed(name, error * log_uniform(random, 0.03, 1.5, count), some(step)) + bias
    return seen


def _smoothed(values: Floats, strength: Floats, passes: int = 3) -> Floats:
    """Binomial smoothing, which shifts nothing in time."""
    values = values.copy()
    for _ in range(passes):
        values[1:-1] += strength / 4 * np.diff(values, 2, axis=0)
    return values
