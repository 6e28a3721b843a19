"""SUMO's floating-car data: front bumpers in the plane, in SI units."""

from collections.abc import Sequence

import polars as pl
import xxhash

from fingerprint_dag.schema import SIMULATED_SITE
from fingerprint_dag.sources.decoding.floating_cars import PERSON_TYPE
from fingerprint_dag.sources.formats.conversions import TICK_S, clock_seconds, require_fine_steps, with_ticks
from fingerprint_dag.sources.formats.sumo_types import RouteFiles, leaves_vehicles_out
from fingerprint_dag.sources.layout import Layout, MatchedTable, plain_name
from fingerprint_dag.sources.parts import CLASS_CODES, with_those_present
from fingerprint_dag.sources.report import Conventions

_TYPES: dict[str, type[pl.DataType]] = {
    **dict.fromkeys(("vehicle", "leader", "type", "lane", "walkway"), pl.String),
    **dict.fromkeys(("time", "x", "y", "edge_position"), pl.Float64),
    **dict.fromkeys(("speed", "accel", "heading", "gap", "leader_speed"), pl.Float32),
}
_ATTRIBUTES = {
    "vehicle": "id",
    "x": "x",
    "y": "y",
    "heading": "angle",
    "type": "type",
    "speed": "speed",
    "accel": "acceleration",
    "lane": "lane",
    "walkway": "edge",
    "edge_position": "pos",
    "leader": "leaderID",
    "gap": "leaderGap",
    "leader_speed": "leaderSpeed",
}
_PERSON_TYPES = [PERSON_TYPE, "DEFAULT_CONTAINERTYPE"]
# A column is named after whatever came first in the simulation, and with `--output.column-header full` after the step.
_PREFIXES = [f"{step}{first}_" for step in ("", "timestep_") for first in ("vehicle", "person", "container")]
# Any table may have `time`, `id` and `speed`. With two of these, and a lane or a type, it is SUMO's.
_TELLING_NAMES = {"angle", "pos", "slope", "leadergap"}


def read(source: MatchedTable) -> None:
    site, routes = source.settings.site, RouteFiles.beside(source)
    options = dict(row for row in source.table.above if len(row) == 2)  # only the XML states them
    sampled = routes.sampled or any(leaves_vehicles_out(*option) for option in options.items())
    conventions = Conventions(
        format="SUMO",
        simulated=True,
        exact=True,
        tick_s=TICK_S,
        stand_in_site=not site,
        sampled=sampled,
        whole_traffic=True if "fcd-output" in options and not sampled else None,
        numbering="every",
    )
    part = source.part(site or SIMULATED_SITE, conventions, xxhash.xxh3_64_hexdigest(repr(routes).encode()))
    human_time = source.table.sample(source.columns["time"]).str.contains(":").any()
    for number, batch in enumerate(source.batches(_TYPES | ({"time": pl.String} if human_time else {}))):
        rows = batch.with_columns(pl.col(pl.String).str.strip_chars().replace("", None))
        rows = rows.with_columns(time=clock_seconds(pl.col("time"))) if human_time else rows
        rows = with_ticks(source.out.keyed(rows, "vehicle", "time", usual=True), source.out)
        if number == 0:
            require_fine_steps(rows)
        source.out.write(part, _interpreted(_vehicles(rows, routes, source)))


def _vehicles(rows: pl.DataFrame, routes: RouteFiles, source: MatchedTable) -> pl.DataFrame:
    """With class and size. A person has an edge but no lane, and is a road user unless riding, at a vehicle's place."""
    is_person = (
        pl.col("lane").is_null() & pl.col("walkway").is_not_null()
        if {"lane", "walkway"} <= {*rows.columns}
        else pl.lit(False)
    )
    if "type" in rows.columns:
        known = routes.type_table(rows["type"].drop_nulls().unique(), source.settings.map_classes)
        rows = rows.join(known, on="type", how="left", maintain_order="left")
        is_person &= (pl.col("class") == CLASS_CODES["other"]).fill_null(True)
        is_person |= pl.col("type").is_in(_PERSON_TYPES).fill_null(False)
    rows = rows.with_columns(is_person=is_person)
    if rows["is_person"].any():
        rows = _with_pedestrians(rows, source)
    return rows.drop("type", "walkway", "is_person", strict=False)


def _with_pedestrians(rows: pl.DataFrame, source: MatchedTable) -> pl.DataFrame:
    """SUMO lets a person have a vehicle's id, so theirs gets a prefix."""
    is_person = pl.col("is_person")
    riding = (~is_person).any().over("frame", "x", "y") if {"x", "y"} <= {*rows.columns} else True
    kept = rows.remove(is_person & riding)
    source.out.count("dropped_person", rows.height - kept.height)
    kind = pl.col("class") if "class" in rows.columns else None
    return kept.with_columns(
        pl.when(is_person).then(pl.lit(CLASS_CODES["other"], pl.Int8)).otherwise(kind).alias("class"),
        vehicle=pl.when(is_person).then("person:" + pl.col("vehicle")).otherwise("vehicle"),
    )


def _interpreted(rows: pl.DataFrame) -> pl.DataFrame:
    if "lane" in rows.columns:  # `<edge>_<index>`, and the index counts from the right
        names = rows["lane"].unique()
        pieces = names.str.extract_groups(r"^(?<edge>.*)_(?<index>\d{1,3})$").struct
        lane = pl.col("lane")
        rows = rows.with_columns(
            edge=lane.replace_strict(names, pieces.field("edge")),
            lane=lane.replace_strict(names, pieces.field("index").cast(pl.Int16)),
        )
    meanings = {
        "heading": (90 - pl.col("heading")).radians(),  # from degrees clockwise from north
        "leader": pl.col("leader").fill_null(""),
        "leader_speed": pl.when(pl.col("leader_speed") >= 0).then("leader_speed"),
    }
    return with_those_present(rows, meanings)


class _SumoLayout(Layout):
    def find(self, header: Sequence[str]) -> dict[str, int]:
        """Also in the bare names that `--output.column-header plain` writes."""
        names = list(map(plain_name, header))
        if "time" in names and len(_TELLING_NAMES & {*names}) >= 2 and {"lane", "type"} & {*names}:
            header = ["timestep_time" if name == "time" else f"vehicle_{name}" for name in names]
        return super().find(header)


LAYOUT = _SumoLayout(
    "SUMO",
    spellings={"time": ["timestep_time"]}
    | {name: [prefix + each for prefix in _PREFIXES] for name, each in _ATTRIBUTES.items()},
    required=[["time"], ["vehicle"], ["x", "speed"], ["y", "speed"]],
    read=read,
)
