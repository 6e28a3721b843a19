"""What data is this, and can I trust it?"""

from collections import Counter
from collections.abc import Sequence
from pathlib import PurePath

import polars as pl

from fingerprint_dag.drivers.wording import counted
from fingerprint_dag.report.blocks import Block, Table, listing, present, shown
from fingerprint_dag.report.data import ReportData
from fingerprint_dag.report.left_out import left_out_block
from fingerprint_dag.schema import FRAME_RATE_HZ, RecordingInfo
from fingerprint_dag.sources.formats.sites import UNKNOWN_SITE
from fingerprint_dag.sources.refusals import UNREADABLE
from fingerprint_dag.trajectories.quality import dropped_rows, findings, total

MOST_PLACES = 2
MOST_RECORDINGS = 30
MOST_NOTES = 3  # of one measure; a note that holds a number may differ for each of thousands of trips
RECORDINGS_HEAD = [
    *("Site", "Recording", "Kind", "Drivers", "Minutes"),
    *("Mean speed (m/s)", "Vehicles on the road", "Acceleration"),
]
LEFT_OUT = "It cannot be used, and is left out. The quality table says why."
PARTLY_USED = "Some or all of it cannot be read, and the rows that were read are used. The quality table says why."
FAULTS = {
    "accel_clipped_rows": "Rows with an acceleration at the limit where the source clips it",
    "impossible_jerk_rows": "Rows that change acceleration faster than a vehicle can, a sign of tracking noise",
    "overlapping_rows": "Rows that overlap the vehicle ahead",
    "lane_flickers": "Stays in a lane too brief to be real, which do not count as lane changes",
    "track_splits": "Breaks that split a vehicle's frames into separate tracks",
}


def provenance_blocks(
    data: ReportData, recordings: Sequence[RecordingInfo], unselected: Sequence[Counter[str]], logs: bool = False
) -> list[Block]:
    left_out, quality = left_out_block(data, unselected, logs), data.quality
    if logs and (data.metrics is None or data.metrics.is_empty()):  # nothing on the page rests on the paper's label
        quality = quality.remove(pl.col("measure").str.starts_with("segments_without_"))
    return present(_recordings(data, recordings, logs), left_out, _rows(data, recordings), _findings(quality))


def _recordings(data: ReportData, recordings: Sequence[RecordingInfo], logs: bool) -> Block:
    """A row for each recording or, where there are many, for all of a site that are alike."""
    key, alike = ["site", "recording"], ["site", "kind", "traffic", "acceleration"]
    facts = [
        (
            info.site,
            "simulated" if info.simulated else "real",
            "all are in the data" if info.complete_traffic else "some are missing",
            "derived" if info.acceleration_derived else "reported",
            info.name,
        )
        for info in recordings
    ]
    speed, seconds = pl.col("mean_speed_mps"), pl.col("duration_s")
    driven = data.drivers.group_by(key).agg(
        drivers=pl.len(),
        minutes=(pl.max("last_frame") - pl.min("first_frame") + 1) / FRAME_RATE_HZ / 60,
        metres=(speed * seconds).sum(),
        seconds=seconds.filter(speed.is_not_null()).sum(),
    )
    groups = (
        pl.DataFrame(facts, dict.fromkeys([*alike, "recording"], pl.String), orient="row")
        .join(driven, on=key, how="left", maintain_order="left")
        .group_by(alike if len(recordings) > MOST_RECORDINGS else [*alike, "recording"], maintain_order=True)
        .agg(
            pl.sum("drivers", "minutes"),
            name=pl.first("recording"),
            count=pl.len(),
            speed=(pl.sum("metres") / pl.sum("seconds")).fill_nan(None),
        )
    )
    rows = [
        (
            row["site"],
            row["name"] if row["count"] == 1 else counted(row["count"], "recording"),
            row["kind"],
            shown(row["drivers"]),
            shown(row["minutes"], ",.1f"),
            shown(row["speed"], ".1f"),
            row["traffic"],
            row["acceleration"],
        )
        for row in groups.iter_rows(named=True)
    ]
    files = [PurePath(file).name for file in data.quality.filter(measure="rows_read")["file"].drop_nulls()]
    sites = groups["site"].unique()
    reading = counted(len(recordings), "recording") + ("" if logs else f" at {counted(len(sites), 'site')}")
    reading += f", read from {listing(files, 4)}." if files else "."
    # Logs have no traffic around them, and seldom a site.
    needless = {"Vehicles on the road", *(["Site"] if set(sites) == {UNKNOWN_SITE} else [])} if logs else set()
    kept = [number for number, title in enumerate(RECORDINGS_HEAD) if title not in needless]
    head = ["Trips" if logs and RECORDINGS_HEAD[number] == "Drivers" else RECORDINGS_HEAD[number] for number in kept]
    numeric = [kept.index(number) for number in (3, 4, 5)]
    table = Table(head, [tuple(row[number] for number in kept) for row in rows], numeric, stacks=True)
    return Block("recordings", "Where and when was it recorded?", reading, table=table, wide=True)


