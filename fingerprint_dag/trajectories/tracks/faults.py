"""Counts of what tracking got wrong. These rows are kept: the counts say how far to trust them."""

import numpy as np
import polars as pl

from fingerprint_dag.schema import FRAME_RATE_HZ, METRES_PER_FOOT
from fingerprint_dag.trajectories.quality import QualityReport
from fingerprint_dag.trajectories.runs import Runs

_NGSIM_CLIP_MPS2 = 11.2 * METRES_PER_FOOT
_IMPOSSIBLE_JERK_MPS3 = 15.0


def count_faults(rows: pl.DataFrame, tracks: Runs, id_count: int, quality: QualityReport) -> None:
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
