"""What data is this, who was left out of it, and can I trust it?"""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import PurePath

import polars as pl

from fingerprint_dag.drivers.reference.scores import SCORE
from fingerprint_dag.report.blocks import UNKNOWN, Block, Table, present, shown
from fingerprint_dag.report.data import ReportData
from fingerprint_dag.schema import FRAME_RATE_HZ, RecordingInfo
from fingerprint_dag.settings import Settings
from fingerprint_dag.sources.formats.sites import UNKNOWN_SITE, place_name
from fingerprint_dag.sources.refusals import UNREADABLE
from fingerprint_dag.trajectories.quality import dropped_rows, findings, lost_vehicles, total
from fingerprint_dag.wording import counted, listed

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
CLASS_NAMES = {"other": "other road user"}


def provenance_blocks(
    data: ReportData, recordings: Sequence[RecordingInfo], unselected: Sequence[Counter[str]], logs: bool = False
) -> list[Block]:
    left_out, quality = _left_out(data, unselected, logs), data.quality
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
        # What is said of a recording's source is only a default where no frame was read.
        .with_columns(pl.when(pl.col("drivers") > 0).then(pl.col("traffic", "acceleration")).fill_null(UNKNOWN))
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
    reading += f", read from {listed(files, 4)}." if files else "."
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
        return listed(found, MOST_PLACES)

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
    return [place_name(*key) for key in quality["site", "recording"].unique(maintain_order=True).rows()]


def unselected_classes(tracks: pl.DataFrame, settings: Settings) -> Counter[str]:
    """How many vehicles there are of each class that is not studied. `tracks` has a frame of each track."""
    classes = tracks.remove("studied").unique("vehicle_id")["vehicle_class"].cast(pl.String).fill_null("car").sort()
    return Counter(name for name in classes if name not in settings.vehicle_classes)


def _left_out(data: ReportData, classes: Iterable[Counter[str]], logs: bool) -> Block:
    drivers, left_out = data.drivers, Counter(lost_vehicles(data.quality))
    read, scored = drivers.height + left_out.total(), drivers[SCORE].count()
    unscored = Counter(drivers["unscored_reason"].drop_nulls())
    rows = [
        ("Read", shown(read)),
        *((f"Left out: {reason}", shown(-count)) for reason, count in left_out.most_common()),
        ("Profiled", shown(drivers.height)),
        *((f"No score: {reason}", shown(-count)) for reason, count in unscored.most_common()),
        ("Scored", shown(scored)),
    ]
    noun, finding = "trip" if logs else "vehicle", None
    if (read > 1 or left_out) and (
        reasons := [f"{reason} ({count:,})" for reason, count in (left_out + unscored).most_common()]
    ):
        finding = f"Of {counted(read, noun)} read, {scored:,} got a score. The rest: {listed(reasons, 3)}."
    reading = _selection(data.settings)
    if others := [
        counted(count, CLASS_NAMES.get(name, name)) for name, count in sum(classes, Counter[str]()).most_common()
    ]:
        reading += f" That leaves out {listed(others)}."
    if left_out and not logs:
        reading += " Vehicles outside the selection still count as traffic."
    table = Table(["Step", f"{noun.capitalize()}s"], rows, numeric=(1,))
    return Block(
        "vehicles", f"{'What' if logs else 'Who'} was left out, and why?", reading, table=table, finding=finding
    )


def _selection(settings: Settings) -> str:
    limits = [
        f"at {listed(settings.sites)}" if settings.sites else None,
        f"in lane{'s' * (len(settings.lanes) > 1)} {listed(map(str, settings.lanes))}" if settings.lanes else None,
        f"from {settings.start_time}" if settings.start_time else None,
        f"before {settings.end_time}" if settings.end_time else None,
        None if settings.start_position_m is None else f"from {settings.start_position_m:g} m along the road",
        None if settings.end_position_m is None else f"up to {settings.end_position_m:g} m along the road",
    ]
    classes = listed(f"{CLASS_NAMES.get(name, name)}s" for name in settings.vehicle_classes)
    return f"The selection is {classes}, {', '.join(filter(None, limits)) or 'at every site, lane and time'}."
