"""From a recording's parts to its cleaned frames, with an account of every row and vehicle."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl
import xxhash

from fingerprint_dag.errors import InputError
from fingerprint_dag.schema import (
    FRAME_RATE_HZ,
    FRAMES,
    OPTIONAL_FRAMES,
    VEHICLE_CLASS,
    Recording,
    RecordingInfo,
)
from fingerprint_dag.settings.cleaning import CleaningSettings
from fingerprint_dag.sources.formats import ngsim
from fingerprint_dag.sources.formats.sites import UNKNOWN_SITE
from fingerprint_dag.sources.parts import CLASS_CODES, BadContentError, with_series
from fingerprint_dag.sources.report import Conventions
from fingerprint_dag.trajectories.logs.frames import are_logs, frames_of_logs
from fingerprint_dag.trajectories.merging.consistency import reconcile, with_degrees_found
from fingerprint_dag.trajectories.merging.merge import encode_ids, merge_rows, stack
from fingerprint_dag.trajectories.merging.reused_ids import separate_reused_ids
from fingerprint_dag.trajectories.merging.vehicles import split_vehicle_facts, with_facts_of_renamed
from fingerprint_dag.trajectories.planning.recordings import RecordingPlan
from fingerprint_dag.trajectories.quality import QualityReport
from fingerprint_dag.trajectories.restore import restore_frames
from fingerprint_dag.trajectories.road.lanes import number_lanes, settle_lanes, with_named_ramps
from fingerprint_dag.trajectories.road.plane import course, in_plane
from fingerprint_dag.trajectories.road.road import along_own_path, along_road
from fingerprint_dag.trajectories.runs import Runs, by_vehicles, changes
from fingerprint_dag.trajectories.tracks.bounds import count_faults, with_motion, within_bounds
from fingerprint_dag.trajectories.tracks.jumps import without_jumps
from fingerprint_dag.trajectories.tracks.motion import derive_motion, orient, with_steady_facts
from fingerprint_dag.trajectories.tracks.resampling import resample
from fingerprint_dag.trajectories.tracks.sampling import Sampling
from fingerprint_dag.trajectories.tracks.selection import selection_tests
from fingerprint_dag.trajectories.traffic.completeness import with_completeness
from fingerprint_dag.trajectories.traffic.leaders import derive_headways, without_false_leaders

_OF_FEATURES = (  # the columns that the paper's features need
    *("position_m", "lateral_m", "speed_mps", "accel_mps2", "lane"),
    *("length_m", "width_m", "spacing_m", "time_headway_s"),
)
_IN_DEGREES = {"yaw_rate_radps": "yaw_rate_dps", "steering_rad": "steering_deg"}
_COLUMNS = FRAMES | OPTIONAL_FRAMES
_NULLS = {name: pl.Series(name, [None], dtype) for name, dtype in FRAMES.items()}


def clean_recordings(
    plans: Sequence[RecordingPlan],
    rows_of: Callable[[str, str], pl.DataFrame],
    settings: CleaningSettings,
    file_names: Mapping[str, str],
) -> Iterator[tuple[Recording, pl.DataFrame] | InputError]:
    """For each plan in turn, the recording and its quality rows, or its refusal. `rows_of` reads a part."""
    for plan in plans:
        try:
            yield clean_recording(plan, (rows_of(*key) for key in plan.parts), settings, file_names)
        except InputError as refusal:
            yield refusal


def clean_recording(
    plan: RecordingPlan, parts: Iterable[pl.DataFrame], settings: CleaningSettings, file_names: Mapping[str, str]
) -> tuple[Recording, pl.DataFrame]:
    """The recording and its quality rows. `parts` are the rows of `plan.parts`; `file_names` serve error messages.

    Keep no reference to the parts, so that their memory is free for the result.
    """
    cleaning = _Cleaning(plan, settings)
    try:
        parts, facts = split_vehicle_facts(plan, parts, cleaning.quality)
        cleaning.rows = stack(parts, plan.frame_shifts)
        del parts
        if plan.conventions.cleaned:
            return _with_passages(cleaning.restore(facts)), cleaning.quality.table(plan.site, plan.name)
        cleaning.merge()
        if are_logs(cleaning.rows, plan.conventions, settings):
            cleaning.follow_sensors()
        else:
            cleaning.follow_tracking()
    except BadContentError as refusal:
        files = ", ".join(sorted({file_names.get(digest, digest) for digest, _ in plan.parts}))
        raise InputError(f"{files}: in recording {plan.name} at {plan.site}, {refusal}") from None
    frames = cleaning.frames()
    recording = Recording(cleaning.info, frames, with_facts_of_renamed(facts, cleaning.names))
    return _with_passages(recording), cleaning.quality.table(plan.site, plan.name)


class _Cleaning:
    """The steps, in order. Each replaces `rows`, so that no earlier table stays in memory."""

    rows: pl.DataFrame  # `stages` declares what it holds after each step
    names: pl.Series  # the ids that the numbers in `vehicle` and `leader` stand for
    _vehicle_count: int

    def __init__(self, plan: RecordingPlan, settings: CleaningSettings) -> None:
        self._plan, self._settings, self.quality = plan, settings, QualityReport()
        self.info = RecordingInfo(
            site=plan.site,
            name=plan.name,
            simulated=plan.simulated,
            clock_s=plan.clock_s,
            epoch_s=plan.epoch_s,
            naive_s=plan.conventions.naive_s,
            complete_traffic=False,
            max_speed_mps=settings.max_speed_mps or plan.conventions.max_speed_mps,
        )
        for finding in plan.findings:
            self.quality.add(finding.measure, finding.value, finding.note)

    def merge(self) -> None:
        """One row for each vehicle and sample, in order."""
        plan, quality = self._plan, self.quality
        self.rows, self.names = encode_ids(self.rows)
        quality.add("rows_read", self.rows.height)
        if plan.clock_s is None:
            dated = plan.dated or plan.conventions.dated
            note = "The time zone is unknown (see time_zone)" if dated else "There is no clock"
            quality.add("no_clock", 1, f"{note}, so the time of day is unknown.")
        self.rows = merge_rows(self.rows, self._may_be_mixed, quality)
        self.rows = with_degrees_found(self.rows, plan.conventions, quality)
        self._vehicle_count = len(Runs.of(self.rows["vehicle"]))
        self._check("Samples")

    def follow_sensors(self) -> None:
        """For vehicles' own logs. Most have few columns, and pass the steps for the others by."""
        conventions, by_satellite = self._plan.conventions, "latitude" in self.rows
        self._name_ramps()
        logs = frames_of_logs(self.rows, self.names, conventions, self._settings, self.quality)
        self.rows, self.names = logs.rows, logs.names
        self._vehicle_count += logs.later_trips
        self._note_motion(logs.derived, own_sensors=True, rate_hz=logs.rate_hz)
        if not self.rows.height:
            return
        self._check("Tracks")
        self.rows, tracks = with_steady_facts(self.rows), Runs.of(self.rows["track"])
        if not by_satellite and ("position_m" in self.rows or "x_m" in self.rows):
            self._place(conventions, tracks, is_traffic=False, by_satellite=False)
        self._count_splits(tracks)
        self.rows = with_series(self.rows, pl.Series("complete", np.zeros(self.rows.height, dtype=bool)))
        if not {"leader", "spacing_m", "time_headway_s", "leader_speed_mps"}.isdisjoint(self.rows.columns):
            self.rows = derive_headways(self.rows, tracks, self.quality)
        if "distance_m" in self.rows:  # only now, since distances that two vehicles have driven give no spacing
            self.rows = along_own_path(self.rows)
        self._finish(tracks)

    def follow_tracking(self) -> None:
        """For vehicles that a camera or a simulator saw on one road."""
        settings, quality = self._settings, self.quality
        by_satellite = self._plan.conventions.satellite_fixes or ("latitude" in self.rows and "x_m" not in self.rows)
        conventions = self._make_tracks()
        if not self.rows.height:
            return
        self._check("Tracks")
        self.rows, tracks = with_steady_facts(self.rows), Runs.of(self.rows["track"])
        self._place(conventions, tracks, conventions.whole_traffic is not False, by_satellite)
        self.rows, derived = derive_motion(self.rows, tracks, settings.derivation_frames, quality)
        self._note_motion(derived, satellite_fixes=by_satellite and conventions.whole_traffic is False)
        if derived:
            self.rows = within_bounds(self.rows, conventions, settings, quality)
            frame_count = self.rows["frame"].to_numpy() - np.arange(self.rows.height, dtype=np.int32)
            tracks = Runs.starting(changes(self.rows["track"].to_numpy()) | changes(frame_count))
            self.rows = self.rows.with_columns(track=tracks.numbers())
        if not self.rows.height:
            return
        self._count_splits(tracks)
        if conventions.whole_traffic is not False:
            self.rows = without_false_leaders(self.rows, tracks, quality)
        self.rows, whole = with_completeness(self.rows, tracks, self.names, conventions, settings, quality)
        self._note(complete_traffic=whole)
        self.rows = derive_headways(self.rows, tracks, quality)
        self._finish(tracks)

    def _make_tracks(self) -> Conventions:
        """Unbroken tracks at 10 Hz, with no bad rows and no jumps. Returns the conventions that the rows bear out."""
        quality = self.quality
        self.rows, conventions = reconcile(self.rows, self._plan.conventions, quality)
        sampling = Sampling.of(self.rows, conventions.tick_s)
        if self._may_be_mixed:
            self.rows, self.names = separate_reused_ids(self.rows, self.names, sampling, quality)
            self._vehicle_count = len(Runs.of(self.rows["vehicle"]))
        self._name_ramps()
        self._note(rate_hz=round(1 / sampling.step_s, 3))
        self.rows = within_bounds(with_motion(self.rows, quality), conventions, self._settings, quality)
        if self.rows.height:
            self.rows = without_jumps(self.rows, sampling, conventions.exact, quality)
        if self.rows.height:
            before = len(Runs.of(self.rows["vehicle"]))
            self.rows = resample(self.rows, sampling, quality)
            quality.leave_out("too_brief", before - len(Runs.of(self.rows["vehicle"])))
        if "range_rate_mps" in self.rows and "speed_mps" in self.rows and "leader_speed_mps" not in self.rows:
            self.rows = self.rows.with_columns(leader_speed_mps=pl.col("speed_mps").abs() + pl.col("range_rate_mps"))
        return conventions

    def _name_ramps(self) -> None:
        self.rows, named = with_named_ramps(self.rows, self._settings.ramp_lanes)
        if "edge" in self.rows:
            self.rows = self.rows.with_columns(pl.col("edge").rank("dense").cast(pl.Int32))
        self._note(ramp_lanes=tuple(sorted({*self._plan.conventions.ramp_lanes, *named})))

    def _place(self, conventions: Conventions, tracks: Runs, is_traffic: bool, by_satellite: bool) -> None:
        """Each vehicle's position along the way that it drives."""
        self.rows = in_plane(self.rows, tracks)
        self.rows = number_lanes(by_vehicles(self.rows, course) if "x_m" in self.rows else self.rows)
        # A satellite fix wanders by a lane's width, so one car's own trace does not say where in the lane it is.
        if "x_m" in self.rows and by_satellite and not is_traffic:
            self.quality.add("no_single_road", 1)
            self.rows = along_own_path(self.rows)
        elif "x_m" in self.rows:
            self.rows = along_road(self.rows, tracks, is_traffic, self.quality)
        self.rows = orient(self.rows, tracks, conventions)

    def _count_splits(self, tracks: Runs) -> None:
        self.quality.add("track_splits", len(tracks) - len(Runs.of(self.rows["vehicle"])))

    def _finish(self, tracks: Runs) -> None:
        """Lane changes, and counts of the faults that are kept."""
        exact, quality = self._plan.conventions.exact, self.quality
        self.rows = settle_lanes(self.rows, 1 if exact else self._settings.min_lane_stay_frames, quality)
        count_faults(self.rows, tracks, len(self.names), quality)
        self._check("InTraffic")

    def _check(self, stage: str) -> None:
        if os.environ.get("FINGERPRINT_CHECK_STAGES"):
            from fingerprint_dag.trajectories.stages import check_stage

            check_stage(stage, self.rows)

    def restore(self, facts: pl.DataFrame) -> Recording:
        """In place of all the steps, for rows that have been through them."""
        self.info, frames = restore_frames(self._plan, self.rows, self.quality)
        vehicles = Runs.of(frames["vehicle_id"].rle_id())
        self._vehicle_count = len(vehicles)
        return Recording(self.info, self._selected(frames, vehicles), facts)

    def frames(self) -> pl.DataFrame:
        return self._selected(self._public() if self.rows.height else FRAMES.to_frame(), Runs.of(self.rows["vehicle"]))

    def _selected(self, frames: pl.DataFrame, vehicles: Runs) -> pl.DataFrame:
        """With `studied`. A track also ends where the selection does."""
        quality = self.quality
        studied, remaining = np.ones(frames.height, dtype=bool), len(vehicles)
        for reason, test in selection_tests(self.info, self._settings, frames["vehicle_class"].count() > 0).items():
            studied &= frames.select(test).to_series().to_numpy()
            before, remaining = remaining, int(np.logical_or.reduceat(studied, vehicles.starts).sum())
            quality.leave_out(reason, before - remaining)
        quality.add("dropped_not_selected", np.count_nonzero(~studied))
        quality.add("rows_kept", np.count_nonzero(studied))
        quality.add("vehicles", self._vehicle_count)
        quality.add("vehicles_studied", remaining)
        quality.add("vehicles_left_out", self._vehicle_count - remaining)
        unknown = frames["vehicle_class"][vehicles.starts].null_count()
        quality.add("vehicles_of_unknown_class", unknown, "Vehicles of unknown class are taken for cars.")
        starts, turns = changes(frames["track"].to_numpy()), changes(studied)
        if (turns & ~starts).any():
            frames = frames.with_columns(track=Runs.starting(starts | turns).numbers())
        return with_series(frames, pl.Series("studied", studied))

    def _public(self) -> pl.DataFrame:
        """The rows as FRAMES, put together by column: a query would cost a short trip more than its cleaning."""
        rows = self.rows
        absent = [name for name in _OF_FEATURES if name not in rows or not rows[name].count()]
        self.quality.add("columns_absent", len(absent), f"Neither reported nor derivable: {', '.join(absent)}.")
        columns = rows.to_dict()
        columns |= {public: rows[name].degrees() for name, public in _IN_DEGREES.items() if name in rows}
        columns["vehicle_id"] = self.names[rows["vehicle"]]
        if "leader" in rows:
            columns["leader_id"] = self.names.gather(rows["leader"])
        columns.setdefault("direction", pl.Series(np.ones(rows.height, dtype=np.int8)))
        if "heading_rad" in rows:
            columns["heading_deg"] = pl.Series(
                (90 - np.degrees(rows["heading_rad"].to_numpy())) % 360, nan_to_null=True
            )
        among_traffic = rows["complete"] & columns.get("on_road", "position_m" in rows)
        if "class" in rows:
            among_traffic &= rows["class"].ne_missing(CLASS_CODES["other"])
            code = pl.when(pl.col("class") <= len(CLASS_CODES)).then(pl.col("class").cast(pl.UInt8) - 1)
            columns["vehicle_class"] = rows.select(code.cat.to(VEHICLE_CLASS)).to_series()
        columns["traffic_complete"] = among_traffic
        return pl.DataFrame(
            columns[name].cast(dtype).alias(name) if name in columns else _NULLS[name].new_from_index(0, rows.height)
            for name, dtype in _COLUMNS.items()
            if name in columns or name in FRAMES
        )

    @property
    def _may_be_mixed(self) -> bool:
        plan = self._plan
        return plan.conventions.format == ngsim.FORMAT and not (plan.dated and plan.numbered)

    def _note(self, **facts: object) -> None:
        self.info = self.info.model_copy(update=facts)

    def _note_motion(self, derived: Collection[str], **facts: object) -> None:
        road = self._own_road() if self.rows.height else None
        self._note(
            speed_derived="speed_mps" in derived, acceleration_derived="accel_mps2" in derived, own_road=road, **facts
        )

    def _own_road(self) -> str | None:
        plan = self._plan
        if plan.site != UNKNOWN_SITE and not plan.conventions.stand_in_site:
            return None
        if plan.dated:
            return plan.name
        # With no clock the name is the file's, which the same rows in a table or a request do not share.
        extent = f"{self._vehicle_count} vehicles in {self.rows.height} rows to frame {self.rows['frame'].max()!s}"
        # Trips are often of one length, which does not put them on one road.
        return (
            f"{extent} over {self.rows['speed_mps'].sum() / FRAME_RATE_HZ:.0f} m" if plan.conventions.trip else extent
        )


def _with_passages(recording: Recording) -> Recording:
    """A road with no site is known again by its traffic: a digest of each vehicle's id, top speed and mean speed.

    A few rows more or less change few of them.
    """
    if recording.info.own_road is None or recording.vehicles.height < 2:
        return recording
    speed = pl.col("speed_mps").cast(pl.Float64)
    vehicles = recording.frames.group_by("vehicle_id").agg(top=speed.max().round(1), mean=speed.mean().round(1))
    passages = sorted(xxhash.xxh32_intdigest(repr(row).encode()) for row in vehicles.drop_nulls().rows())
    return replace(recording, info=recording.info.model_copy(update={"passages": tuple(passages)}))
