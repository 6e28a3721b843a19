"""Sideways acceleration, from the best witness that each vehicle has."""

import polars as pl

from fingerprint_dag.schema import ACCELERATION_RATE_HZ, FRAME_RATE_HZ, RecordingInfo

STEERING_MPS = 3.0  # a slower vehicle cannot corner hard, and a receiver does not know which way it points
TIGHTEST_RADIUS_M = 5.0  # about a car's turning circle
LARGEST_BIAS_MPS2 = 1.5  # the accelerometers of the 100-Car study are off by up to 1.3
_VIBRATION_FRAMES = 7
# A median this long drops one wrong reading at 1 Hz, which real receivers give every few minutes in town.
_GLITCH_FRAMES = 21
_GLITCH_MPS2 = 0.5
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


def _of_sensor(context: pl.DataFrame, column: str, values: pl.Expr, info: RecordingInfo) -> pl.Series:
    live = (pl.col(column).min() < pl.col(column).max()).over("vehicle_id")  # a logger may write 0 for no sensor
    rows = _filtered(context, pl.when(live).then(values))
    return rows.select(pl.when(info.is_sampled_at(ACCELERATION_RATE_HZ)).then("mean").otherwise("checked")).to_series()


def _of_heading(context: pl.DataFrame) -> pl.Series:
    """A log that is too slow or too noisy to show acceleration does not show this either."""
    turn = ((pl.col("heading_deg").diff() + 180) % 360 - 180).radians() * FRAME_RATE_HZ
    credible = pl.col("event_accel_mps2").is_not_null() & (turn.abs() < _SPEED / TIGHTEST_RADIUS_M)
    roughness = pl.col("median").diff(_GLITCH_FRAMES).abs().median().over("vehicle_id")
    rows = _filtered(context, pl.when(credible).then(_SPEED * turn))
    return rows.select(pl.when(roughness < _ROUGHEST_MPS2).then("checked")).to_series()


def _filtered(context: pl.DataFrame, values: pl.Expr) -> pl.DataFrame:
    """The running `mean` and `median`, and as `checked` the mean where it is near the median (a Hampel filter)."""
    from scipy.ndimage import median_filter  # ten times as fast as Polars'

    inside = pl.col("track") == pl.col("track").shift()  # no window reaches across a null, and so into another track
    rows = context.select("vehicle_id", value=pl.when(inside, _SPEED > STEERING_MPS).then(values).cast(pl.Float64))
    medians = pl.Series(median_filter(rows["value"].fill_null(0).to_numpy(), _GLITCH_FRAMES))
    value, mean, median = pl.col("value"), pl.col("mean"), pl.col("median")
    return rows.with_columns(
        mean=value.rolling_mean(_VIBRATION_FRAMES, center=True),
        median=pl.when(value.rolling_sum(_GLITCH_FRAMES, center=True).is_not_null()).then(medians),
    ).with_columns(checked=pl.when((mean - median).abs() < _GLITCH_MPS2).then(mean).otherwise(median))
