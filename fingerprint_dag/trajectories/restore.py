"""Frames that were cleaned before, and come back as rows of the `trajectories` table."""

import polars as pl

from fingerprint_dag.schema import DAY_S, FRAME_RATE_HZ, FRAMES, OPTIONAL_FRAMES, RecordingInfo, with_all_columns
from fingerprint_dag.sources.formats.cleaned import SURROUNDINGS
from fingerprint_dag.sources.formats.sites import SITES
from fingerprint_dag.sources.parts import BadContentError
from fingerprint_dag.trajectories.planning.recordings import RecordingPlan
from fingerprint_dag.trajectories.quality import QualityReport


def restore_frames(
    plan: RecordingPlan, rows: pl.DataFrame, quality: QualityReport
) -> tuple[RecordingInfo, pl.DataFrame]:
    """The recording's facts, and its frames with `studied` still open. A filter may have cut their tracks.

    The table holds only the vehicles that were studied, so their traffic is known only from its SURROUNDINGS.
    """
    quality.add("rows_read", rows.height)
    distinct = rows.unique() if rows.select("vehicle", "frame").is_duplicated().any() else rows
    if distinct is not rows and distinct.select("vehicle", "frame").is_duplicated().any():
        raise BadContentError("one vehicle has different rows for one frame. Give one version of the table.")
    quality.add("dropped_duplicate", rows.height - distinct.height)
    vehicle, frame = pl.col("vehicle_id"), pl.col("frame")
    ordered = with_all_columns(distinct.rename({"vehicle": "vehicle_id"})).sort(vehicle.str.len_bytes(), vehicle, frame)
    starts = (
        vehicle.ne_missing(vehicle.shift()) | (frame.diff() != 1) | pl.col("track").ne_missing(pl.col("track").shift())
    )
    schema = {**FRAMES, **{name: dtype for name, dtype in OPTIONAL_FRAMES.items() if name in ordered}}
    if set(SURROUNDINGS) - {"leader_aside_m"} <= set(ordered.columns):
        schema |= {name: dtype for name, dtype in SURROUNDINGS.items() if name in ordered}
    if "leader_length_m" in ordered:
        is_absent = ~pl.col("leader_id").is_in(vehicle.unique().implode())
        gap = pl.when(is_absent).then(pl.col("spacing_m") - pl.col("leader_length_m"))
        ordered = ordered.with_columns(pl.col("gap_m").fill_null(gap))
    ramps = ordered.filter("ramp_lane")["lane"].drop_nulls() if "ramp_lane" in ordered else plan.conventions.ramp_lanes
    frames = ordered.with_columns(
        pl.col("direction").fill_null(1), track=starts.cum_sum() - 1, traffic_complete=False
    ).select(pl.col(name).cast(dtype, strict=False) for name, dtype in schema.items())
    first = ordered.row(0, named=True)
    clock_s = first.get("time_of_day_s")
    info = RecordingInfo(
        site=plan.site,
        name=plan.name,
        simulated=plan.simulated,
        clock_s=None if clock_s is None else round(clock_s - first["frame"] / FRAME_RATE_HZ, 6) % DAY_S,
        epoch_s=_epoch_s(first.get("time"), first["frame"]),
        own_sensors=bool(first.get("own_sensors")),
        satellite_fixes=bool(first.get("satellite_fixes")),
        complete_traffic=False,
        acceleration_derived=bool(first.get("acceleration_derived")),
        rate_hz=first.get("rate_hz") or FRAME_RATE_HZ,
        ramp_lanes=tuple(sorted(set(ramps))),
        speed_derived=bool(first.get("speed_derived")),
        # Where the table does not say whether its site is one road, only NGSIM's are known to be.
        own_road=first.get("own_road", None if plan.site in SITES and not plan.simulated else f"{frames.height} rows"),
    )
    return info, frames


def _epoch_s(time: str | None, frame: int) -> float | None:
    """None too where a spreadsheet has rewritten the time, or taken its offset away."""
    moment = pl.Series([time], dtype=pl.String).str.replace(" ", "T").str.to_datetime("%FT%T%.f%#z", strict=False)
    return round(moment.dt.epoch("ms").item() / 1000 - frame / FRAME_RATE_HZ, 3) if moment.count() else None
