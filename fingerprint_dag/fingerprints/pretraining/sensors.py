"""From what truly happened to what a file holds. Each trip has its own sensors, so they do not tell who is driving."""

import numpy as np

from fingerprint_dag.fingerprints.pretraining.noise import drift, log_uniform, normal, uniform
from fingerprint_dag.fingerprints.signals import FARTHEST_LEADER_M, RATE_HZ, Floats, Signals


def measure(random: np.random.Generator, true: Signals) -> Signals:
    """Most trips get a good satellite receiver, and the rest anything down to tracking in a video."""
    steps, count = true.speed.shape
    roughness = np.where(
        uniform(random, 0, 1, count) < 0.75,
        log_uniform(random, 0.001, 0.03, count),
        log_uniform(random, 0.02, 0.6, count),
    )
    smoothing = uniform(random, -1.2, 1, count).clip(0, 1)
    period = random.choice([1, 2, 3, RATE_HZ], count, p=[0.82, 0.08, 0.04, 0.06])

    def sensed(values: Floats, error: Floats) -> Floats:
        memory_s = log_uniform(random, 0.05, 0.5, count) + roughness
        return _sampled(_smoothed(values + error * drift(random, memory_s, steps), smoothing), period)

    speed = np.maximum(sensed(true.speed, roughness), 0)
    gap = sensed(true.gap, roughness + log_uniform(random, 0.005, 0.15, count)) + 0.25 * normal(random, count)
    from_gap = speed + _smoothed(np.gradient(gap, axis=0).clip(-2, 2) * RATE_HZ, np.ones(count, np.float32), 4)
    measured = sensed(true.leader_speed, roughness * log_uniform(random, 0.4, 2.5, count))
    leader_speed = np.where(uniform(random, 0, 1, count) < 0.25, from_gap, measured)
    offset = true.lane_offset + (0.005 + roughness / 4) * drift(random, log_uniform(random, 0.3, 2, count), steps)
    unseen = gap > FARTHEST_LEADER_M
    return Signals(speed, np.where(unseen, np.nan, gap), np.where(unseen, np.nan, leader_speed), offset)


def _smoothed(values: Floats, strength: Floats, passes: int = 3) -> Floats:
    """Binomial smoothing, which shifts nothing in time."""
    values = values.copy()
    for _ in range(passes):
        values[1:-1] += strength / 4 * np.diff(values, 2, axis=0)
    return values


def _sampled(values: Floats, period: np.ndarray) -> Floats:
    """Every `period`-th sample, with straight lines between them."""
    result, time = values.copy(), np.arange(len(values))
    for each in np.unique(period[period > 1]):
        before = time // each * each
        after = np.minimum(before + each, time[-1])
        slow = values[:, period == each]
        result[:, period == each] = slow[before] + ((time - before) / each)[:, None] * (slow[after] - slow[before])
    return result
