"""Who was left out, and why?"""

from collections import Counter
from collections.abc import Iterable

import polars as pl

from fingerprint_dag.drivers.wording import counted
from fingerprint_dag.report.blocks import Block, Table, listing, shown
from fingerprint_dag.report.data import ReportData
from fingerprint_dag.schema import Recording
from fingerprint_dag.settings import Settings
from fingerprint_dag.trajectories.quality import total

CLASS_NAMES = {"car": "cars", "truck": "trucks", "motorcycle": "motorcycles", "other": "other road users"}
ELSEWHERE = "outside the selected sites, lanes, time or stretch"


def unselected_vehicles(recording: Recording, settings: Settings) -> Counter[str]:
    """How many vehicles have no selected frame, by reason."""
    classes = (
        recording.frames.group_by("vehicle_id")
        .agg(pl.col("studied").any(), pl.col("vehicle_class").first().cast(pl.String).fill_null("car"))
        .filter(~pl.col("studied"))["vehicle_class"]
        .sort()
    )
    return Counter(
        ELSEWHERE if name in settings.vehicle_classes else f"{CLASS_NAMES[name]} are not selected" for name in classes
    )


def left_out_block(data: ReportData, unselected: Iterable[Counter[str]]) -> Block:
    drivers, left_out = data.drivers, sum(unselected, Counter[str]())
    if (lost := total(data.quality, "vehicles") - drivers.height - left_out.total()) > 0:
        left_out["no row survived cleaning"] = lost
    read, scored = drivers.height + left_out.total(), drivers["aggressiveness_score"].count()
    unscored = Counter(drivers.get_column("unscored_reason", default=pl.Series()).drop_nulls())
    rows = [
        ("Read", shown(read)),
        *((f"Left out: {reason}", shown(-count)) for reason, count in left_out.most_common()),
        ("Profiled", shown(drivers.height)),
        *((f"No score: {reason}", shown(-count)) for reason, count in unscored.most_common()),
        ("Scored", shown(scored)),
    ]
    finding = None
    if read > 1:
        finding = f"Of {counted(read, 'vehicle')} read, {scored:,} {'has' if scored == 1 else 'have'} a score."
        if reasons := (left_out + unscored).most_common():
            finding += f" Why not the rest: {listing((f'{reason} ({count:,})' for reason, count in reasons), 3)}."
    reading = f"{_selection(data.settings)} Vehicles that are left out still count as traffic."
    table = Table(["Step", "Vehicles"], rows, numeric=(1,))
    return Block("vehicles", "Who was left out, and why?", reading, table=table, finding=finding)


def _selection(settings: Settings) -> str:
    limits = [
        f"at {listing(settings.sites)}" if settings.sites else None,
        f"in lane{'s' * (len(settings.lanes) > 1)} {listing(map(str, settings.lanes))}" if settings.lanes else None,
        f"from {settings.start_time}" if settings.start_time else None,
        f"before {settings.end_time}" if settings.end_time else None,
        None if settings.start_position_m is None else f"from {settings.start_position_m:g} m along the road",
        None if settings.end_position_m is None else f"up to {settings.end_position_m:g} m along the road",
    ]
    classes = listing(CLASS_NAMES[name] for name in settings.vehicle_classes)
    return f"The selection is {classes}, {', '.join(filter(None, limits)) or 'at every site, lane and time'}."
