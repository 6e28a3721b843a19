"""From parsed files to labels."""

import polars as pl

from fingerprint_dag.behaviour.labels import CRITERIA, RULE_FEATURES, LabelRule
from fingerprint_dag.behaviour.measure import with_features
from fingerprint_dag.behaviour.moments import MOMENT_COLUMNS, window_moments
from fingerprint_dag.behaviour.segments import PARTITIONS, cut_segments, cut_windows
from fingerprint_dag.pipeline.run import Task
from fingerprint_dag.pipeline.stages import checks
from fingerprint_dag.schema import QUALITY, SEGMENT_KEY
from fingerprint_dag.store.pieces import Facts
from fingerprint_dag.store.sources import read_part, source_files
from fingerprint_dag.trajectories.clean import clean_recording
from fingerprint_dag.trajectories.quality import file_quality


def trajectories(task: Task) -> Facts:
    plan = task.run.plan
    wanted = plan.recordings[task.index]
    parts = [read_part(task.run.home, plan.source_pieces[file], part) for file, part in wanted.parts]
    names = {source.digest: source.input.name for source in plan.sources if source.digest}
    recording, findings = clean_recording(wanted, parts, task.settings, names)
    tracks = checks.track_ends(recording.frames)
    studied = tracks.filter("studied")
    task.store(frames=recording.frames, quality=findings, tracks=studied)
    return {
        "info": recording.info.model_dump(mode="json"),
        "counts": {"rows": int(studied["frames"].sum()), "vehicles": studied["vehicle_id"].n_unique()},
        "checks": {
            "unique_keys": checks.unique_frames(tracks),
            "unbroken_tracks": checks.unbroken_tracks(recording.frames, tracks),
        },
    }


def quality(task: Task) -> Facts:
    plan, results = task.run.plan, task.results
    tables = [file_quality(file) for file in source_files(task.run.home, plan.sources)]
    rows: list[dict[str, object]] = [
        {
            "file": source.input.name,
            "measure": "unreadable",
            "value": 1,
            "note": _unreadable(source.problem, source.piece),
        }
        for source in plan.sources
        if source.problem
    ]
    for index in results.indices:
        info = results.info(index)
        longest = results.read("trajectories", "tracks", index).group_by("vehicle_id").agg(pl.max("frames"))["frames"]
        short = (longest < task.settings.segment_frames).sum()
        too_short = {"site": info.site, "recording": info.name, "measure": "vehicles_too_short", "value": short}
        tables += [results.read("trajectories", "quality", index), pl.DataFrame([too_short], QUALITY)]
    derived = [results.info(index).acceleration_derived for index in results.indices]
    if any(derived) and not all(derived):
        note = (
            "Acceleration is reported in some recordings and derived in others, so their accel_var is not comparable."
        )
        rows.append({"measure": "recordings_with_derived_acceleration", "value": sum(derived), "note": note})
    if plan.simulated_left_out:
        note = "Simulated recordings are left out, since there are real ones. Set pool_simulated=true to pool them."
        rows.append({"measure": "simulated_recordings_left_out", "value": plan.simulated_left_out, "note": note})
    table = pl.concat([*tables, pl.DataFrame(rows, QUALITY)])
    task.store(quality=table)
    return {"counts": {"rows": table.height}}


def _unreadable(problem: str, last_good: str | None) -> str:
    return f"{problem} Its last good rows are kept." if last_good else problem


def segments(task: Task) -> Facts:
    recording = task.results.recording(task.index, ["vehicle_id", "frame", "track", "studied"])
    windows = cut_windows(recording, task.settings)
    table = cut_segments(windows, task.settings)
    task.store(windows=windows, segments=table)
    return {
        **_partition_counts(table),
        "counts": {"rows": table.height, "vehicles": table["vehicle_id"].n_unique()},
        "checks": {"unique_keys": checks.unique(table, ["vehicle_id", "start_frame"])},
    }


def sub_window_features(task: Task) -> Facts:
    windows = task.results.read("segments", "windows", task.index, ["row", "partition"])
    moments = window_moments(task.results.recording(task.index, MOMENT_COLUMNS), windows, task.settings)
    task.store(moments=moments)
    return {"counts": {"distinct sub-windows": moments.height}, "checks": {"finite_values": checks.finite(moments)}}


def segment_features(task: Task) -> Facts:
    moments = task.results.read("sub_window_features", "moments", task.index)
    table = with_features(task.results.read("segments", "segments", task.index), moments, task.settings)
    task.store(segment_features=table)
    return {"counts": {"rows": table.height}, "checks": {"finite_values": checks.finite(table)}}


def labels(task: Task) -> Facts:
    columns = [*SEGMENT_KEY, *RULE_FEATURES]
    features = pl.concat(
        task.results.read("segment_features", "segment_features", i, columns) for i in task.results.indices
    )
    rule = LabelRule.fit(features, task.settings)
    table = rule.table(features)
    task.store(labels=table)
    flagged = {name: int(table[name].sum()) for name in ("aggressive", *(criterion.name for criterion in CRITERIA))}
    return {
        "rule": rule.model_dump(),
        "counts": {"rows": table.height, **flagged},
        "checks": {"unique_keys": checks.unique(table, SEGMENT_KEY)},
    }


def _partition_counts(table: pl.DataFrame) -> Facts:
    counts = dict(table["partition"].value_counts().iter_rows())
    return {"by_partition": [counts.get(partition, 0) for partition in range(PARTITIONS)]}
