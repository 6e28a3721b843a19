"""What a simulated driver meets: a leader or a free road, stops, turns and slopes. None of it tells who is driving."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fingerprint_dag.fingerprints.pretraining.noise import drift, log_uniform, low_pass, normal, uniform
from fingerprint_dag.fingerprints.signals import RATE_HZ, STEP_S, Floats

TURN_SEEN_S = 6


class Situations(NamedTuple):
    """Each is (time, trip)."""

    leader_speed: Floats
    road_speed: Floats  # what an average driver would choose with nobody ahead
    slope_mps2: Floats
    gap_factor: Floats  # 1, except where the leader changes
    curvature: Floats  # per metre, signed
    curvature_ahead: Floats  # that of the turn which the driver is slowing for, or is in
    is_free: NDArray[np.bool_]  # (trip,): the leader is out of sight


def draw_traffic(
    random: np.random.Generator,
    usual_speed: Floats,
    steps: int,
    free_share: Floats | float = 0,
    junctions_per_s: Floats | float = 0.01,
) -> Situations:
    """From steady cruising to stop-and-go, around each trip's usual speed. Free roads have the junctions."""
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
    slope = log_uniform(random, 0.002, 0.15, count) * drift(random, log_uniform(random, 1, 15, count), steps)
    gap_factor = np.ones(shape, np.float32)
    changing = np.flatnonzero(uniform(random, 0, 1, count) < 0.1)
    gap_factor[random.integers(steps, size=len(changing)), changing] = log_uniform(random, 0.5, 2, len(changing))
    is_free = uniform(random, 0, 1, count) < free_share
    limit, turns = _junctions(random, usual_speed, junctions_per_s * is_free, steps)
    bends = log_uniform(random, 0.003, 0.5, count) / usual_speed**2 * _steps(random, np.full(count, 0.06), steps)
    reached = np.roll(turns, TURN_SEEN_S * RATE_HZ, axis=0)
    curvature = low_pass(bends + np.where(turns == reached, turns, 0), np.full(count, 1.0))
    return Situations(leader, np.where(is_free, limit, road), slope, gap_factor, curvature, np.abs(turns), is_free)


def _junctions(random: np.random.Generator, usual_speed: Floats, per_s: Floats, steps: int) -> tuple[Floats, Floats]:
    """The road's speed and its turns' curvature. At each junction a driver stops, turns or only slows."""
    shape = (steps, len(usual_speed))
    arrives = uniform(random, 0, 1, shape) < per_s * STEP_S
    time, number = np.arange(steps)[:, None], arrives.cumsum(axis=0)
    since_s = (time - np.maximum.accumulate(time * arrives)) * STEP_S
    kind, size, lasting, after = (
        np.take_along_axis(uniform(random, 0, 1, (number.max() + 1, shape[1])), number, axis=0) for _ in range(4)
    )
    stops, turns = kind < 0.4, kind > 0.7
    at_junction = (number > 0) & (since_s < np.where(stops, 2 + usual_speed / 1.8, 4 + 6 * turns) + 6 * lasting)
    limit = usual_speed * np.where(number > 0, 0.7 + 0.6 * after, 1)
    limit *= np.where(at_junction & ~turns, np.where(stops, 0, 0.4 + 0.5 * size), 1)
    curvature = np.where(at_junction & turns, np.sign(kind - 0.85) / (10 + 50 * size**2), 0)
    return limit.astype(np.float32), curvature.astype(np.float32)


def _steps(random: np.random.Generator, per_s: Floats, steps: int) -> Floats:
    """A level that jumps to a new normal value at random times."""
    jumps = np.cumsum(uniform(random, 0, 1, (steps, len(per_s))) < per_s * STEP_S, axis=0, dtype=int)
    return np.take_along_axis(normal(random, (jumps.max() + 1, len(per_s))), jumps, axis=0)
