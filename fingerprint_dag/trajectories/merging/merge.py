"""Puts a recording's rows in order, with one row for each vehicle and frame."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.sources.parts import BadContentError, with_series
from fingerprint_dag.trajectories.quality import QualityReport
from fingerprint_dag.trajectories.runs import row_keys, take

NO_LEADER = -1
_MOST_CONTRADICTORY = 0.01  # the share of frames; more are no bad cells, but two versions of the data
# Two copies of a value agree if they are this close: two decimals in metres, or one in feet.
_COPY_ROUNDING = 0.02
_RELATIVE_ROUNDING = 1e-5
_DEGREES_ROUNDING = 2e-6  # six decimals
_UNITS = {
    **dict.fromkeys(("position", "lateral", "x", "y", "edge_position", "length", "width", "spacing", "gap"), "m"),
    **dict.fromkeys(("speed", "leader_speed", "range_rate", "speed_limit"), "mps"),
    **dict.fromkeys(("accel", "lateral_accel"), "mps2"),
    **{"time_headway": "s", "heading": "rad", "steering": "rad", "yaw_rate": "radps"},
}
_PUBLIC_NAMES = {name: f"{name}_{unit}" for name, unit in _UNITS.items()} | {"ramp": "on_ramp"}
_KEY = ("vehicle", "frame")
_ANOTHER_PLACE_M = 5  # a car's length, which two trackings of one vehicle do not differ by
_MIXED_FRAMES = 10  # one second, so that a few bad cells refuse no file


def stack(parts: Sequence[pl.DataFrame], frame_shifts: Sequence[int]) -> pl.DataFrame:
    """All parts as one table, with the public names of its columns, and without those that are empty throughout."""
    shifted = (
        part.with_columns(pl.col("frame") + shift) if shift else part
        for part, shift in zip(parts, frame_shifts, strict=True)
    )
    rows = pl.concat(shifted, how="diagonal_relaxed")
    return pl.DataFrame(
        [each.alias(_PUBLIC_NAMES.get(each.name, each.name)) for each in rows if each.count()]
    ).rechunk()


def encode_ids(rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.Series]:
    """`vehicle` and `leader` as small numbers in the ids' own order, and the id that each number stands for."""
    ids = [name for name in ("vehicle", "leader") if name in rows.columns]
    if all(rows[name].dtype.is_integer() for name in ids):
        lowest, highest = rows.select(low=pl.col("vehicle").min(), high=pl.max_horizontal(pl.col(ids).max())).row(0)
        if lowest >= 0 and highest <= max(rows.height // 4, 5_000):  # as in NGSIM: the ids serve as they are
            rows = rows.with_columns(
                pl.when(pl.col(name) <= 0).then(NO_LEADER).otherwise(name).alias(name) for name in ids[1:]
            )
            return rows, pl.int_range(highest + 1, eager=True).cast(pl.String)
    if ids == ["vehicle"] and (rows["vehicle"] == rows["vehicle"][:1]).all():
        names = rows["vehicle"][:1].cast(pl.String)
        return with_series(rows, pl.Series("vehicle", np.zeros(rows.height, dtype=np.int32))), names
    rows = rows.with_columns(pl.col(ids).cast(pl.String))
    vehicles = rows["vehicle"].unique()
    leaders = rows[ids[-1]].unique().drop_nulls()
    names = pl.concat([vehicles, leaders.filter(~leaders.is_in(["", "0", "-1"]))]).unique()
    names = names.to_frame().sort(pl.first().str.len_bytes(), pl.first()).to_series()
    codes = pl.col(ids).cast(pl.Enum(names), strict=False).to_physical().cast(pl.Int32).fill_null(NO_LEADER)
    return rows.with_columns(pl.when(pl.col(ids).is_not_null()).then(codes)), names


def merge_rows(rows: pl.DataFrame, may_be_mixed: bool, quality: QualityReport) -> pl.DataFrame:
    """Rows in order of vehicle and frame. Copies are merged, and rows that contradict each other are dropped."""
    count, vehicle, frame = rows.height, rows["vehicle"].to_numpy(), rows["frame"].to_numpy()
    if vehicle[0] == vehicle[-1] and (vehicle == vehicle[0]).all() and (frame[1:] > frame[:-1]).all():
        quality.add("dropped_duplicate", 0)
        quality.add("dropped_contradictory", 0)
        return rows
    order, copies, places = _order(vehicle, frame)
    pairs = zip(rows[copies], rows[order[places]], strict=True)
    differs = pl.select(pl.any_horizontal(copy.ne_missing(held) for copy, held in pairs)).to_series().to_numpy()
    disputed = np.unique(places[differs])
    versions = rows[np.concatenate([order[disputed], copies[np.isin(places, disputed)]])]
    merged, contradictory = take(rows, pl.Series(order)), 0
    if len(disputed):
        if may_be_mixed:
            _refuse_mixed(versions)
        merged, contradictory = _reconciled(merged, disputed, versions)
    quality.add("dropped_duplicate", count - merged.height - contradictory)
    quality.add("dropped_contradictory", contradictory, "Rows that contradict each other were dropped.")
    return merged


def _order(vehicle: NDArray[np.integer], frame: NDArray[np.integer]) -> tuple[NDArray, NDArray, NDArray]:
    """One row for each vehicle and frame, in order; the other rows; and for each of those, its place in the order."""
    slots, slot_count = _slots(vehicle, frame)
    row, holder = np.arange(len(slots), dtype=np.int32), np.full(slot_count, -1, dtype=np.int32)
    holder[slots] = row
    is_held = holder >= 0
    order = holder[is_held].view(np.uint32)
    copies = np.flatnonzero(holder[slots] != row) if len(order) < len(row) else row[:0]
    return order, copies, slots[copies] - np.searchsorted(np.flatnonzero(~is_held), slots[copies])


def _slots(vehicle: NDArray[np.integer], frame: NDArray[np.integer]) -> tuple[NDArray[np.integer], int]:
    """For each row a number that rises with vehicle and frame, and a bound on those numbers.

    Vehicles' frames are nearly unbroken, so a row's place follows from its vehicle's first frame, with no sorting.
    """
    vehicle = vehicle.astype(np.intp)
    first = np.full(vehicle.max() + 1, np.iinfo(frame.dtype).max, dtype=frame.dtype)
    last = np.full(len(first), np.iinfo(frame.dtype).min, dtype=frame.dtype)
    np.minimum.at(first, vehicle, frame)
    np.maximum.at(last, vehicle, frame)
    spans = np.maximum(last.astype(np.int64) - first + 1, 0)
    if spans.sum() > 16 * len(frame):
        keys, slots = np.unique(row_keys(vehicle, frame), return_inverse=True)
        return slots, len(keys)
    slots = (spans.cumsum() - spans - first)[vehicle]
    slots += frame
    return slots, int(spans.sum())


def _refuse_mixed(versions: pl.DataFrame) -> None:
    if "position_m" in versions.columns:
        apart = versions.group_by(_KEY).agg(pl.col("position_m").max() - pl.col("position_m").min() > _ANOTHER_PLACE_M)
        if (frames := int(apart["position_m"].sum())) >= _MIXED_FRAMES:
            raise BadContentError(
                f"one id is in two places at once on {frames:,} frames, so several recordings are mixed. "
                "Export it again with both Frame_ID and a whole Global_Time, or with one period in each file."
            )


def _reconciled(merged: pl.DataFrame, places: NDArray[np.intp], versions: pl.DataFrame) -> tuple[pl.DataFrame, int]:
    """`merged` with the rows at `places` settled from all their `versions`, and the number of versions dropped."""
    values = [name for name in versions.columns if name not in _KEY]

    def conflict(name: str) -> pl.Expr:
        low, high = pl.col(name).min(), pl.col(name).max()
        if name in ("latitude", "longitude"):
            return high - low > _DEGREES_ROUNDING
        return (
            high - low > _COPY_ROUNDING + _RELATIVE_ROUNDING * high.abs()
            if versions[name].dtype.is_float()
            else high != low
        )

    # The larger of two roundings is no better than the smaller, but it does not depend on the order of the rows.
    settled = (
        versions.group_by(_KEY)
        .agg(
            pl.col(values).max(), versions=pl.len(), conflict=pl.any_horizontal(map(conflict, values)).fill_null(False)
        )
        .sort(_KEY)
    )
    conflicts = settled["conflict"].to_numpy()
    if (share := conflicts.sum() / merged.height) > _MOST_CONTRADICTORY:
        raise BadContentError(
            f"{share:.1%} of its frames have rows that contradict each other: one vehicle in two states at once. "
            "Either two versions of the data are given, or several recordings are mixed with nothing to tell them "
            "apart. Give one version, with each recording in its own file or with both frame number and clock."
        )
    order = np.arange(merged.height, dtype=np.uint32)
    order[places] = merged.height + np.arange(len(places))
    merged.vstack(settled.select(merged.columns), in_place=True)
    return take(merged, pl.Series(np.delete(order, places[conflicts]))), int(
        settled["versions"].filter(conflicts).sum()
    )
