"""What a simulated driver meets: a leader, bends, slopes and cars that cut in. None of it tells who is driving."""

from typing import NamedTuple

import numpy as np

from fingerprint_dag.fingerprints.pretraining.noise import drift, log_uniform, low_pass, normal, uniform
from fingerprint_dag.fingerprints.signals import STEP_S, Floats


class Traffic(NamedTuple):
    """Each is (time, trip)."""

    leader_speed: Floats
    road_speed: Floats  # what an average driver would choose with nobody ahead
    slope_mps2: Floats
    gap_factor: Floats  # 1, except where the leader changes


def draw_traffic(random: np.random.Generator, usual_speed: Floats, steps: int) -> Traffic:
    """From steady cruising to stop-and-go, around each trip's usual speed."""
    count = len(usual_speed)
    shape = (steps, count)
    swing = np.minimum(log_uniform(random, 0.5, 7, count), 0.9 * usual_speed)
    target = usual_speed + swing * _steps(random, log_uniform(random, 0.03, 0.25, count), steps)
    target += np.minimum(log_uniform(random, 0.12, 2.2, count), 0.4 * usual_speed) * drift(
        random, log_uniform(random, 0.8, 6, count), steps, order=2
    )
    target = np.maximum(target, 0)
    speeding_up, slowing = (log_uniform(random, 0.4, top, count) * STEP_S for top in (2.5, 3.5))
    gain = log_uniform(random, 0.3, 2, count) * STEP_S
    leader = target.copy()
    for now in range(1, steps):
        leader[now] = leader[now - 1] + (gain * (target[now] - leader[now - 1])).clip(-slowing, speeding_up)
    leader = low_pass(leader, log_uniform(random, 0.1, 1.2, count))

    # On a winding road, whatever slowed the leader slows the follower on reaching the same place.
    winding = uniform(random, 0, 1, count) < 0.2
    road = np.where(winding, low_pass(leader, np.full(count, 2)) * 1.15 + 0.5, leader.max(axis=0) * 1.2 + 3)
    slope = log_uniform(random, 0.004, 0.1, count) * drift(random, log_uniform(random, 1, 15, count), steps)
    gap_factor = np.ones(shape, np.float32)
    changing = np.flatnonzero(uniform(random, 0, 1, count) < 0.1)
    gap_factor[random.integers(steps, size=len(changing)), changing] = log_uniform(random, 0.5, 2, len(changing))
    return Traffic(leader, road, slope, gap_factor)


def _steps(random: np.random.Generator, per_s: Floats, steps: int) -> Floats:
    """A level that jumps to a new normal value at random times."""
    jumps = np.cumsum(uniform(random, 0, 1, (steps, len(per_s))) < per_s * STEP_S, axis=0, dtype=int)
    return np.take_along_axis(normal(random, (jumps.max() + 1, len(per_s))), jumps, axis=0)
