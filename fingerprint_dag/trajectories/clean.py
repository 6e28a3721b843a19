"""From a recording's parts to its cleaned frames, with an account of every row and vehicle."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from fingerprint_dag.errors import InputError
from fingerprint_dag.schema import FRAME_RATE_HZ, FRAMES, VEHICLE_CLASS, Recording, RecordingInfo
from fingerprint_dag.settings.cleaning import CleaningSettings
from fingerprint_dag.sources.formats import ngsim
from fingerprint_dag.sources.formats.sites import UNKNOWN_SITE
from fingerprint_dag.sources.parts import CLASS_CODES, BadContentError
from fingerprint_dag.sources.report import Conventions
from fingerprint_dag.trajectories.merging.consistency import reconcile
from fingerprint_dag.trajectories.merging.merge import encode_ids, merge_rows, stack
from fingerprint_dag.trajectories.merging.reused_ids import separate_reused_ids, with_facts_of_reused_ids
from fingerprint_dag.trajectories.merging.vehicles import split_vehicle_facts
from fingerprint_dag.trajectories.passages import with_passages
from fingerprint_dag.trajectories.planning.recordings import RecordingPlan
from fingerprint_dag.trajectories.quality import Tally
from fingerprint_dag.trajectories.restore import restore_frames
from fingerprint_dag.trajectories.road.lanes import number_lanes, settle_lanes, with_named_ramps
from fingerprint_dag.trajectories.road.plane import course, in_plane
from fingerprint_dag.trajectories.road.road import along_own_path, along_road
from fingerprint_dag.trajectories.runs import Runs, by_vehicles, changes
from fingerprint_dag.trajectories.tracks.bounds import with_motion, within_bounds
from fingerprint_dag.trajectories.tracks.faults import count_faults
from fingerprint_dag.trajectories.tracks.jumps import without_jumps
from fingerprint_dag.trajectories.tracks.motion import derive_motion, orient, with_steady_facts
from fingerprint_dag.trajectories.tracks.resampling import resample
from fingerprint_dag.trajectories.tracks.sampling import Sampling
from fingerprint_dag.trajectories.tracks.selection import selection_tests
from fingerprint_dag.trajectories.traffic.completeness import with_completeness
from fingerprint_dag.trajectories.traffic.leaders import derive_headways, without_false_leaders

_QUANTITIES = {
    "position": "position_m",
    "lateral": "lateral_m",
    "speed": "speed_mps",
    "accel": "accel_mps2",
    "lane": "lane",
    "length": "length_m",
    "width": "width_m",
    "spacing": "spacing_m",
    "time_headway": "time_headway_s",
}
_PUBLIC_NAMES = _QUANTITIES | {"gap": "gap_m", "leader_speed": "leader_speed_mps", "ramp": "on_ramp"}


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
        parts, facts = split_vehicle_facts(plan, parts, cleaning.tally)
        cleaning.rows = stack(parts, plan.frame_shifts)
        del parts
        if plan.conventions.cleaned:
            return with_passages(cleaning.restore(facts)), cleaning.tally.table(plan.site, plan.name)
        cleaning.merge()
        cleaning.make_tracks()
    except BadContentError as refusal:
        files = ", ".join(sorted({file_names.get(digest, digest) for digest, _ in plan.parts}))
        raise InputError(f"{files}: in recording {plan.name} at {plan.site}, {refusal}") from None
    if cleaning.rows.height:
        cleaning.place()
    if cleaning.rows.height:
        cleaning.relate()
    frames = cleaning.frames()
    recording = Recording(cleaning.info, frames, with_facts_of_reused_ids(facts, cleaning.names))
    return with_passages(recording), cleaning.tally.table(plan.site, plan.name)


class _Cleaning:
    """The steps, in order. Each replaces `rows`, so that no earlier table stays in memory."""

    rows: pl.DataFrame
    names: pl.Series  # the ids that the numbers in `vehicle` and `leader` stand for
    _conventions: Conventions
    _sampling: Sampling
    _vehicle_count: int
    _by_satellite: bool

    def __init__(self, plan: RecordingPlan, settings: CleaningSettings) -> None:
        self._plan, self._settings, self.tally = plan, settings, Tally()
        self.info = RecordingInfo(
            site=plan.site,
            name=plan.name,
            simulated=plan.simulated,
            clock_s=plan.clock_s,
            epoch_s=plan.epoch_s,
            complete_traffic=False,
            max_speed_mps=settings.max_speed_mps or plan.conventions.max_speed_mps,
        )
        for finding in plan.findings:
            self.tally.add(finding.measure, finding.value, finding.note)

    def merge(self) -> None:
        """One row for each vehicle and sample, in order, with columns that agree with each other."""
        plan, tally = self._plan, self.tally
        self.rows, self.names = encode_ids(self.rows)
        tally.add("rows_read", self.rows.height)
        if plan.clock_s is None:
            dated = plan.dated or plan.conventions.dated
            note = "The time zone is unknown (see time_zone)" if dated else "There is no clock"
            tally.add("no_clock", 1, f"{note}, so the time of day is unknown.")
        may_be_mixed = plan.conventions.format == ngsim.FORMAT and not (plan.dated and plan.numbered)
        self.rows = merge_rows(self.rows, may_be_mixed, tally)
        self._by_satellite = "latitude" in self.rows
        self.rows, self._conventions = reconcile(self.rows, plan.conventions, tally)
        self._sampling = Sampling.of(self.rows, self._conventions.tick_s)
        if may_be_mixed:
            self.rows, self.names = separate_reused_ids(self.rows, self.names, self._sampling, tally)
        self._vehicle_count = len(Runs.of(self.rows["vehicle"]))
        self.rows, named = with_named_ramps(self.rows, self._settings.ramp_lanes)
        if "edge" in self.rows:
            self.rows = self.rows.with_columns(pl.col("edge").rank("dense").cast(pl.Int32))
        ramps = tuple(sorted({*self._conventions.ramp_lanes, *named}))
        self._note(ramp_lanes=ramps, rate_hz=round(1 / self._sampling.step_s, 3))

    def make_tracks(self) -> None:
        """Unbroken tracks at 10 Hz, with no bad rows and no jumps."""
        tally = self.tally
        self.rows = with_motion(self.rows, tally)
        self.rows = within_bounds(self.rows, self._conventions, self._settings, tally)
        if self.rows.height:
            self.rows = without_jumps(self.rows, self._sampling, self._conventions.exact, tally)
        if self.rows.height:
            before = len(Runs.of(self.rows["vehicle"]))
            self.rows = resample(self.rows, self._sampling, tally)
            tally.leave_out("too_brief", before - len(Runs.of(self.rows["vehicle"])))

    def place(self) -> None:
        """Each vehicle's own motion, along the way that it drives."""
        conventions, tally, tracks = self._conventions, self.tally, Runs.of(self.rows["track"])
        self.rows = in_plane(with_steady_facts(self.rows), tracks)
        if "x" in self.rows:
            self.rows = number_lanes(by_vehicles(self.rows, course))
            is_traffic = conventions.whole_traffic is not False
            # A satellite fix wanders by a lane's width, so one car's own trace does not say where in the lane it is.
            sought = is_traffic or not self._by_satellite
            self.rows = along_road(self.rows, tracks, is_traffic, tally) if sought else along_own_path(self.rows)
        else:
            self.rows = number_lanes(self.rows)
        self.rows = orient(self.rows, tracks, conventions)
        self.rows, derived = derive_motion(self.rows, tracks, self._settings.derivation_frames, tally)
        self._note(speed_derived="speed" in derived, acceleration_derived="accel" in derived, own_road=self._own_road())
        if derived:
            self.rows = within_bounds(self.rows, conventions, self._settings, tally)
            frame_count = self.rows["frame"].to_numpy() - np.arange(self.rows.height, dtype=np.int32)
            starts = changes(self.rows["track"].to_numpy()) | changes(frame_count)
            self.rows = self.rows.with_columns(track=Runs.starting(starts).numbers())

    def relate(self) -> None:
        """Lane changes, and what lies ahead of each vehicle."""
        conventions, settings, tally, tracks = (
            self._conventions,
            self._settings,
            self.tally,
            Runs.of(self.rows["track"]),
        )
        tally.add("track_splits", len(tracks) - self.rows["vehicle"][tracks.starts].n_unique())
        if conventions.whole_traffic is not False:
            self.rows = without_false_leaders(self.rows, tracks, tally)
        self.rows, whole = with_completeness(self.rows, tracks, self.names, conventions, settings, tally)
        self._note(complete_traffic=whole)
        self.rows = derive_headways(self.rows, tracks, tally)
        self.rows = settle_lanes(self.rows, 1 if conventions.exact else settings.min_lane_stay_frames, tally)
        self.rows = self.rows.drop("x", "y", "heading", "edge", "edge_position", strict=False)
        count_faults(self.rows, tracks, len(self.names), tally)

    def restore(self, facts: pl.DataFrame) -> Recording:
        """In place of all the steps, for rows that have been through them."""
        self.info, frames = restore_frames(self._plan, self.rows, self.tally)
        vehicles = Runs.of(frames["vehicle_id"].rle_id())
        self._vehicle_count = len(vehicles)
        return Recording(self.info, self._selected(frames, vehicles), facts)

    def frames(self) -> pl.DataFrame:
        return self._selected(self._public() if self.rows.height else FRAMES.to_frame(), Runs.of(self.rows["vehicle"]))

    def _selected(self, frames: pl.DataFrame, vehicles: Runs) -> pl.DataFrame:
        """With `studied`. A track also ends where the selection does."""
        tally = self.tally
        studied, remaining = np.ones(frames.height, dtype=bool), len(vehicles)
        for reason, test in selection_tests(self.info, self._settings).items():
            studied &= frames.select(test).to_series().to_numpy()
            before, remaining = remaining, int(np.logical_or.reduceat(studied, vehicles.starts).sum())
            tally.leave_out(reason, before - remaining)
        tally.add("dropped_not_selected", np.count_nonzero(~studied))
        tally.add("rows_kept", np.count_nonzero(studied))
        tally.add("vehicles", self._vehicle_count)
        tally.add("vehicles_studied", remaining)
        tally.add("vehicles_left_out", self._vehicle_count - remaining)
        unknown = frames["vehicle_class"][vehicles.starts].null_count()
        tally.add("vehicles_of_unknown_class", unknown, "Vehicles of unknown class are taken for cars.")
        starts, turns = changes(frames["track"].to_numpy()), changes(studied)
        if (turns & ~starts).any():
            frames = frames.with_columns(track=Runs.starting(starts | turns).numbers())
        return frames.with_columns(studied=studied)

    def _public(self) -> pl.DataFrame:
        rows = self.rows
        absent = [public for name, public in _QUANTITIES.items() if name not in rows or not rows[name].count()]
        self.tally.add("columns_absent", len(absent), f"Neither reported nor derivable: {', '.join(absent)}.")
        among_traffic = pl.col("complete") & (pl.col("on_road") if "on_road" in rows else "position" in rows)
        if "class" in rows:
            among_traffic &= pl.col("class").ne_missing(CLASS_CODES["other"])
            code = pl.when(pl.col("class") <= len(CLASS_CODES)).then(pl.col("class").cast(pl.UInt8) - 1)
            rows = rows.with_columns(vehicle_class=code.cat.to(VEHICLE_CLASS))
        rows = rows.rename(_PUBLIC_NAMES, strict=False).with_columns(
            vehicle_id=self.names.gather(rows["vehicle"]),
            leader_id=self.names.gather(rows["leader"]),
            traffic_complete=among_traffic,
        )
        return rows.select(
            (pl.col(name) if name in rows else pl.lit(None)).cast(dtype).alias(name) for name, dtype in FRAMES.items()
        )

    def _note(self, **facts: object) -> None:
        self.info = self.info.model_copy(update=facts)

    def _own_road(self) -> str | None:
        plan = self._plan
        if plan.site != UNKNOWN_SITE and not plan.conventions.stand_in_site:
            return None
        if plan.dated:
            return plan.name
        # With no clock the name is the file's, which the same rows in a table or a request do not share.
        extent = f"{self._vehicle_count} vehicles in {self.rows.height} rows to frame {self.rows['frame'].max()!s}"
        # Trips are often of one length, which does not put them on one road.
        return f"{extent} over {self.rows['speed'].sum() / FRAME_RATE_HZ:.0f} m" if plan.conventions.trip else extent
