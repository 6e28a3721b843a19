"""Who was left out, and why?"""

from collections import Counter
from collections.abc import Iterable

import polars as pl

from fingerprint_dag.drivers.wording import counted
from fingerprint_dag.report.blocks import Block, Table, listing, shown
from fingerprint_dag.report.data import ReportData
from fingerprint_dag.schema import Recording
from fingerprint_dag.settings import Settings
from fingerprint_dag.trajectories.quality import lost_vehicles

CLASS_NAMES = {"other": "other road user"}


def unselected_classes(recording: Recording, settings: Settings) -> Counter[str]:
    """How many vehicles there are of each class that is not studied."""
    vehicles = recording.frames.select("studied", "vehicle_id", "vehicle_class").remove("studied").unique("vehicle_id")
    classes = vehicles["vehicle_class"].cast(pl.String).fill_null("car").sort()
    return Counter(name for name in classes if name not in settings.vehicle_classes)


def left_out_block(data: ReportData, classes: Iterable[Counter[str]], logs: bool) -> Block:
    drivers, left_out = data.drivers, Counter(lost_vehicles(data.quality))
    read, scored = drivers.height + left_out.total(), drivers["aggressiveness_score"].count()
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
        finding = f"Of {counted(read, noun)} read, {scored:,} got a score. The rest: {listing(reasons, 3)}."
    reading = _selection(data.settings)
    if others := [
        counted(count, CLASS_NAMES.get(name, name)) for name, count in sum(classes, Counter[str]()).most_common()
    ]:
        reading += f" That leaves out {listing(others)}."
    if left_out and not logs:
        reading += " Vehicles outside the selection still count as traffic."
    table = Table(["Step", f"{noun.capitalize()}s"], rows, numeric=(1,))
    return Block(
        "vehicles", f"{'What' if logs else 'Who'} was left out, and why?", reading, table=table, finding=finding
    )


def _selection(settings: Settings) -> str:
    limits = [
        f"at {listing(settings.sites)}" if settings.sites else None,
        f"in lane{'s' * (len(settings.lanes) > 1)} {listing(map(str, settings.lanes))}" if settings.lanes else None,
        f"from {settings.start_time}" if settings.start_time else None,
        f"before {settings.end_time}" if settings.end_time else None,
        None if settings.start_position_m is None else f"from {settings.start_position_m:g} m along the road",
        None if settings.end_position_m is None else f"up to {settings.end_position_m:g} m along the road",
    ]
    classes = listing(f"{CLASS_NAMES.get(name, name)}s" for name in settings.vehicle_classes)
    return f"The selection is {classes}, {', '.join(filter(None, limits)) or 'at every site, lane and time'}."
