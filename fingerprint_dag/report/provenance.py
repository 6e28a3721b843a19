"""What data is this, and can I trust it?"""

from collections.abc import Sequence
from pathlib import PurePath

import polars as pl

from fingerprint_dag.drivers.wording import counted
from fingerprint_dag.report.blocks import Block, Table, listing, present, shown
from fingerprint_dag.report.data import ReportData
from fingerprint_dag.report.left_out import left_out_block
from fingerprint_dag.report.plotting import BLUE, ORANGE, PALE_GREY, Figure, axis, figure, plain, rows_axis
from fingerprint_dag.report.traces import RecordingTraces
from fingerprint_dag.sources.formats.sites import UNKNOWN_SITE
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
    left_out = left_out_block(data, (one.unselected for one in recordings))
    return present(_recordings(data, recordings), left_out, _rows(data, recordings), _findings(data.quality))


def _recordings(data: ReportData, recordings: Sequence[RecordingTraces]) -> Block:
    rows = [
        (
            one.info.site,
            one.info.name,
            "simulated" if one.info.simulated else "real",
            shown(one.drivers.height),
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
        f"{reading}, read from {listing(files, 4)}." if files else f"{reading}.",
        table=Table(head, rows, numeric=(3, 4, 5)),
        wide=True,
    )


def _rows(data: ReportData, recordings: Sequence[RecordingTraces]) -> Block | None:
    dropped = dropped_rows(data.quality)
    if not (kept := total(data.quality, "rows_kept")):
        return None
    read = left = kept + sum(dropped.values())
    steps = [("Read", 0, read, f"{read:,}")]
    for reason, count in dropped.items():
        name = f"{'Dropped' if count > 0 else 'Added'}: {reason}"
        steps.append((name, min(left, left - count), abs(count), shown(-count, "+,")))
        left -= count
    steps.append(("Kept", 0, kept, f"{kept:,}"))
    speeds = [f"{speed:.1f} m/s" for speed in sorted({one.info.max_speed_mps for one in recordings})]
    fastest = " or ".join(speeds) + (", by the file's format" if len(speeds) > 1 else "")
    reading = (
        f"Of {counted(read, 'row')} read, cleaning leaves {kept:,}. The bounds are an acceleration of "
        f"±{data.settings.max_accel_mps2:.1f} m/s² and a speed of {fastest}."
    )
    return Block("rows", "How many rows survive cleaning?", reading, _funnel(steps))


def _funnel(steps: Sequence[tuple[str, int, int, str]]) -> Figure:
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
    x = axis("Rows (count)", range=[0, 1.3 * max(base + count for _, base, count, _ in steps)])
    return figure([bars], x, rows_axis(), height=max(230, 70 + 40 * len(steps)))


def _findings(quality: pl.DataFrame) -> Block:
    everywhere = set(_places(quality.drop_nulls("recording")))

    def where(found: Sequence[str]) -> str:
        if len(found) > MOST_PLACES and set(found) == everywhere:
            return "every recording"
        return listing((place.removeprefix(f"{UNKNOWN_SITE} ") for place in found), MOST_PLACES)

    rows = [(note, where(found)) for note, found in findings(quality).items()]
    for measure, meaning in FAULTS.items():
        if (faults := quality.filter(pl.col("value") > 0, measure=measure)).height:
            rows.append((f"{meaning}: {faults['value'].sum():,.0f}.", where(_places(faults))))
    title = "What should I know before trusting it?"
    if not rows:
        return Block("cautions", title, "Reading and cleaning found nothing to point out.", wide=True)
    reading = "What reading and cleaning noticed. The quality table has every count, by file and by recording."
    return Block("cautions", title, reading, table=Table(["Finding", "Where"], rows, stacks=True), wide=True)


def _places(quality: pl.DataFrame) -> list[str]:
    return [f"{site} {recording}" for site, recording in quality["site", "recording"].rows()]
