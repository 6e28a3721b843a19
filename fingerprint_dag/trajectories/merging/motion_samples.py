"""A sample of short stretches of driving, over which positions, speeds and accelerations can be compared."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

_STRETCH_S = 2  # long enough to outweigh jitter, and short enough that a bend is nearly straight
_SAMPLE = 2000
_LEAST_STRETCHES = 10
# Slower than this, jitter outweighs motion.
TELLING_SPEED_MPS = 2
_TELLING_SPEED_CHANGE_MPS = 1


class MotionSamples:
    """Each is about two seconds of one vehicle's unbroken rows. The rows are in order of vehicle and frame."""

    def __init__(self, rows: pl.DataFrame, tick_s: float) -> None:
        self._rows = rows
        vehicle, frame = rows["vehicle"].to_numpy(), rows["frame"].to_numpy()
        starts = np.arange(0, rows.height - 1, rows.height // _SAMPLE + 1)
        steps = (frame[starts + 1].astype(np.int64) - frame[starts])[vehicle[starts + 1] == vehicle[starts]]
        step = float(np.median(steps)) if len(steps) else 1
        length = int(np.clip(round(_STRETCH_S / (step * tick_s)), 1, 100))
        starts = starts[starts + length < rows.height]
        ticks = frame[starts + length].astype(np.int64) - frame[starts]
        unbroken = (vehicle[starts + length] == vehicle[starts]) & (ticks < 1.5 * length * step)
        self._places = starts[unbroken, None] + np.arange(length + 1)
        self._seconds = ticks[unbroken] * tick_s

    def covered_over_driven(self) -> float | None:
        """The road covered by the positions over that which the speeds imply, or None with too little motion."""
        axes = [name for name in ("position_m", "lateral_m", "x_m", "y_m") if name in self._rows.columns]
        if "speed_mps" not in self._rows.columns or not ("position_m" in axes or {"x_m", "y_m"} <= set(axes)):
            return None
        covered = np.linalg.norm([self._change(axis) for axis in axes], axis=0)
        driven = np.abs(self._integral("speed_mps"))
        moving = np.maximum(covered, driven) > TELLING_SPEED_MPS * self._seconds
        return _median(covered[moving] / np.maximum(driven[moving], 1e-3))

    def reported_over_actual_speed_change(self) -> float | None:
        """The change of speed that the accelerations imply over that of the speeds, or None with too little change."""
        if not {"speed_mps", "accel_mps2"} <= set(self._rows.columns):
            return None
        actual, reported = self._change("speed_mps"), self._integral("accel_mps2")
        # Noise in the speeds alone would make every stretch with a large change look like a contradiction.
        halves = self._values("speed_mps")[:, self._places.shape[1] // 2] - self._values("speed_mps")[:, 0]
        steady = (np.abs(actual) > _TELLING_SPEED_CHANGE_MPS) & (np.abs(2 * halves - actual) < np.abs(actual) / 4)
        return _median(reported[steady] / actual[steady])

    def median_speed(self) -> float | None:
        return _median(np.abs(self._values("speed_mps")[:, 0])) if "speed_mps" in self._rows.columns else None

    def _values(self, name: str) -> NDArray[np.float64]:
        return self._rows[name].gather(self._places.ravel()).cast(pl.Float64).to_numpy().reshape(self._places.shape)

    def _change(self, name: str) -> NDArray[np.float64]:
        values = self._values(name)
        return values[:, -1] - values[:, 0]

    def _integral(self, name: str) -> NDArray[np.float64]:
        return np.trapezoid(self._values(name)) * self._seconds / (self._places.shape[1] - 1)


def _median(values: NDArray[np.float64]) -> float | None:
    values = values[np.isfinite(values)]
    return float(np.median(values)) if len(values) >= _LEAST_STRETCHES else None
