"""The score against the aggressiveness that a simulation planted."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import polars as pl

from fingerprint_dag.drivers.observation.observe import Observations
from fingerprint_dag.drivers.validation.figures import Figure, correlation
from fingerprint_dag.schema import VEHICLE_KEY, with_all_columns
from fingerprint_dag.stats.clusters import person_codes


def read_planted(files: Iterable[Path]) -> pl.DataFrame | None:
    """The rows of those of these files that exist. A freeway's name each vehicle, and a fleet's each driver."""
    schema = pl.Schema({"vehicle_id": pl.String, "driver": pl.String, "aggressiveness": pl.Float64})
    contents = [file.read_bytes() for file in files if file.is_file()]
    try:
        tables = [pl.read_csv(content, infer_schema=False) for content in contents]
        tables = [with_all_columns(table, schema).select(list(schema)).cast(schema) for table in tables]
    except pl.exceptions.PolarsError:
        return None  # some other truth.csv; the validation table says that there were no planted values
    tables = [table for table in tables if table["aggressiveness"].count()]
    return pl.concat(tables).unique(maintain_order=True) if tables else None


def planted_figures(
    drivers: pl.DataFrame, observations: Sequence[Observations], truth: pl.DataFrame | None
) -> list[Figure]:
    names = {"planted_correlation": "aggressiveness_score", "label_planted_correlation": "label"}
    simulated = [one.vehicles.select(VEHICLE_KEY) for one in observations if one.info.simulated]
    if truth is None or not simulated:
        return [(name, None, None, None, 0, "Needs simulated data with its truth.csv.") for name in names]
    key = "driver" if "driver" in truth and truth["driver"].count() else "vehicle_id"
    # A name that occurs in two simulations cannot be matched.
    vehicles = pl.concat(simulated) if key == "driver" else pl.concat(simulated).unique(key, keep="none")
    planted = drivers.join(vehicles, on=VEHICLE_KEY, how="semi", maintain_order="left").join(
        truth.unique(key, keep="none").select(key, "aggressiveness"), on=key, maintain_order="left"
    )
    person, against = person_codes(planted), "against the aggressiveness that the simulation gave each driver"
    return [
        correlation(name, planted[column], planted["aggressiveness"], person, f"{what} {against}")
        for (name, column), what in zip(names.items(), ("The score", "The paper's label"), strict=True)
    ]
