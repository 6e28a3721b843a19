"""How often a source has a row, and which pauses between rows are short enough to bridge."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.schema import FRAME_RATE_HZ
from fingerprint_dag.sources.parts import require_rate
from fingerprint_dag.trajectories.runs import changes

LONGEST_BRIDGE_S = 0.5
_SAMPLE_ROWS = 20_000
_FEWEST_STEPS = 10


@dataclass(frozen=True)
class Sampling:
    tick_s: float  # what one unit of the `frame` column lasts
    step: float  # the usual number of ticks from one row of a vehicle to its next

    @classmethod
    def of(cls, rows: pl.DataFrame, tick_s: float) -> "Sampling":
        vehicle, frame = rows["vehicle"].to_numpy(), rows["frame"].to_numpy()
        above = np.arange(0, rows.height - 1, rows.height // _SAMPLE_ROWS + 1)
        steps = (frame[above + 1].astype(np.int64) - frame[above])[vehicle[above + 1] == vehicle[above]]
        step = float(np.median(steps)) if len(steps) else 1 / (tick_s * FRAME_RATE_HZ)
        is_scattered = len(steps) < _FEWEST_STEPS or np.mean(steps == step) < 0.8
        if tick_s * FRAME_RATE_HZ == 1 and is_scattered:  # frames are missing, rather than the rate lower
            step = 1
        require_rate(round(step * tick_s, 3))
        return cls(tick_s, step)

    @property
    def step_s(self) -> float:
        return self.step * self.tick_s

    def starts(self, rows: pl.DataFrame) -> NDArray[np.bool_]:
        """True at each vehicle's first row, and after each pause that is too long to bridge."""
        frame = rows["frame"].to_numpy()
        longest = int(max(1.5 * self.step, self.step + LONGEST_BRIDGE_S / self.tick_s) + 0.01)
        starts = changes(rows["vehicle"].to_numpy())
        starts[1:] |= frame[1:] > frame[:-1] + longest
        return starts

    def tolerance(self, at_full_rate: float) -> float:
        """A tolerance for one step, widened where steps are so long that much can happen within one."""
        return at_full_rate * max(1, self.step_s / 0.2)
