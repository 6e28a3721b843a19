"""Values that no vehicle has: the rows that are left out for them, and those that are only counted."""

import numpy as np
import polars as pl

from fingerprint_dag.schema import FRAME_RATE_HZ, METRES_PER_FOOT, ROUNDING
from fingerprint_dag.settings.cleaning import CleaningSettings
from fingerprint_dag.sources.formats import ngsim
from fingerprint_dag.sources.report import Conventions
from fingerprint_dag.trajectories.quality import QualityReport
from fingerprint_dag.trajectories.runs import Runs

# At a standstill a measured speed dips below 0 by less than this. Loggers write -1 for no reading.
DIP_MPS = 1.0
_NOTED_SHARE = 0.01  # more rows out of bounds than this are no tracking faults, but a wrong unit or bound
_NGSIM_CLIP_MPS2 = ngsim.ACCEL_LIMIT_FTPS2 * METRES_PER_FOOT
_IMPOSSIBLE_JERK_MPS3 = 15.0  # as in Punzo, Borzacchiello and Ciuffo (2011), on the accuracy of NGSIM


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
    return quality.drop(rows, outside, "out_of_bounds", note if outside.sum() > _NOTED_SHARE * rows.height else None)


def with_motion(rows: pl.DataFrame, quality: QualityReport) -> pl.DataFrame:
    """Without the rows that give neither a place nor a speed, as when a logger's sensors drop out."""
    signals = [name for name in ("position_m", "x_m", "edge_position_m", "speed_mps") if name in rows]
    blank = rows.select(
        pl.all_horizontal(pl.repeat(True, pl.len()), *(pl.col(name).is_null() for name in signals))
    ).to_series()
    return quality.drop(rows, blank, "no_position_or_speed")


def count_faults(rows: pl.DataFrame, tracks: Runs, id_count: int, quality: QualityReport) -> None:
    """What tracking got wrong. These rows are kept: the counts say how far to trust them."""
    accel = rows["accel_mps2"].to_numpy()
    size = np.abs(accel)
    # Only where nothing exceeds the limit is a value at the limit a clipped one.
    at_limit = np.count_nonzero(size > _NGSIM_CLIP_MPS2 - 0.005)
    beyond = np.count_nonzero(size > _NGSIM_CLIP_MPS2 + 0.005)
    quality.add("accel_clipped_rows", at_limit - beyond if at_limit > 2 * beyond else 0)
    jerky = np.abs(np.diff(accel)) > _IMPOSSIBLE_JERK_MPS3 / FRAME_RATE_HZ
    jerky[tracks.starts[1:] - 1] = False
    quality.add("impossible_jerk_rows", np.count_nonzero(jerky))
    if "length_m" not in rows or "spacing_m" not in rows:
        return
    lengths = np.full(id_count + 1, np.nan, dtype=np.float32)
    lengths[rows["vehicle"].to_numpy()[tracks.starts]] = rows["length_m"].gather(tracks.starts).to_numpy()
    spacing = rows["spacing_m"].fill_null(np.inf).to_numpy()
    leader = rows["leader"].fill_null(id_count).to_numpy()
    quality.add("overlapping_rows", np.count_nonzero(spacing < lengths[leader]))
