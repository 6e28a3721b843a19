"""From files to cleaned recordings."""

import polars as pl

from fingerprint_dag.behaviour.coverage import with_coverage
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
from fingerprint_dag.trajectories.quality import file_quality, without_folders
from fingerprint_dag.trajectories.tracks.track_checks import track_ends, unbroken_tracks, unique_frames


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

    recording, findings = clean_recording(source_files.plan, source_files.parts, settings, plan.file_names)
    tracks = track_ends(recording.frames)
    studied = tracks.filter("studied")
    first_rows = recording.frames.slice(recording.frames["studied"].arg_max() or 0, 5)
    return Contents(
        {"frames": recording.frames, "vehicles": recording.vehicles, "quality": findings, "tracks": studied},
        facts={"info": recording.info.model_dump(mode="json")},
        counts={"rows": int(studied["frames"].sum()), "vehicles": studied["vehicle_id"].n_unique()},
        checks={"unique_keys": unique_frames(tracks), "unbroken_tracks": unbroken_tracks(recording.frames, tracks)},
        preview=Recording(recording.info, first_rows, recording.vehicles).table(),
    )


@stored_asset(group="results", code_version="2", settings=["segment_frames"])
def quality(
    source_files: Piece, trajectories: list[Piece], labels: pl.DataFrame, settings: Settings, plan: Plan
) -> Contents:
    """One row is a count of what reading, cleaning and labelling did to a file or a recording."""
    recordings = ((info_in(piece), piece.read("quality"), piece.read("tracks")) for piece in trajectories)
    covered = with_coverage(recordings, labels, settings.segment_frames, plan.simulated_left_out)
    table = without_folders(
        pl.concat([source_files.read("quality"), covered]), [each.input.name for each in plan.sources]
    )
    return Contents({"quality": table}, preview=table)
