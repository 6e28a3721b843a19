"""From files to cleaned recordings."""

from pathlib import Path

import polars as pl

from fingerprint_dag.behaviour.labels import CRITERIA
from fingerprint_dag.pipeline import checks
from fingerprint_dag.pipeline.declaration import Contents, stored_asset
from fingerprint_dag.pipeline.inputs import RawRecording
from fingerprint_dag.schema import QUALITY, Recording
from fingerprint_dag.settings import Settings
from fingerprint_dag.settings.cleaning import CleaningSettings
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.parsed import parsed_files
from fingerprint_dag.store.pieces import Piece
from fingerprint_dag.store.plan import Plan
from fingerprint_dag.store.results import info_in
from fingerprint_dag.trajectories.quality import file_quality


@stored_asset(
    group="data",
    code_version="1",
    is_table=False,
    warnings={"files_are_readable": "Every file in landing/ can be read. The others go through."},
    also=lambda plan: [plan.simulated_left_out, [(each.input.name, each.piece, each.problem) for each in plan.sources]],
)
def source_files(home: Home, plan: Plan) -> Contents:
    """The files in landing/ and the paths given to `fingerprint run`, each parsed once."""
    unreadable = [
        {"file": each.input.name, "measure": "unreadable", "value": 1}
        | {"note": f"{each.problem} Its last good rows are kept." if each.piece else each.problem}
        for each in plan.sources
        if each.problem
    ]
    findings = [*map(file_quality, parsed_files(home, plan.sources)), pl.DataFrame(unreadable, QUALITY)]
    files = [(each.input.name, each.digest, each.problem) for each in plan.sources]
    return Contents(
        {"quality": pl.concat(findings)},
        counts={"files": len(files), "recordings": len(plan.recordings)},
        warnings={"files_are_readable": " ".join(each.problem for each in plan.sources if each.problem) or None},
        preview=pl.DataFrame(files, dict.fromkeys(("file", "xxh128", "problem"), pl.String), orient="row"),
    )


@stored_asset(
    group="data",
    code_version="2",
    settings=[CleaningSettings],
    per_recording=True,
    checks={
        "unique_keys": "No two rows share a key.",
        "unbroken_tracks": "A track is one vehicle's consecutive frames.",
    },
)
def trajectories(source_files: RawRecording, settings: Settings, plan: Plan) -> Contents:
    """One row is one cleaned frame of a studied vehicle, in SI units at 10 Hz."""
    from fingerprint_dag.trajectories.clean import clean_recording

    recording, findings = clean_recording(source_files.plan, list(source_files.parts), settings, plan.file_names)
    tracks = checks.track_ends(recording.frames)
    studied = tracks.filter("studied")
    first_rows = recording.frames.slice(recording.frames["studied"].arg_max() or 0, 5)
    return Contents(
        {"frames": recording.frames, "vehicles": recording.vehicles, "quality": findings, "tracks": studied},
        facts={"info": recording.info.model_dump(mode="json")},
        counts={"rows": int(studied["frames"].sum()), "vehicles": studied["vehicle_id"].n_unique()},
        checks={
            "unique_keys": checks.unique_frames(tracks),
            "unbroken_tracks": checks.unbroken_tracks(recording.frames, tracks),
        },
        preview=Recording(recording.info, first_rows, recording.vehicles).table(),
    )


@stored_asset(group="data", code_version="2", settings=["segment_frames"])
def quality(
    source_files: Piece, trajectories: list[Piece], labels: pl.DataFrame, settings: Settings, plan: Plan
) -> Contents:
    """One row is a count of what reading, cleaning and labelling did to a file or a recording."""
    unjudged = labels.group_by("site", "recording").agg(pl.col(each.name).null_count() for each in CRITERIA)
    by_recording = unjudged.rows_by_key(["site", "recording"], named=True, unique=True)
    tables, infos = [source_files.read("quality")], [info_in(piece) for piece in trajectories]
    for piece, info in zip(trajectories, infos, strict=True):
        longest = piece.read("tracks").group_by("vehicle_id").agg(pl.max("frames"))["frames"]
        counts = [("vehicles_too_short", (longest < settings.segment_frames).sum(), None)]
        for criterion, count in by_recording.get((info.site, info.name), {}).items():
            note = f"The label's criterion {criterion} cannot be applied to some segments, and never marks those."
            counts.append((f"segments_without_{criterion}", count, note if count else None))
        own = pl.DataFrame([(None, info.site, info.name, *count) for count in counts], QUALITY, orient="row")
        tables += [piece.read("quality"), own]
    rows: list[dict[str, object]] = []
    if 0 < (derived := sum(info.acceleration_derived for info in infos)) < len(infos):
        note = (
            "Acceleration is reported in some recordings and derived in others, so their accel_var is not comparable."
        )
        rows.append({"measure": "recordings_with_derived_acceleration", "value": derived, "note": note})
    if plan.simulated_left_out:
        note = "Simulated recordings are left out, since there are real ones. Set pool_simulated=true to pool them."
        rows.append({"measure": "simulated_recordings_left_out", "value": plan.simulated_left_out, "note": note})
    table = _without_folders(pl.concat([*tables, pl.DataFrame(rows, QUALITY)]), plan)
    return Contents({"quality": table}, preview=table)


def _without_folders(quality: pl.DataFrame, plan: Plan) -> pl.DataFrame:
    """Tables are sent on, and a full path tells of the sender's machine."""
    paths = [Path(each.input.name) for each in plan.sources]
    names = {str(path): path.name for path in paths if path.is_absolute()}
    return quality.with_columns(pl.col("file", "note").str.replace_many(names, leftmost=True)) if names else quality
