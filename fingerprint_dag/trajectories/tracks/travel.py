"""How far a vehicle has come, from its position or its measured speed, whichever is the better signal."""

import numpy as np
from numpy.typing import NDArray

from fingerprint_dag.schema import FRAME_RATE_HZ
from fingerprint_dag.trajectories.runs import Floats, Runs, changes
from fingerprint_dag.trajectories.smoothing import smooth

SHORTEST_LOOK_FRAMES = 10  # a shorter look at a vehicle says nothing about how its speed changes
# Where one signal was computed from the other, as in NGSIM, they are about as rough, and position is kept.
_CLEARLY_SMOOTHER = 0.5


def distance_driven(speed: NDArray[np.floating], tracks: Runs) -> Floats:
    """Speed integrated by the trapezoid rule. It never falls, stands still between tracks and skips unknown speeds."""
    steps = np.zeros(len(speed))
    steps[1:] = (speed[1:] + speed[:-1]) / (2 * FRAME_RATE_HZ)
    steps[tracks.starts] = 0
    return np.nancumsum(steps)


def smoothed_motion(
    position: NDArray[np.floating], speed: NDArray[np.floating], track: NDArray[np.integer], window: int
) -> tuple[Floats, Floats]:
    """Speed and acceleration. Each track takes them from the signal that gives it the least jerk.

    Speed is integrated first, so that both pass through one filter and agree wherever the signals do.
    """

    def motion(path: NDArray[np.floating]) -> Floats:
        return np.stack([smooth(path, track, window, order) * FRAME_RATE_HZ**order for order in (1, 2)])

    tracks, unmeasured = Runs.starting(changes(track)), np.isnan(speed)
    best = motion(position)
    if not unmeasured.all():
        measured = motion(np.where(unmeasured, np.nan, distance_driven(speed, tracks)))
        jerks = np.diff([best[1], measured[1]], prepend=np.nan) ** 2
        jerks[:, np.isnan(jerks).any(axis=0)] = 0
        jerks[:, tracks.starts] = 0
        preferred = tracks.spread(tracks.sum(jerks[1]) < _CLEARLY_SMOOTHER * tracks.sum(jerks[0]))
        best = np.where(np.isnan(best) | (preferred & ~np.isnan(measured)), measured, best)
    return np.maximum(best[0], 0), best[1]
