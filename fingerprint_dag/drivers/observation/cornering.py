"""Sideways acceleration, from the best witness that each vehicle has."""

import numpy as np
import polars as pl

from fingerprint_dag.schema import ACCELERATION_RATE_HZ, FRAME_RATE_HZ, RecordingInfo
from fingerprint_dag.trajectories.runs import Runs

STEERING_MPS = 3.0  # a slower vehicle cannot corner hard, and a receiver does not know which way it points
TIGHTEST_RADIUS_M = 5.0  # about a car's turning circle
LARGEST_BIAS_MPS2 = 1.5  # the accelerometers of the 100-Car study are off by up to 1.3
_VIBRATION_FRAMES = 7  # a mean this long removes the shaking of the body, and keeps a swerve
# A median this long drops one wrong reading at 1 Hz, which real receivers give every few minutes in town.
_GLITCH_FRAMES = 21
_GLITCH_MPS2 = 0.5  # a mean that is further from that median holds a glitch
# The usual change over that window. Real logs have 0.1 to 0.3, and fixes that scatter by 5 m feign events at 0.6.
_ROUGHEST_MPS2 = 0.5

_SPEED, _SENSED = pl.col("speed_mps"), pl.col("lateral_accel_mps2")
_BIAS = _SENSED.median().over("vehicle_id").clip(-LARGEST_BIAS_MPS2, LARGEST_BIAS_MPS2)


def with_sideways(context: pl.DataFrame, info: RecordingInfo) -> pl.DataFrame:
    """Add `sideways_mps2`: the accelerometer's less its bias, else speed times the yaw rate or the turn of the heading.

    Its sign is the logger's own. It is null at walking pace, and where no witness shows it.
    """
    witnesses = {
        "lateral_accel_mps2": lambda: _of_sensor(context, "lateral_accel_mps2", _SENSED - _BIAS, info),
        "yaw_rate_dps": lambda: _of_sensor(context, "yaw_rate_dps", _SPEED * pl.col("yaw_rate_dps").radians(), info),
        "heading_deg": lambda: _of_heading(context),
    }
    seen = [witness() for name, witness in witnesses.items() if name in context and context[name].count()]
    return context.with_columns(sideways_mps2=pl.coalesce(*seen, None).cast(pl.Float32))


def _of_sensor(context: pl.DataFrame, column: str, values: pl.Expr, info: RecordingInfo) -> pl.Expr:
    live = (pl.col(column).min() < pl.col(column).max()).over("vehicle_id")  # a logger may write 0 for no sensor
    mean, _, checked = _filtered(context, pl.when(live).then(values))
    return pl.when(info.is_sampled_at(ACCELERATION_RATE_HZ)).then(mean).otherwise(checked)


def _of_heading(context: pl.DataFrame) -> pl.Expr:
    """A log that is too slow or too noisy to show acceleration does not show this either."""
    step = pl.col("heading_deg").diff()
    turn = (step - 360 * (step / 360).round()).radians() * FRAME_RATE_HZ
    credible = pl.col("event_accel_mps2").is_not_null() & (turn.abs() < _SPEED / TIGHTEST_RADIUS_M)
    _, median, checked = _filtered(context, pl.when(credible).then(_SPEED * turn))
    change, vehicles = median.diff(_GLITCH_FRAMES).abs().to_numpy(), Runs.of(context["vehicle_id"])
    steady = vehicles.count(change < _ROUGHEST_MPS2) > vehicles.count(change >= _ROUGHEST_MPS2)
    return pl.when(pl.Series(vehicles.spread(steady))).then(checked)


def _filtered(context: pl.DataFrame, values: pl.Expr) -> list[pl.Series]:
    """The running mean, the running median, and the mean where it is near the median (a Hampel filter)."""
    from scipy.ndimage import convolve1d, median_filter, minimum_filter1d  # five to ten times as fast as Polars'

    inside = pl.col("track") == pl.col("track").shift()  # no window reaches across a null, and so into another track
    value = context.select(pl.when(inside, _SPEED > STEERING_MPS).then(values)).to_series()
    mean = convolve1d(value.to_numpy(), np.ones(_VIBRATION_FRAMES) / _VIBRATION_FRAMES, mode="constant", cval=np.nan)
    whole = minimum_filter1d(value.is_not_null().to_numpy(), _GLITCH_FRAMES, mode="constant")
    median = np.where(whole, median_filter(value.fill_null(0).to_numpy(), _GLITCH_FRAMES), np.nan)
    checked = np.where(np.abs(mean - median) < _GLITCH_MPS2, mean, median)
    return [pl.Series(each, nan_to_null=True) for each in (mean, median, checked)]
