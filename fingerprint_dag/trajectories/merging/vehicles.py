"""What holds for a vehicle as a whole: its driver, its file and its attributes."""

from collections.abc import Iterable
from typing import cast

import numpy as np
import polars as pl

from fingerprint_dag.schema import VEHICLES
from fingerprint_dag.sources.parts import ATTRIBUTE, given_names, plain_text, with_series
from fingerprint_dag.trajectories.planning.naming import PartSource
from fingerprint_dag.trajectories.planning.recordings import RecordingPlan
from fingerprint_dag.trajectories.quality import QualityReport

# A value on this share of a vehicle's rows is the vehicle's, so that a stray cell changes nothing.
_SETTLED_SHARE = 0.9


def split_vehicle_facts(
    plan: RecordingPlan, parts: Iterable[pl.DataFrame], quality: QualityReport
) -> tuple[list[pl.DataFrame], pl.DataFrame]:
    """The parts without `driver` and attributes, and the recording's `vehicles` table."""
    stripped, described = [], []
    for part, origin in zip(parts, plan.origins or [PartSource(file="")] * len(plan.parts), strict=True):
        columns = [name for name in part.columns if name == "driver" or name.startswith(ATTRIBUTE)]
        if plan.conventions.trip:
            part = with_series(part, pl.Series("vehicle", [plan.name]).new_from_index(0, part.height))
            if len(plan.parts) == 1 and all(part[name].n_unique() == 1 for name in columns):
                cells = [part.drop_in_place(name)[:1] for name in columns]
                return [part], _steady_trip(plan, origin, cells, quality)
        described.append(_described(part, columns, origin))
        stripped.append(part.drop(columns))
    facts = pl.concat(described, how="diagonal")
    vehicles = facts.select("vehicle_id", "file").unique("vehicle_id", keep="first", maintain_order=True)
    changing = []
    for name in [name for name in facts.columns if name not in ("vehicle_id", "file", "_rows")]:
        values = _settled(facts, name)
        changing += [name] * values[name].has_nulls()
        vehicles = vehicles.join(values, on="vehicle_id", how="left", maintain_order="left")
    absent = [name for name in plan.attributes if name not in vehicles.columns]
    _report(plan, changing, absent, quality)
    empty = (pl.lit(None, pl.String).alias(name) for name in {"driver", *absent} - set(vehicles.columns))
    vehicles = vehicles.with_columns(empty)
    return stripped, vehicles.select(*VEHICLES, *sorted(set(vehicles.columns) - set(VEHICLES)))


def _steady_trip(
    plan: RecordingPlan, origin: PartSource, cells: list[pl.Series], quality: QualityReport
) -> pl.DataFrame:
    """The `vehicles` table of a trip whose rows all have these cells. It needs no query."""
    facts = {"vehicle_id": plan.name, "driver": None, "file": origin.file, **origin.facts}
    for cell in cells:
        name = cell.name.removeprefix(ATTRIBUTE)
        facts[name] = given_names(cell).item() or facts.get(name)
    _report(plan, [], [name for name in plan.attributes if name not in facts], quality)
    names = [*VEHICLES, *sorted({*facts, *plan.attributes} - set(VEHICLES))]
    return pl.DataFrame([pl.Series(name, [facts.get(name)], pl.String) for name in names])


def _described(part: pl.DataFrame, columns: list[str], origin: PartSource) -> pl.DataFrame:
    """How many rows each vehicle has with each combination of values. A cell wins over the file's name."""
    if columns:
        counts = part.group_by("vehicle", *columns).len("_rows").sort("vehicle")
    else:
        counts = _distinct(part["vehicle"]).to_frame().with_columns(_rows=pl.lit(1, pl.UInt32))
    values = {name: pl.lit(value, pl.String) for name, value in origin.facts.items()}
    for column in columns:
        name, cells = column.removeprefix(ATTRIBUTE), plain_text(pl.col(column)).replace("", None)
        values[name] = pl.coalesce(cells, values[name]) if name in values else cells
    return counts.select("_rows", vehicle_id=pl.col("vehicle").cast(pl.String), file=pl.lit(origin.file), **values)


def _distinct(ids: pl.Series) -> pl.Series:
    """In order. NGSIM's small ids are counted several times as fast as they are hashed."""
    if ids.dtype.is_integer() and cast(int, ids.min()) >= 0 and cast(int, ids.max()) < len(ids):
        return pl.Series(ids.name, np.flatnonzero(np.bincount(ids.to_numpy())))
    return ids.unique().sort()


def _settled(facts: pl.DataFrame, name: str) -> pl.DataFrame:
    """For each vehicle that has any value, the one that nearly all its rows have, or null."""
    counts = facts.drop_nulls(name).group_by("vehicle_id", name).agg(pl.col("_rows").sum())
    is_settled = pl.col("_rows") >= _SETTLED_SHARE * pl.col("_rows").sum()
    return counts.group_by("vehicle_id").agg(pl.col(name).filter(is_settled).first())


def _report(plan: RecordingPlan, changing: list[str], absent: list[str], quality: QualityReport) -> None:
    if changing:
        note = f"Null for the vehicles whose value changes on the way: {', '.join(changing)}."
        quality.add("attributes_changing", len(changing), note)
    if absent:
        quality.add("attributes_absent", len(absent), f"There is no column for the attributes {', '.join(absent)}.")
    if unmatched := sum(None in origin.facts.values() for origin in plan.origins):
        quality.add("names_unmatched", unmatched, "The file's name does not fit name_pattern, so its fields are null.")


def with_facts_of_renamed(facts: pl.DataFrame, names: pl.Series) -> pl.DataFrame:
    """The `vehicles` table, in which `12#2` has what the source says of `12`."""
    if len(names) == 1:
        return facts
    renamed = names.filter(names.str.contains(r"#\d+$") & ~names.is_in(facts["vehicle_id"].implode()))
    if renamed.is_empty():
        return facts
    copies = pl.DataFrame({"new": renamed, "vehicle_id": renamed.str.replace(r"#\d+$", "")}).join(facts, "vehicle_id")
    return pl.concat([facts, copies.with_columns(vehicle_id="new").drop("new").sort("vehicle_id")])
