"""NGSIM's ids restart in each period. Without both frame number and clock, only continuity tells the periods apart."""

import numpy as np
import polars as pl

from fingerprint_dag.trajectories.merging.merge import NO_LEADER
from fingerprint_dag.trajectories.quality import QualityReport
from fingerprint_dag.trajectories.runs import Runs, changes, row_keys
from fingerprint_dag.trajectories.tracks.sampling import Sampling

_LONGEST_PAUSE_S = 120  # about as long as a vehicle takes through a site in a jam
_FASTEST_MPS = 50  # above NGSIM's bound on speed, so no vehicle gets further while it is unseen
_SAME = {"length_m": 0.05, "width_m": 0.05, "class": 0}


def separate_reused_ids(
    rows: pl.DataFrame, names: pl.Series, sampling: Sampling, quality: QualityReport
) -> tuple[pl.DataFrame, pl.Series]:
    """Where nothing marks the recordings, an id that comes back as plainly another vehicle becomes `id#2`."""
    frame, is_first = rows["frame"].to_numpy(), changes(rows["vehicle"].to_numpy())
    pause = np.diff(frame, prepend=frame[:1])
    returns = np.flatnonzero(~is_first & (pause > 1.5 * sampling.step))
    before, after = rows[returns - 1], rows[returns]
    is_other = pl.Series(pause[returns] * sampling.tick_s > _LONGEST_PAUSE_S)
    allowed = _SAME | {"position_m": pl.Series(pause[returns] * sampling.tick_s * _FASTEST_MPS)}
    for name in allowed.keys() & rows.columns:
        is_other |= ((before[name] - after[name]).abs() > allowed[name]).fill_null(False)
    others = returns[is_other.to_numpy()]
    if not len(others):
        return rows, names
    quality.add("ids_reused", len(others), "Ids come back as other vehicles, which were renamed like 12#2.")
    is_first[others] = True
    stays = Runs.starting(is_first)
    vehicles = rows[stays.starts].select(old="vehicle", first="frame").with_row_index("code")
    use = pl.int_range(1, pl.len() + 1).over("old")
    old_name = pl.lit(names).gather(pl.col("old"))
    new_names = vehicles.select(pl.when(use == 1).then(old_name).otherwise(pl.format("{}#{}", old_name, use)))
    rows = rows.with_columns(vehicle=stays.numbers().astype(np.int32))
    if "leader" in rows.columns:
        # A leader is whichever bearer of its id appeared last. One that has not appeared keeps its bare id.
        keys = row_keys(vehicles["old"].to_numpy(), vehicles["first"].to_numpy())
        leader = rows["leader"].fill_null(NO_LEADER).to_numpy()
        bearer = np.maximum(np.searchsorted(keys, row_keys(leader, frame), side="right") - 1, 0)
        codes = np.where(vehicles["old"].to_numpy()[bearer] == leader, bearer, len(stays) + leader)
        rows = rows.with_columns(
            leader=pl.when(pl.col("leader") >= 0).then(pl.Series(codes, dtype=pl.Int32)).otherwise("leader")
        )
    return rows, pl.concat([new_names.to_series(), names])
