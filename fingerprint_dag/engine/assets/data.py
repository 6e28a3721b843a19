"""From files to cleaned recordings."""

from collections.abc import Iterator

import polars as pl

from fingerprint_dag.behaviour.coverage import with_coverage
from fingerprint_dag.engine.arguments import RawShard
from fingerprint_dag.engine.declaration import KEY_CHECK, Contents, stored_asset
from fingerprint_dag.errors import InputError
from fingerprint_dag.schema import FRAMES, QUALITY, Recording, RecordingInfo
from fingerprint_dag.settings.behaviour import SegmentSettings
from fingerprint_dag.settings.cleaning import CleaningSettings
from fingerprint_dag.settings.reading import SourceSettings
from fingerprint_dag.sources.refusals import SIDE_FILES, SIDE_FILES_NOTE, UNREADABLE, joined
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.parsed import READERS_VERSION, parsed_files
from fingerprint_dag.store.pieces import Piece
from fingerprint_dag.store.plan import ParsedInput, Plan
from fingerprint_dag.store.results import info_in
from fingerprint_dag.trajectories.joining import join_recordings
from fingerprint_dag.trajectories.quality import file_quality, without_folders
from fingerprint_dag.trajectories.tracks.track_checks import track_ends, unbroken_tracks, unique_frames

FILES_ARE_READABLE = "files_are_readable"
MOST_NAMED = 10


@stored_asset(
    group="data",
    code_version=str(READERS_VERSION),
    settings=[SourceSettings, "pool_simulated"],
    is_table=False,
    warnings={FILES_ARE_READABLE: "Every file can be read, and none contradicts another."},
    reads=lambda home, plan: [home.erased_file],
    also=lambda plan: [(each.input.name, each.piece, each.problem) for each in plan.sources],
)
def source_files(home: Home, plan: Plan) -> Contents:
    """The files in landing/ and the paths given to `fingerprint run`, each parsed once."""
    problems = plan.problems

    def left_out(source: ParsedInput) -> dict[str, object]:
        if source.input.name not in problems:
            return {"measure": SIDE_FILES, "note": SIDE_FILES_NOTE}
        return {
            "measure": UNREADABLE,
            "note": f"{source.problem}{' Its last good rows are kept.' if source.piece else ''}",
        }

    refused = [{"file": each.input.name, "value": 1} | left_out(each) for each in plan.sources if each.problem]
    findings = [file_quality(*parsed_files(home, plan.sources)), pl.DataFrame(refused, QUALITY)]
    files = [(each.input.name, each.digest, each.problem) for each in plan.sources]
    return Contents(
        {"quality": pl.concat(findings, rechunk=True)},
        counts={"files": len(files), "recordings": len(plan.recordings), "shards": len(plan.shard_starts)},
        warnings={FILES_ARE_READABLE: " ".join(list(problems.values())[:MOST_NAMED]) or None},
        preview=pl.DataFrame(files, dict.fromkeys(("file", "xxh128", "problem"), pl.String), orient="row"),
    )


def _require_a_usable_recording(shards: list[Piece]) -> None:
    if all(shard.facts["counts"]["unusable"] == shard.facts["counts"]["recordings"] for shard in shards):
        quality = pl.concat(part.read("quality") for shard in shards for part in shard.parts)
        raise joined(quality.filter(measure=UNREADABLE)["note"])


@stored_asset(
    group="data",
    code_version="7",
    settings=["smoothing_frames", "neighbourhood_m"],  # for the traffic around each frame, which its view adds
    per_shard=True,
    in_processes=True,
    checks={**KEY_CHECK, "unbroken_tracks": "A track is one vehicle's consecutive frames."},
    warnings={"trips_are_usable": "Every trip can be cleaned. The others go through."},
    also=lambda plan: plan.may_join,
    verify=_require_a_usable_recording,
)
def trajectories(source_files: RawShard, settings: CleaningSettings, plan: Plan) -> Iterator[Contents]:
    """One row is one cleaned frame of a studied vehicle, in SI units at 10 Hz."""
    from fingerprint_dag.trajectories.clean import clean_recordings

    findings: dict[tuple[str, str], pl.DataFrame] = {}

    def cleaned() -> Iterator[Recording]:
        refusals = []
        results = clean_recordings(source_files.plans, source_files.rows_of, settings, plan.file_names)
        for each, result in zip(source_files.plans, results, strict=True):
            if not isinstance(result, InputError):
                recording, findings[each.site, each.name] = result
                yield recording
            elif each.conventions.trip:  # it stands alone, so the others go on
                row = {
                    "site": each.site,
                    "recording": each.name,
                    "measure": UNREADABLE,
                    "value": 1,
                    "note": str(result),
                }
                findings[each.site, each.name] = pl.DataFrame([row], QUALITY)
                yield Recording(RecordingInfo(site=each.site, name=each.name), FRAMES.to_frame())
            else:
                refusals.append(str(result))
        if refusals:
            raise joined(refusals)

    for recording in join_recordings(cleaned()) if plan.may_join else cleaned():
        members = recording.info.members
        quality = pl.concat((findings.pop((each.site, each.name)) for each in members), rechunk=True)
        tracks, unusable = track_ends(recording.frames), quality.filter(measure=UNREADABLE)
        studied = tracks.filter("studied")
        first_rows = recording.frames.slice(recording.frames["studied"].arg_max() or 0, 5)
        yield Contents(
            {"frames": recording.frames, "vehicles": recording.vehicles, "quality": quality, "tracks": studied},
            facts={"info": recording.info.model_dump(mode="json")},
            counts={"rows": int(studied["frames"].sum()), "vehicles": studied["vehicle_id"].n_unique()}
            | {"recordings": len(members), "unusable": int(unusable.height > 0 and not recording.frames.height)},
            checks={"unique_keys": unique_frames(tracks), "unbroken_tracks": unbroken_tracks(recording.frames, tracks)},
            warnings={"trips_are_usable": " ".join(unusable["note"].head(MOST_NAMED)) or None},
            preview=Recording(recording.info, first_rows, recording.vehicles).table(),
        )


@stored_asset(group="results", code_version="3")
def quality(
    source_files: Piece, trajectories: list[Piece], labels: pl.DataFrame, settings: SegmentSettings, plan: Plan
) -> Contents:
    """One row is a count of what reading, cleaning and labelling did to a file or a recording."""
    recordings = ((info_in(piece), piece.read("quality"), piece.read("tracks")) for piece in trajectories)
    covered = with_coverage(recordings, labels, settings.segment_frames, plan.simulated_left_out)
    table = without_folders(
        pl.concat([source_files.read("quality"), covered]), [each.input.name for each in plan.sources]
    )
    return Contents({"quality": table}, preview=table)
