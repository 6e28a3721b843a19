"""From a recording's parts to its cleaned frames, with an account of every row."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from fingerprint_dag.errors import InputError
from fingerprint_dag.schema import FRAMES, ROUNDING, VEHICLE_CLASS, Recording, RecordingInfo
from fingerprint_dag.settings.cleaning import CleaningSettings
from fingerprint_dag.sources.formats import ngsim
from fingerprint_dag.sources.formats.sites import UNKNOWN_SITE
from fingerprint_dag.sources.parts import CLASS_CODES, BadContentError
from fingerprint_dag.trajectories.consistency import reconcile
from fingerprint_dag.trajectories.faults import compare_speed_with_positions, count_faults
from fingerprint_dag.trajectories.lanes import number_lanes, settle_lanes
from fingerprint_dag.trajectories.leaders import derive_headways, is_complete
from fingerprint_dag.trajectories.merge import encode_ids, merge_rows, stack
from fingerprint_dag.trajectories.motion import derive_motion, fill_vehicle_facts, orient
from fingerprint_dag.trajectories.quality import Tally
from fingerprint_dag.trajectories.recordings import RecordingPlan
from fingerprint_dag.trajectories.resampling import resample
from fingerprint_dag.trajectories.reused_ids import separate_reused_ids
from fingerprint_dag.trajectories.road import along_road
from fingerprint_dag.trajectories.runs import Runs, changes, track_starts
from fingerprint_dag.trajectories.selection import is_selected
from fingerprint_dag.trajectories.vehicles import split_vehicle_facts

_COLUMNS = {
    "position": "position_m",
    "lateral": "lateral_m",
    "speed": "speed_mps",
    "accel": "accel_mps2",
    "lane": "lane",
    "lane_change": "lane_change",
    "length": "length_m",
    "width": "width_m",
    "spacing": "spacing_m",
    "time_headway": "time_headway_s",
}


def clean_recording(
    plan: RecordingPlan, parts: Sequence[pl.DataFrame], settings: CleaningSettings, file_names: Mapping[str, str]
) -> tuple[Recording, pl.DataFrame]:
    """The recording and its quality rows. `parts` are the rows of `plan.parts`; `file_names` serve error messages."""
    tally = Tally()
    try:
        parts, facts = split_vehicle_facts(plan, parts, tally)
        rows, names = _in_order(plan, parts, tally)
    except BadContentError as refusal:
        files = ", ".join(sorted({file_names.get(digest, digest) for digest, _ in plan.parts}))
        raise InputError(f"{files}: in recording {plan.name} at {plan.site}, {refusal}") from None
    vehicles = Runs.of(rows["vehicle"])
    rows = along_road(number_lanes(rows), tally)
    rows = orient(fill_vehicle_facts(rows, vehicles), vehicles, plan.conventions)
    rows, acceleration_derived = derive_motion(rows, settings.derivation_frames, tally)
    complete = is_complete(rows, vehicles, names, plan.conventions.format == ngsim.FORMAT, settings, tally)
    rows = _within_bounds(derive_headways(rows, complete, tally), settings, tally)
    info = RecordingInfo(
        site=plan.site,
        name=plan.name,
        simulated=plan.simulated,
        clock_s=plan.clock_s,
        complete_traffic=complete,
        acceleration_derived=acceleration_derived,
        ramp_lanes=plan.conventions.ramp_lanes,
        own_road=_own_road(plan, rows, vehicles),
    )
    frames = _frames(rows, names, len(vehicles), info, settings, tally)
    return Recording(info, frames, facts), tally.table(plan.site, plan.name)


def _in_order(plan: RecordingPlan, parts: Sequence[pl.DataFrame], tally: Tally) -> tuple[pl.DataFrame, pl.Series]:
    """One row for each vehicle and frame of 0.1 s, and the ids that the numbers in `vehicle` and `leader` stand for."""
    rows, names = encode_ids(stack(parts, plan.frame_shifts))
    tally.add("rows_read", rows.height)
    if plan.clock_s is None:
        dated = plan.dated or plan.conventions.dated
        note = "The time zone is unknown (see time_zone)" if dated else "There is no clock"
        tally.add("no_clock", 1, f"{note}, so the time of day is unknown.")
    may_be_mixed = plan.conventions.format == ngsim.FORMAT and not (plan.dated and plan.numbered)
    rows, conventions = reconcile(merge_rows(rows, may_be_mixed, tally), plan.conventions, tally)
    rows = resample(rows, conventions.tick_s, tally)
    return separate_reused_ids(rows, names, tally) if may_be_mixed else (rows, names)


def _own_road(plan: RecordingPlan, rows: pl.DataFrame, vehicles: Runs) -> str | None:
    if plan.site != UNKNOWN_SITE and not plan.conventions.stand_in_site:
        return None
    if plan.dated:
        return plan.name
    # With no clock the name is a digest of the file, which the same rows in a table or a request do not share.
    return f"{len(vehicles)} vehicles in {rows.height} rows to frame {rows['frame'].max()!s}"


def _within_bounds(rows: pl.DataFrame, settings: CleaningSettings, tally: Tally) -> pl.DataFrame:
    speed, accel = pl.col("speed"), pl.col("accel").abs()
    margin = 1 + ROUNDING
    beyond = (speed < 0) | (speed > settings.max_speed_mps * margin) | (accel > settings.max_accel_mps2 * margin)
    outside = rows.select(beyond.fill_null(False)).to_series()
    many = outside.sum() > 0.01 * rows.height
    note = "Many rows are beyond max_speed_mps or max_accel_mps2. Check the units, or raise these settings."
    tally.add("dropped_out_of_bounds", outside.sum(), note if many else None)
    return rows.filter(~outside) if outside.any() else rows


def _frames(
    rows: pl.DataFrame,
    names: pl.Series,
    vehicle_count: int,
    info: RecordingInfo,
    settings: CleaningSettings,
    tally: Tally,
) -> pl.DataFrame:
    """Splits the rows into tracks, marks those that are studied, and gives them the public schema."""
    starts_track, vehicles = track_starts(rows), Runs.of(rows["vehicle"])
    tally.add("track_splits", np.count_nonzero(starts_track) - len(vehicles))
    rows = _with_all_columns(settle_lanes(rows, starts_track, settings.min_lane_stay_frames, tally), tally)
    count_faults(rows, starts_track, vehicles, len(names), tally)
    compare_speed_with_positions(rows, Runs.starting(starts_track), tally)

    # A vehicle has one class, that of its first frame, so that a stray cell cannot split its track.
    kinds = (
        rows["class"]
        .gather(vehicles.starts)
        .replace_strict({code: name for name, code in CLASS_CODES.items()}, default=None, return_dtype=VEHICLE_CLASS)
    )
    rows = rows.with_columns(vehicle_class=kinds.gather(vehicles.numbers()))
    studied = rows.select(is_selected(info, settings)).to_series()
    flags = studied.to_numpy()
    kept = vehicles.count(flags)
    tally.add("dropped_not_selected", rows.height - kept.sum())
    tally.add("rows_kept", kept.sum())
    tally.add("vehicles", vehicle_count)
    tally.add("vehicles_studied", np.count_nonzero(kept))
    tally.add("vehicles_left_out", vehicle_count - np.count_nonzero(kept))
    tally.add("vehicles_of_unknown_class", kinds.null_count(), "Vehicles of unknown class are taken for cars.")
    return rows.select(
        "vehicle_class",
        "direction",
        *(pl.col(name).cast(FRAMES[public]).alias(public) for name, public in _COLUMNS.items()),
        frame=pl.col("frame").cast(pl.Int32),
        vehicle_id=names.gather(rows["vehicle"]),
        leader_id=names.gather(rows["leader"]),
        track=pl.Series(Runs.starting(starts_track | changes(flags)).numbers()),
        studied=studied,
        gap_m=pl.when(pl.col("gap") > 0).then("gap").cast(pl.Float32) if "gap" in rows else pl.lit(None, pl.Float32),
        leader_speed_mps=pl.col("leader_speed") if "leader_speed" in rows else pl.lit(None, pl.Float32),
        on_ramp=pl.lit(None, pl.Boolean),
        traffic_complete=pl.lit(info.complete_traffic),
    ).select(FRAMES.names())


def _with_all_columns(rows: pl.DataFrame, tally: Tally) -> pl.DataFrame:
    types = {name: FRAMES[public] for name, public in _COLUMNS.items()} | {"class": pl.Int8()}
    rows = rows.with_columns(
        pl.lit(None, dtype).alias(name) for name, dtype in types.items() if name not in rows.columns
    )
    absent = [
        public
        for name, public in _COLUMNS.items()
        if name != "lane_change" and 0 < rows[name].null_count() == rows.height
    ]
    tally.add("columns_absent", len(absent), f"Neither reported nor derivable: {', '.join(absent)}.")
    return rows
