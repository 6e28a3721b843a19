"""What the encoder is given, of simulated and of real driving alike."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

RATE_HZ = 5
STEP_S = 1 / RATE_HZ
DIMENSIONS = 64
WINDOW_S = 30
SHORTEST_S = 10
FARTHEST_LEADER_M = 100
LINE_CROSSING_M = 1.0  # a step in the lane offset this large means that it is now measured from another lane

# What a fingerprint can be made from beside speed, best first.
SIGNAL_SETS = {
    "gap, lateral": ("gap", "leader_speed", "lane_offset"),
    "gap": ("gap", "leader_speed"),
    "leader's speed": ("leader_speed",),
    "lateral": ("lane_offset",),
    "speed alone": (),
}

Floats = NDArray[np.floating]  # of 32 bits


class Signals(NamedTuple):
    """Arrays of one shape, with time along the first axis at RATE_HZ. What is unknown is NaN."""

    speed: Floats
    gap: Floats
    leader_speed: Floats
    lane_offset: Floats


def channels(signals: Signals) -> Floats:
    """(time, ..., channel), each of about unit size. What is unknown is 0, and three flags say what is known."""
    speed, gap, leader_speed, offset = signals
    accel, opening = _change(speed) * RATE_HZ, leader_speed - speed
    sideways = _change(offset)
    log_speed, log_gap = np.log(np.maximum(speed, 0) + 2), np.log(np.maximum(gap, 0) + 1)
    columns = [
        (log_speed - 2.5) * 1.5,
        (log_gap - 3) * 1.5,
        (log_gap - log_speed - 0.3) * 2.5,
        _compress(accel, 0.25),
        _compress(_change(accel), 0.04),
        _compress(opening, 0.4),
        _compress(opening / (np.maximum(gap, 0) + 1), 0.03),
        _compress(_change(leader_speed) * RATE_HZ, 0.25),
        offset * 2.5,
        _compress(np.where(np.abs(sideways) < LINE_CROSSING_M, sideways, 0) * RATE_HZ, 0.1),
        *(np.isfinite(values) for values in (gap, leader_speed, offset)),
    ]
    stacked = np.stack(columns, axis=-1, dtype=np.float32)
    stacked[np.isnan(stacked)] = 0
    return stacked.clip(-8, 8, out=stacked)


def _change(values: Floats) -> Floats:
    return np.diff(values, axis=0, prepend=values[:1])


def _compress(values: Floats, unit: float) -> Floats:
    """Linear below `unit` and a square root above, so that steady cruising and hard braking both show."""
    return values / np.sqrt(unit * (np.abs(values) + unit))