def _rows(data: ReportData, recordings: Sequence[RecordingInfo]) -> Block | None:
    dropped = dropped_rows(data.quality)
    if not (kept := total(data.quality, "rows_kept")):
        return None
    # The rows of a trip that is left out reach no recording, and so none of its counts.
    in_files = int(data.quality.drop_nulls("file").filter(measure="rows_read")["value"].sum())
    if (unused := in_files - kept - sum(dropped.values())) > 0:
        dropped = {"whole files or trips": unused} | dropped
    read = kept + sum(dropped.values())
    steps = [(f"{'Dropped' if count > 0 else 'Added'}: {why}", shown(-count, "+,")) for why, count in dropped.items()]
    table = Table(["Step", "Rows"], [("Read", shown(read)), *steps, ("Kept", shown(kept))], numeric=(1,))
    speeds = [f"{speed:.1f} m/s" for speed in sorted({info.max_speed_mps for info in recordings})]
    fastest = " or ".join(speeds) + (", by the file's format" if len(speeds) > 1 else "")
    reading = (
        f"Of {counted(read, 'row')} read, cleaning leaves {kept:,}. The bounds are an acceleration of "
        f"±{data.settings.max_accel_mps2:.1f} m/s² and a speed of {fastest}."
    )
    return Block("rows", "How many rows survive cleaning?", reading, table=table)


def _findings(quality: pl.DataFrame) -> Block:
    everywhere = set(_places(quality.drop_nulls("recording")))

    def where(found: Sequence[str]) -> str:
        if len(found) > MOST_PLACES and set(found) == everywhere:
            return "every recording"
        return listing((place.removeprefix(f"{UNKNOWN_SITE} ") for place in found), MOST_PLACES)

    # Why a file is unreadable is said by quoting its cells, which may be anything that was dropped in the folder.
    has_rows = (pl.col("measure") == "rows_read").any().over("file", "site", "recording")
    instead = pl.when(has_rows).then(pl.lit(PARTLY_USED)).otherwise(pl.lit(LEFT_OUT))
    said = pl.when(measure=UNREADABLE).then(instead).otherwise("note")
    rows = []
    for noted in quality.with_columns(note=said).drop_nulls("note").partition_by("measure", maintain_order=True):
        notes = list(findings(noted).items())
        rows += [(note, where(found)) for note, found in notes[:MOST_NOTES]]
        if others := [place for _, found in notes[MOST_NOTES:] for place in found]:
            rows.append((f"{len(notes) - MOST_NOTES:,} more like the last.", where(others)))
    for measure, meaning in FAULTS.items():
        if (faults := quality.filter(pl.col("value") > 0, measure=measure)).height:
            rows.append((f"{meaning}: {faults['value'].sum():,.0f}.", where(_places(faults))))
    title = "What should I know before trusting it?"
    if not rows:
        return Block("cautions", title, "Reading and cleaning found nothing to point out.", wide=True)
    reading = "What reading and cleaning noticed. The quality table has every count, by file and by recording."
    return Block("cautions", title, reading, table=Table(["Finding", "Where"], rows, stacks=True), wide=True)


def _places(quality: pl.DataFrame) -> list[str]:
    return [
        f"{site} {recording}" for site, recording in quality["site", "recording"].unique(maintain_order=True).rows()
    ]
