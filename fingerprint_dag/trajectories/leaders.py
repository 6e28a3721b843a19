"""Leaders and headways: as reported, and derived where they are not."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.settings.cleaning import CleaningSettings
from fingerprint_dag.trajectories.merge import NO_LEADER
from fingerprint_dag.trajectories.quality import Tally
from fingerprint_dag.trajectories.runs import Runs, changes, row_keys

# NGSIM writes 9999.99 s for a vehicle that stands still.
_STANDING_HEADWAY_S = 9999
_COMPLETE_LEADER_SHARE = 0.9
# NGSIM skips ids: the start of US-101 uses 64% of those in its range.
_COMPLETE_ID_SHARE = 0.45
_COMPLETE_SPACING_SHARE = 0.8
_TYPES = {"leader": pl.Int32, "spacing": pl.Float32, "time_headway": pl.Float32}


def is_complete(
    rows: pl.DataFrame, vehicles: Runs, names: pl.Series, counted_ids: bool, settings: CleaningSettings, tally: Tally
) -> bool:
    """Whether the rows hold all the traffic. `counted_ids` says that the source numbers vehicles as they enter."""
    share = _share_of_leaders_present(rows, vehicles, len(names))
    if share is not None:
        tally.add("leaders_present_share", share)
    if "x" in rows.columns or "position" not in rows.columns:
        return False  # the vehicles cannot be placed on one road
    if settings.traffic != "auto":
        complete = settings.traffic == "complete"
    elif len(vehicles) < 2:
        complete = False
    elif share is not None and (share < _COMPLETE_LEADER_SHARE or 2 * rows["leader"].null_count() < rows.height):
        complete = share >= _COMPLETE_LEADER_SHARE
    elif {"spacing", "lane"} <= set(rows.columns) and (reported := rows["spacing"] > 0).any():
        spacing = rows["position"].gather(_rows_ahead(rows)) - rows["position"]
        agreeing = ((spacing - rows["spacing"]).abs() < 1).filter(reported).sum()
        complete = int(agreeing) >= _COMPLETE_SPACING_SHARE * int(reported.sum())
    else:
        ids = names.gather(rows["vehicle"].gather(vehicles.starts)).cast(pl.Int64, strict=False).drop_nulls().to_numpy()
        complete = not (counted_ids and _are_thinned(ids))
    tally.add("traffic_subset", not complete, "Only some of the traffic is here, so no leaders are derived.")
    return complete


def derive_headways(rows: pl.DataFrame, complete: bool, tally: Tally) -> pl.DataFrame:
    """With `leader`, `spacing` and `time_headway`, each null where there is none. Reported values win."""
    rows = rows.with_columns(
        pl.lit(None, dtype).alias(name) for name, dtype in _TYPES.items() if name not in rows.columns
    )
    leader, spacing, headway = pl.col("leader"), pl.col("spacing"), pl.col("time_headway")
    if complete and rows["leader"].has_nulls() and {"lane", "position"} <= set(rows.columns):
        unknown = rows["leader"].null_count()
        ahead = pl.lit(rows["vehicle"].gather(_rows_ahead(rows)))
        rows = rows.with_columns(leader.fill_null(pl.when((spacing > 0).fill_null(True)).then(ahead)))
        note = "Leaders are not reported, and were derived from lanes and positions."
        tally.add("leader_derived_rows", unknown - rows["leader"].null_count(), note)
    if rows["spacing"].has_nulls() and rows["leader"].null_count() < rows.height:
        rows = _filled(rows, "spacing", _spacing(rows), "Spacing was derived from the leader's position.", tally)
    if rows["time_headway"].has_nulls():
        derived = pl.when(spacing > 0, pl.col("speed") > 0).then(spacing / pl.col("speed"))
        rows = _filled(rows, "time_headway", derived, "Time headway was derived from spacing and speed.", tally)
    return rows.with_columns(
        pl.when(leader >= 0).then(leader),
        pl.when(spacing > 0).then(spacing),
        pl.when(headway > 0, headway < _STANDING_HEADWAY_S, (spacing > 0).fill_null(True)).then(headway),
    )


def _are_thinned(ids: NDArray[np.int64]) -> bool:
    """Whether most ids in their range are missing, or only every nth is there."""
    return len(ids) >= 5 and bool(len(ids) < _COMPLETE_ID_SHARE * (np.ptp(ids) + 1) or np.gcd.reduce(np.diff(ids)) > 1)


def _filled(rows: pl.DataFrame, name: str, values: pl.Expr, note: str, tally: Tally) -> pl.DataFrame:
    filled = rows.with_columns(pl.col(name).fill_null(values.cast(pl.Float32)))
    tally.add(f"{name}_derived_rows", rows[name].null_count() - filled[name].null_count(), note)
    return filled


def _spacing(rows: pl.DataFrame) -> pl.Expr:
    """Front to front, to the named leader."""
    frame = rows["frame"].to_numpy()
    keys = row_keys(rows["vehicle"].to_numpy(), frame)
    wanted = row_keys(rows["leader"].fill_null(NO_LEADER).to_numpy(), frame)
    found = np.minimum(np.searchsorted(keys, wanted), rows.height - 1)
    leaders = pl.Series(found, dtype=pl.UInt32).set(pl.Series(keys[found] != wanted), None)
    position = pl.col("position") if "position" in rows.columns else pl.repeat(None, pl.len(), dtype=pl.Float64)
    spacing = position.gather(leaders) - position
    if "x" in rows.columns:  # there is no single road
        spacing = pl.sum_horizontal((pl.col(axis).gather(leaders) - pl.col(axis)) ** 2 for axis in "xy").sqrt()
    if not {"gap", "length"} <= set(rows.columns):
        return spacing
    return pl.coalesce(pl.col("gap") + pl.col("length").gather(leaders), spacing)


def _rows_ahead(rows: pl.DataFrame) -> pl.Series:
    """For each row, the row of the next vehicle in its lane."""
    lane = pl.col("lane").cast(pl.Int64) * 2 + (pl.col("direction") > 0)
    placed = (
        rows.select("position", place=pl.col("frame").cast(pl.Int64) * (1 << 18) + lane)
        .with_row_index("row")
        .drop_nulls()
        .sort("place", "position", "row")
    )
    order, shared = placed["row"].to_numpy(), ~changes(placed["place"].to_numpy())[1:]
    ahead = np.full(rows.height, -1)
    ahead[order[:-1][shared]] = order[1:][shared]
    return pl.Series(ahead).cast(pl.UInt32, strict=False)


def _share_of_leaders_present(rows: pl.DataFrame, vehicles: Runs, id_count: int) -> float | None:
    """Of the rows that name a leader, those whose leader is in the data at the time."""
    if "leader" not in rows.columns:
        return None
    leader, frame = rows["leader"].fill_null(NO_LEADER).to_numpy(), rows["frame"].to_numpy()
    is_first = changes(leader)
    is_first[vehicles.starts] = True
    episodes = Runs.starting(is_first)
    first, last = np.full(id_count + 1, 1 << 40), np.full(id_count + 1, -1 << 40)
    ids = rows["vehicle"].to_numpy()[vehicles.starts]
    first[ids], last[ids] = frame[vehicles.starts], frame[vehicles.ends]
    followed = leader[episodes.starts]
    together = (
        np.minimum(frame[episodes.ends], last[followed]) - np.maximum(frame[episodes.starts], first[followed]) + 1
    )
    named = episodes.lengths[followed >= 0].sum()
    return float(np.clip(together, 0, episodes.lengths).sum() / named) if named else None
