"""What data is this, and can I trust it?"""

from collections.abc import Sequence
from pathlib import PurePath

import polars as pl

from fingerprint_dag.drivers.wording import counted
from fingerprint_dag.report.blocks import Block, Table, shown
from fingerprint_dag.report.data import ReportData
from fingerprint_dag.report.plotting import BLUE, ORANGE, PALE_GREY, Figure, axis, figure, plain, rows_axis
from fingerprint_dag.report.traces import RecordingTraces
from fingerprint_dag.schema import FRAME_RATE_HZ, VEHICLE_KEY
from fingerprint_dag.trajectories.quality import dropped_rows, findings, total

MOST_PLACES = 2
FAULTS = {
    "accel_clipped_rows": "Rows with an acceleration at the limit where the source clips it",
    "impossible_jerk_rows": "Rows that change acceleration faster than a vehicle can, a sign of tracking noise",
    "overlapping_rows": "Rows that overlap the vehicle ahead",
    "lane_flickers": "Stays in a lane too brief to be real, which do not count as lane changes",
    "track_splits": "Breaks that split a vehicle's frames into separate tracks",
}


def provenance_blocks(data: ReportData, recordings: Sequence[RecordingTraces]) -> list[Block]:
    return [_recordings(data, recordings), _rows(data.quality), _vehicles(data), _findings(data.quality)]


def _recordings(data: ReportData, recordings: Sequence[RecordingTraces]) -> Block:
    rows = [
        (
            one.info.site,
            one.info.name,
            "simulated" if one.info.simulated else "real",
            shown(one.drivers),
            shown(one.span_s / 60, ",.1f"),
            shown(one.mean_speed_mps, ".1f"),
            "all are in the data" if one.info.complete_traffic else "some are missing",
            "derived" if one.info.acceleration_derived else "reported",
        )
        for one in recordings
    ]
    head = [
        "Site",
        "Recording",
        "Kind",
        "Drivers",
        "Minutes",
        "Mean speed (m/s)",
        "Vehicles on the road",
        "Acceleration",
    ]
    files = [PurePath(file).name for file in data.quality["file"].drop_nulls().unique(maintain_order=True)]
    sites = len({one.info.site for one in recordings})
    reading = f"{counted(len(recordings), 'recording')} at {counted(sites, 'site')}"
    return Block(
        "recordings",
        "Where and when was it recorded?",
        f"{reading}, read from {_some(files, 4)}." if files else f"{reading}.",
        table=Table(head, rows, numeric=(3, 4, 5)),
        wide=True,
    )


def _rows(quality: pl.DataFrame) -> Block:
    dropped = dropped_rows(quality)
    kept = total(quality, "rows_kept")
    read = left = kept + sum(dropped.values())
    steps = [("Read", 0, read, f"{read:,}")]
    for reason, count in dropped.items():
        name = f"{'Dropped' if count > 0 else 'Added'}: {reason}"
        steps.append((name, min(left, left - count), abs(count), shown(-count, "+,")))
        left -= count
    steps.append(("Kept", 0, kept, f"{kept:,}"))
    reading = f"Of {counted(read, 'row')} read, cleaning leaves {kept:,}."
    return Block("rows", "How many rows survive cleaning?", reading, _funnel(steps, "Rows"))


def _vehicles(data: ReportData) -> Block:
    seconds = data.settings.segment_frames / FRAME_RATE_HZ
    counts = {
        "Read": total(data.quality, "vehicles"),
        "Selected and profiled": data.drivers.height,
    }
    reading = "Vehicles that are not selected still count as traffic."
    if data.labels is not None and data.labels.height:
        counts[f"With a whole {seconds:g} s segment"] = data.labels.n_unique(VEHICLE_KEY)
    steps = [(name, 0, count, f"{count:,}") for name, count in counts.items()]
    return Block("vehicles", "How many vehicles are profiled?", reading, _funnel(steps, "Vehicles"))


def _funnel(steps: Sequence[tuple[str, int, int, str]], unit: str) -> Figure:
    """A step is a name, where its bar starts, how long it is, and its label."""
    names, bases, counts, texts = zip(*steps, strict=True)
    bars = {
        "type": "bar",
        "orientation": "h",
        "y": [plain(name, 18) for name in names],
        "base": bases,
        "x": counts,
        "text": texts,
        "textangle": 0,
        "cliponaxis": False,
        "marker": {"color": [*(ORANGE if base else PALE_GREY for base in bases[:-1]), BLUE]},
        "hoverinfo": "skip",
    }
    # A short bar's label stands to its right.
    x = axis(f"{unit} (count)", range=[0, 1.3 * max(base + count for _, base, count, _ in steps)])
    return figure([bars], x, rows_axis(), height=max(230, 70 + 40 * len(steps)))


def _findings(quality: pl.DataFrame) -> Block:
    rows = [(note, _some(found, MOST_PLACES)) for note, found in findings(quality).items()]
    for measure, meaning in FAULTS.items():
        if (faults := quality.filter(pl.col("value") > 0, measure=measure)).height:
            found = faults.select(pl.concat_str("site", "recording", separator=" ")).to_series().to_list()
            rows.append((f"{meaning}: {faults['value'].sum():,.0f}.", _some(found, MOST_PLACES)))
    title = "What should I know before trusting it?"
    if not rows:
        return Block("findings", title, "Reading and cleaning found nothing to point out.", wide=True)
    reading = "What reading and cleaning noticed. The quality table has every count, by file and by recording."
    return Block("findings", title, reading, table=Table(["Finding", "Where"], rows), wide=True)


def _some(names: Sequence[str], most: int) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
