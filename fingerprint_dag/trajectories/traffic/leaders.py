"""Leaders and headways: as reported, and derived where they are not."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.sources.formats.ngsim import STANDING_HEADWAY_S
from fingerprint_dag.trajectories.merging.merge import NO_LEADER
from fingerprint_dag.trajectories.quality import QualityReport, quantity
from fingerprint_dag.trajectories.runs import BLOCK_ROWS, Runs, row_keys
from fingerprint_dag.trajectories.tracks.bounds import DIP_MPS
from fingerprint_dag.trajectories.traffic.ahead import vehicles_ahead
from fingerprint_dag.trajectories.traffic.paths import Arcs

_SAME_SPACING_M = 1.0  # well under a car's length, so that no other vehicle fits
_SPACING_NOTE = "Spacing was derived from the leader's position."
_TYPES = {"leader": pl.Int32, "spacing_m": pl.Float32, "time_headway_s": pl.Float32}
_OF_THE_LEADER = ("leader", "spacing_m", "time_headway_s", "gap_m", "leader_speed_mps")


def rows_of_leaders(followers: pl.DataFrame, first_rows: pl.DataFrame, tracks: Runs) -> NDArray[np.int32]:
    """For each follower, the row of its named leader in the same frame, or -1. `first_rows` are those of the tracks."""
    firsts = row_keys(first_rows["vehicle"].to_numpy(), first_rows["frame"].to_numpy())
    found = np.empty(followers.height, dtype=np.int32)
    for start in range(0, followers.height, BLOCK_ROWS):
        block = followers.slice(start, BLOCK_ROWS)
        wanted = row_keys(block["leader"].fill_null(NO_LEADER).to_numpy(), block["frame"].to_numpy())
        track = np.searchsorted(firsts, wanted, side="right") - 1
        place = wanted - firsts[track]
        is_there = (track >= 0) & (place < tracks.lengths[track])
        found[start : start + BLOCK_ROWS] = np.where(is_there, tracks.starts[track] + place, -1)
    return found


def without_false_leaders(rows: pl.DataFrame, tracks: Runs, quality: QualityReport) -> pl.DataFrame:
    """With all that is said of a leader blanked, where the places show crossing, oncoming or passing traffic."""
    if "x_m" not in rows or "leader" not in rows:
        return rows
    leaders, paths = rows_of_leaders(rows, rows[tracks.starts], tracks), Arcs(rows)
    roads = rows.select("on_road", "direction", edge="edge" if "edge" in rows else pl.lit(None, pl.Int32))
    false = np.zeros(rows.height, dtype=bool)
    for block in tracks.blocks():
        follower = block.start + np.flatnonzero(leaders[block] >= 0)
        own, other = roads[follower], roads[leaders[follower]]
        together = own["on_road"] & other["on_road"] & (own["direction"] == other["direction"])
        follower = follower[~(together | (own["edge"] == other["edge"])).fill_null(False).to_numpy()]
        false[follower] = paths.are_apart(follower, leaders[follower])
    quality.add("leaders_not_in_path", np.count_nonzero(false))
    return rows.with_columns(rows[name].set(pl.Series(false), None) for name in _OF_THE_LEADER if name in rows)


def derive_headways(rows: pl.DataFrame, tracks: Runs, quality: QualityReport) -> pl.DataFrame:
    """With `leader`, `spacing_m` and `time_headway_s`, each null where there is none. Reported values win."""
    rows = rows.with_columns(pl.lit(None, dtype).alias(name) for name, dtype in _TYPES.items() if name not in rows)
    leader, spacing, headway = pl.col("leader"), pl.col("spacing_m"), pl.col("time_headway_s")
    if rows["spacing_m"].has_nulls() and rows["leader"].count():
        rows = _filled(rows, "spacing_m", pl.lit(_spacing(rows, tracks)), _SPACING_NOTE, quality)
    if rows["leader"].has_nulls() and rows["complete"].any():
        rows = _with_derived_leaders(rows, tracks, quality)
    if rows["time_headway_s"].has_nulls():
        derived = pl.when(spacing > 0, pl.col("speed_mps") > 0).then(spacing / pl.col("speed_mps"))
        rows = _filled(rows, "time_headway_s", derived, "Time headway was derived from spacing and speed.", quality)
    rows = rows.with_columns(
        pl.when(leader >= 0).then(leader),
        pl.when(spacing > 0).then(spacing),
        pl.when(headway > 0, headway < int(STANDING_HEADWAY_S), (spacing > 0).fill_null(True)).then(headway),
    )
    if "gap_m" in rows:
        rows = rows.with_columns(pl.when(pl.col("gap_m") > 0).then("gap_m"))
    if "leader_speed_mps" in rows:
        speed = pl.col("leader_speed_mps")
        seen = pl.any_horizontal(
            pl.col(name).is_not_null() for name in ("leader", "spacing_m", "gap_m") if name in rows
        )
        rows = rows.with_columns(pl.when(seen, speed > -DIP_MPS).then(speed.clip(0)))
    return rows


def _with_derived_leaders(rows: pl.DataFrame, tracks: Runs, quality: QualityReport) -> pl.DataFrame:
    denied = [(pl.col(name) <= 0).fill_null(False) for name in ("spacing_m", "gap_m") if name in rows]
    asked = rows.select(pl.col("leader").is_null() & pl.col("complete") & ~pl.any_horizontal(denied)).to_series()
    if not asked.any():
        return rows
    ahead, spacing = vehicles_ahead(rows, tracks, asked.to_numpy())
    # A reported spacing says which vehicle the leader is not.
    found = pl.Series((ahead >= 0) & ~(np.abs(spacing - rows["spacing_m"].to_numpy()) > _SAME_SPACING_M))
    note = "Leaders are not reported, and were derived from positions."
    quality.add("leader_derived_rows", found.sum(), note if 2 * asked.sum() > rows.height else None)
    rows = rows.with_columns(rows["leader"].fill_null(rows["vehicle"][np.maximum(ahead, 0)].set(~found, None)))
    return _filled(rows, "spacing_m", pl.when(found).then(pl.Series(spacing, nan_to_null=True)), _SPACING_NOTE, quality)


def _filled(rows: pl.DataFrame, name: str, values: pl.Expr, note: str, quality: QualityReport) -> pl.DataFrame:
    filled = rows.with_columns(pl.col(name).fill_null(values.cast(pl.Float32)))
    quality.add(f"{quantity(name)}_derived_rows", rows[name].null_count() - filled[name].null_count(), note)
    return filled


def _spacing(rows: pl.DataFrame, tracks: Runs) -> pl.Series:
    """Front to front, to the named leader."""
    leaders = rows_of_leaders(rows, rows[tracks.starts], tracks)
    known = rows.select(
        name if name in rows else pl.lit(None, pl.Float32).alias(name)
        for name in ("vehicle", "position_m", "gap_m", "length_m")
    )
    spacing = np.full(rows.height, np.nan, dtype=np.float32)
    for block in tracks.blocks():
        follower = block.start + np.flatnonzero(leaders[block] >= 0)
        leader = leaders[follower]
        own, other = known[follower], known[leader]
        distance = (other["position_m"] - own["position_m"]).to_numpy(writable=True)
        if "x_m" in rows and "on_road" in rows:
            off = ~(rows["on_road"][follower] & rows["on_road"][leader]).to_numpy()
            distance[off] = Arcs(rows).arcs(follower[off], leader[off])[0]
        measured = (own["gap_m"] + other["length_m"]).to_numpy()
        spacing[follower] = np.where(np.isnan(measured), distance, measured)
    return pl.Series(spacing, nan_to_null=True)
