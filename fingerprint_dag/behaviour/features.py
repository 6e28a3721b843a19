"""The paper's 27 features, as expressions over the sums that `moments` keeps for a stretch of frames."""

import polars as pl

from fingerprint_dag.schema import DAY_S, FRAME_RATE_HZ


def _ratio(part: str, whole: str) -> pl.Expr:
    return pl.when(pl.col(whole) > 0).then(pl.col(part) / pl.col(whole))


def _mean(quantity: str) -> pl.Expr:
    return _ratio(f"{quantity}_sum", f"{quantity}_frames")


def _var(quantity: str) -> pl.Expr:
    mean_square = _ratio(f"{quantity}_squares", f"{quantity}_frames")
    variance = mean_square - _mean(quantity) ** 2
    # A constant leaves rounding error in this difference, which would otherwise pass for a skew.
    return pl.when(variance <= 1e-13 * mean_square).then(0.0).otherwise(variance)


def _std(quantity: str) -> pl.Expr:
    return _var(quantity).sqrt()


def _skew(quantity: str) -> pl.Expr:
    mean, variance = _mean(quantity), _var(quantity)
    third_moment = _ratio(f"{quantity}_cubes", f"{quantity}_frames") - mean * (3 * variance + mean**2)
    return pl.when(variance == 0).then(0.0).otherwise(third_moment / (variance * variance.sqrt()))


FEATURES = {
    "accel_mean": _mean("accel"),
    "accel_var": _var("accel"),
    "accel_std": _std("accel"),
    "accel_max": pl.col("accel_max"),
    "accel_min": pl.col("accel_min"),
    "accel_skew": _skew("accel"),
    "hard_accel_pct": 100 * _ratio("hard_accel_frames", "accel_frames"),
    "hard_brake_pct": 100 * _ratio("hard_brake_frames", "accel_frames"),
    "speed_mean": _mean("speed"),
    "speed_var": _var("speed"),
    "speed_std": _std("speed"),
    "speed_cv": pl.when(_mean("speed") == 0).then(0.0).otherwise(_std("speed") / _mean("speed")),
    "lane_change_count": pl.when(pl.col("lane_frames") > 0).then("lane_changes"),
    "lane_change_rate": 60 * FRAME_RATE_HZ * pl.when(pl.col("lane_frames") > 0).then(_ratio("lane_changes", "frames")),
    "lateral_std": _std("lateral"),
    "space_headway_mean": _mean("space_headway"),
    "space_headway_var": _var("space_headway"),
    "space_headway_std": _std("space_headway"),
    "space_headway_min": pl.col("space_headway_min"),
    "time_headway_mean": _mean("time_headway"),
    "time_headway_var": _var("time_headway"),
    "time_headway_std": _std("time_headway"),
    "time_headway_min": pl.col("time_headway_min"),
    "critical_headway_pct": 100 * _ratio("critical_frames", "leader_frames"),
    "vehicle_length": pl.col("first_length"),
    "vehicle_width": pl.col("first_width"),
    "time_of_day": pl.col("first_clock_s") / DAY_S % 1,
}
FEATURE_NAMES = list(FEATURES)


def features_of(moments: pl.DataFrame, names: list[str] = FEATURE_NAMES) -> pl.DataFrame:
    """The named features of each row of moments, be it a sub-window's or a whole segment's."""
    return moments.select(FEATURES[name].cast(pl.Float64).alias(name) for name in names)
