"""OpenACC: a platoon in one wide table, with numbered columns for each car, under a few lines of settings."""

from collections import Counter
from collections.abc import Iterator

import polars as pl

from fingerprint_dag.sources.formats.conversions import TICK_S, with_ticks
from fingerprint_dag.sources.layout import Layout, MatchedTable, plain_name
from fingerprint_dag.sources.parts import ATTRIBUTE, CLASS_CODES
from fingerprint_dag.sources.report import Conventions

_PLACES = range(1, 31)
# Our name for each of a car's columns, and the data set's. Car k's `IVS` is the gap to the car behind it.
_COLUMNS = {"speed": "Speed", "x": "E", "y": "N", "gap_behind": "IVS", "control": "Driver"}
_CAR_TYPES = {"speed": pl.Float32, "x": pl.Float64, "y": pl.Float64, "gap_behind": pl.Float32, "control": pl.String}
_TYPES = {"time": pl.Float64} | {f"{name}{place}": dtype for name, dtype in _CAR_TYPES.items() for place in _PLACES}
# The header's `ACC`.
_MANUAL, _CRUISE_CONTROL, _MIXED = "0", "1", "2"


def read(source: MatchedTable) -> None:
    header = {plain_name(row[0]): [cell.strip() for cell in row[1:]] for row in source.table.above if row}
    names, settings = _car_names(header.get("vehicleorder", [])), _settings(header)
    site = source.settings.site
    conventions = Conventions(
        format="OpenACC", tick_s=TICK_S, whole_traffic=False, satellite_fixes=True, stand_in_site=not site
    )
    part = source.part(site or "openacc", conventions)
    followers = (place for place in _PLACES[1:] if f"speed{place}" in source.columns)
    if _MIXED in header.get("acc", []) and any(f"control{place}" not in source.columns for place in followers):
        note = "People and cruise control took turns, and no Driver column says when, so a profile may mix them."
        source.out.note("control_unknown", note)
    for batch in _with_lasting_control(source.batches(_TYPES)):
        rows = with_ticks(source.out.keyed(batch, "time"), source.out).with_columns(**settings)
        cars = (_car(rows, place, names) for place in _PLACES if f"speed{place}" in source.columns)
        # A car that took no part in a stretch of the run has empty cells there.
        source.out.write(part, pl.concat(cars).filter(pl.col("speed").is_not_null() | pl.col("x").is_not_null()))


def _with_lasting_control(batches: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Where a `Driver` cell is empty, whoever had control keeps it."""
    control, last = pl.selectors.starts_with("control"), pl.DataFrame()
    for batch in batches:
        batch = batch.with_columns(control.str.strip_chars().replace(["", "NA", "NaN"], None))
        rows = pl.concat([last, batch], how="diagonal").with_columns(control.forward_fill())
        yield rows.slice(last.height)
        last = rows.tail(1)


def _car(rows: pl.DataFrame, place: int, names: dict[int, str]) -> pl.DataFrame:
    """A car's cruise control is a vehicle and a driver of its own, so that no profile mixes it with the person."""

    def cells(name: str, of: int = place) -> pl.Expr:
        return pl.col(f"{name}{of}") if f"{name}{of}" in rows.columns else pl.lit(None, _CAR_TYPES[name])

    def cruising(of: int) -> pl.Expr:
        return cells("control", of).str.contains("(?i)acc")

    def vehicle(of: int) -> pl.Expr:
        name = names.get(of, f"car {of}") if of else ""
        return pl.when(cruising(of)).then(pl.lit(f"{name} (ACC)")).otherwise(pl.lit(name))

    acc = cruising(place).replace_strict({True: _CRUISE_CONTROL, False: _MANUAL}, default=None, return_dtype=pl.String)
    has_control = any(name.startswith("control") for name in rows.columns)
    return rows.with_columns(pl.coalesce(acc, f"{ATTRIBUTE}acc").alias(f"{ATTRIBUTE}acc")).select(
        "frame",
        pl.selectors.starts_with(ATTRIBUTE),
        pl.lit(str(place)).alias(f"{ATTRIBUTE}platoon_place"),
        *([cells("control").alias(f"{ATTRIBUTE}control")] if has_control else []),
        pl.lit(CLASS_CODES["car"], pl.Int8).alias("class"),
        vehicle=vehicle(place),
        driver=vehicle(place) if place in names else pl.lit(None, pl.String),
        speed=cells("speed"),
        x=cells("x"),
        y=cells("y"),
        leader=vehicle(place - 1),
        gap=cells("gap_behind", place - 1),
        leader_speed=cells("speed", place - 1),
    )


def _car_names(order: list[str]) -> dict[int, str]:
    """By place in the platoon. Two cars of one model are numbered."""
    names, uses = {}, Counter[str]()
    for place, name in enumerate(order, start=1):
        uses[name] += 1
        if name:
            names[place] = name if uses[name] == 1 else f"{name} ({uses[name]})"
    return names


def _settings(header: dict[str, list[str]]) -> dict[str, pl.Expr]:
    cells = {name: list(filter(None, header.get(plain_name(name), []))) for name in ("acc", "distance_setting", "date")}
    values = {name: " ".join(found) for name, found in cells.items()}
    if len(cells["date"]) == 3:
        values["date"] = "-".join(cell.zfill(2) for cell in reversed(cells["date"]))
    return {ATTRIBUTE + name: pl.lit(value or None, pl.String) for name, value in values.items()}


LAYOUT = Layout(
    "OpenACC",
    spellings={"time": ["Time"]}
    | {f"{name}{place}": [f"{column}{place}"] for name, column in _COLUMNS.items() for place in _PLACES},
    required=[["time"], [f"speed{place}" for place in _PLACES], [f"gap_behind{place}" for place in _PLACES]],
    read=read,
)
