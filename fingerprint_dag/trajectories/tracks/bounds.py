"""Values that no vehicle has."""

import polars as pl

from fingerprint_dag.schema import ROUNDING
from fingerprint_dag.settings.cleaning import CleaningSettings
from fingerprint_dag.sources.formats import ngsim
from fingerprint_dag.sources.report import Conventions
from fingerprint_dag.trajectories.quality import QualityReport

# At a standstill a measured speed dips below 0 by less than this. Loggers write -1 for no reading.
DIP_MPS = 1.0
_MANY = 0.01


def within_bounds(
    rows: pl.DataFrame, conventions: Conventions, settings: CleaningSettings, quality: QualityReport
) -> pl.DataFrame:
    """Without the rows whose speed or acceleration is beyond the bounds."""
    speed, margin = pl.col("speed_mps"), 1 + ROUNDING
    beyond = []
    if "speed_mps" in rows:
        beyond.append(speed.abs() > (settings.max_speed_mps or conventions.max_speed_mps) * margin)
        if not conventions.signed:
            beyond.append(speed < 0 if conventions.format == ngsim.FORMAT else speed <= -DIP_MPS)
    if "accel_mps2" in rows:
        beyond.append(pl.col("accel_mps2").abs() > settings.max_accel_mps2 * margin)
    outside = rows.select(pl.any_horizontal(False, *beyond).fill_null(False)).to_series()
    note = "Many rows are beyond max_speed_mps or max_accel_mps2. Check the units, or raise these settings."
    return quality.drop(rows, outside, "out_of_bounds", note if outside.sum() > _MANY * rows.height else None)


def with_motion(rows: pl.DataFrame, quality: QualityReport) -> pl.DataFrame:
    """Without the rows that give neither a place nor a speed, as when a logger's sensors drop out."""
    signals = [name for name in ("position_m", "x_m", "edge_position_m", "speed_mps") if name in rows]
    blank = rows.select(
        pl.all_horizontal(pl.repeat(True, pl.len()), *(pl.col(name).is_null() for name in signals))
    ).to_series()
    return quality.drop(rows, blank, "no_position_or_speed")
