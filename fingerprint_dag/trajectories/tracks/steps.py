"""Steps in a series that are out of line with those around them: a Hampel filter on first differences."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fingerprint_dag.trajectories.runs import Runs

JUMP_M = 1.5  # a step this large in one frame is not motion: in the gap it is a new leader, sideways a new lane
UNDONE_SHARE = 0.3  # of a jump, which may remain after its return
_NEIGHBOURS = 7
_FEWEST_STEPS = 3
# In a noisy series, a step must be this many median second differences out of line: 16 standard deviations.
_NOISE_MULTIPLE = 10
_NOISE_SAMPLE = 5_000


@dataclass(frozen=True)
class OddSteps:
    rows: NDArray[np.intp]  # each is reached by an odd step from the row above it
    expected: NDArray  # the step that its neighbours imply
    excess: NDArray  # the step less that
    limit: float  # the excess beyond which a step counted as odd


def odd_steps(values: NDArray, time: NDArray, runs: Runs, tolerance: float) -> OddSteps:
    """The steps within runs that differ by more than `tolerance` from what the median rate around them implies.

    Points in the plane are complex values. A step beside a NaN, or in a run of under four rows, is never odd.
    """
    bend = np.abs(np.diff(values, 2))
    sample = bend[:: len(bend) // _NOISE_SAMPLE + 1]
    sample = sample[sample < np.inf]
    limit = max(tolerance, _NOISE_MULTIPLE * float(np.median(sample)) if len(sample) > 2 * _NEIGHBOURS else 0)
    # Few rows bend the series at all, so only their steps are compared with their neighbours.
    bent = np.flatnonzero(bend > limit / 2)
    if not len(bent):
        return OddSteps(bent, values[:0], values[:0], limit)
    rows = np.union1d(bent + 1, bent + 2)
    run = runs.holding(rows)
    judged = (rows > runs.starts[run]) & (runs.lengths[run] > _FEWEST_STEPS)
    rows, run = rows[judged], run[judged]
    if not len(rows):
        return OddSteps(rows, values[:0], values[:0], limit)
    first, count = runs.starts[run, None] + 1, runs.lengths[run, None] - 1
    lowest = np.clip(rows[:, None] - first - _NEIGHBOURS // 2, 0, np.maximum(count - _NEIGHBOURS, 0))
    around = first + (lowest + np.arange(_NEIGHBOURS)) % count
    rates = (values[around] - values[around - 1]) / (time[around] - time[around - 1])
    rate = np.median(rates.real, axis=1)
    if np.iscomplexobj(values):
        rate = rate + 1j * np.median(rates.imag, axis=1)
    expected = rate * (time[rows] - time[rows - 1])
    excess = values[rows] - values[rows - 1] - expected
    odd = np.abs(excess) > limit
    return OddSteps(rows[odd], expected[odd], excess[odd], limit)
