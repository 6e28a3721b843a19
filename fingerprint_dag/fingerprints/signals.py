"""What the encoder is given, of simulated and of real driving alike."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# The shipped weights were trained with these, and with the scales in `channels`.
RATE_HZ = 5
STEP_S = 1 / RATE_HZ
DIMENSIONS = 64
WINDOW_S = 30
SHORTEST_S = 10
FARTHEST_LEADER_M = 100
LINE_CROSSING_M = 1.0  # a step in the lane offset this large means that it is now measured from another lane

# What a fingerprint can be made from beside speed, the most telling first, by the names that users see.
ROAD = {"gap": "gap", "leader_speed": "leader's speed", "lane_offset": "lateral"}
CONTROLS = {"pedal": "pedal", "steering": "steering", "brake": "brake", "accel": "acceleration", "yaw": "yaw"}
OPTIONAL = ROAD | CONTROLS
SPEED_ALONE = "speed alone"

Floats = NDArray[np.floating]  # of 32 bits
# `speed` and some of OPTIONAL: arrays of one shape, with time along the first axis at RATE_HZ, and NaN where unknown.
# `pedal` is 0 at rest and 1 on average, `brake` runs from 0 to 1, and `steering` and `yaw` are in degrees.
Signals = Mapping[str, Floats]


def signals_text(names: Collection[str]) -> str:
    """A set of signals as users see it. A gap implies the leader's speed."""
    shown = [
        text for name, text in OPTIONAL.items() if name in names and (name != "leader_speed" or "gap" not in names)
    ]
    return ", ".join(shown) or SPEED_ALONE


class SignalBasis(NamedTuple):
    """What two trips are compared on."""

    signals: str  # a `signals_text`
    rate_hz: int

    @property
    def names(self) -> frozenset[str]:
        names = frozenset(name for name, shown in OPTIONAL.items() if shown in self.signals.split(", "))
        return names | {"leader_speed"} if "gap" in names else names


def channels(signals: Signals) -> Floats:
    """(time, ..., channel), each of about unit size. What is unknown is 0, and flags say what is known.

    The controls' channels follow those of the motion, where there is any control.
    """
    unknown = np.full_like(signals["speed"], np.nan)
    speed, gap, leader_speed, offset = (signals.get(name, unknown) for name in ("speed", *ROAD))
    accel, opening = _differences(speed) * RATE_HZ, leader_speed - speed
    sideways = _differences(offset)
    log_speed, log_gap = np.log(np.maximum(speed, 0) + 2), np.log(np.maximum(gap, 0) + 1)
    columns = [
        (log_speed - 2.5) * 1.5,
        (log_gap - 3) * 1.5,
        (log_gap - log_speed - 0.3) * 2.5,
        _companded(accel, 0.25),
        _companded(_differences(accel), 0.04),
        _companded(opening, 0.4),
        _companded(opening / (np.maximum(gap, 0) + 1), 0.03),
        _companded(_differences(leader_speed) * RATE_HZ, 0.25),
        offset * 2.5,
        _companded(np.where(np.abs(sideways) < LINE_CROSSING_M, sideways, 0) * RATE_HZ, 0.1),
        *(np.isfinite(values) for values in (gap, leader_speed, offset)),
    ]
    if CONTROLS.keys() & signals.keys():
        pedal, steering, brake, sensed, yaw = controls = [signals.get(name, unknown) for name in CONTROLS]
        sideways_accel = np.radians(yaw) * speed
        columns += [
            _companded(pedal - 1, 0.5),
            _companded(steering, 8),
            columns[0],
            columns[3],
            _companded(_differences(pedal), 0.03),
            _companded(_differences(steering), 0.3),
            _companded(_differences(sensed), 0.08),
            _companded(_differences(sideways_accel), 0.05),
            _companded(sensed, 0.25),
            _companded(sideways_accel, 0.4),
            2 * np.exp(-20 * np.abs(pedal)),  # the foot is off
            2 * np.sqrt(np.abs(brake)),
            *map(np.isfinite, controls),
        ]
    stacked = np.stack(columns, axis=-1, dtype=np.float32)
    stacked[np.isnan(stacked)] = 0
    return stacked.clip(-8, 8, out=stacked)


def _differences(values: Floats) -> Floats:
    return np.diff(values, axis=0, prepend=values[:1])


def _companded(values: Floats, unit: float) -> Floats:
    """Linear below `unit` and a square root above, so that steady cruising and hard braking both show."""
    return values / np.sqrt(unit * (np.abs(values) + unit))
