"""SUMO's floating-car data: front bumpers in the plane, in SI units. Sizes and classes are in its route files."""

import polars as pl
import xxhash

from fingerprint_dag.schema import SIMULATED_SITE
from fingerprint_dag.sources.decoding.markup import elements
from fingerprint_dag.sources.files import sumo_routes
from fingerprint_dag.sources.formats.timed import TICK_S, clock_seconds, require_fine_steps, with_ticks
from fingerprint_dag.sources.layout import Layout, MatchedTable
from fingerprint_dag.sources.parts import CLASS_CODES, BadContentError
from fingerprint_dag.sources.report import Conventions

FORMAT = "SUMO"
_TYPES: dict[str, type[pl.DataType]] = {
    **dict.fromkeys(("vehicle", "leader", "type", "lane"), pl.String),
    **dict.fromkeys(("time", "x", "y"), pl.Float64),
    **dict.fromkeys(("speed", "accel", "gap"), pl.Float32),
}
# For each vClass that is not sized like a car: our class, and SUMO's default length and width.
_PASSENGER = ("car", 5.0, 1.8)
_VCLASSES = {
    "delivery": ("truck", 6.5, 2.16),
    "emergency": ("truck", 6.5, 2.16),
    "truck": ("truck", 7.1, 2.4),
    "trailer": ("truck", 16.5, 2.55),
    "bus": ("truck", 12.0, 2.5),
    "coach": ("truck", 14.0, 2.6),
    "tram": ("truck", 22.0, 2.4),
    "motorcycle": ("motorcycle", 2.2, 0.9),
    "moped": ("motorcycle", 2.1, 0.78),
    "bicycle": ("motorcycle", 1.6, 0.65),
    "scooter": ("motorcycle", 1.2, 0.5),
}
_VEHICLE_TYPES = pl.Schema({"type": pl.String(), "class": pl.Int8(), "length": pl.Float32(), "width": pl.Float32()})


def read(source: MatchedTable) -> None:
    vehicle_types = _vehicle_types(source)
    # The part's name has to change with the route files, since the same file then gives other rows.
    version = xxhash.xxh3_64_hexdigest(vehicle_types.write_csv().encode())
    conventions = Conventions(
        format=FORMAT, simulated=True, exact=True, tick_s=TICK_S, stand_in_site=not source.settings.site
    )
    part = source.part(source.settings.site or SIMULATED_SITE, conventions, version)
    human_time = source.table.sample(source.columns["time"]).str.contains(":").any()
    for number, batch in enumerate(source.batches(_TYPES | ({"time": pl.String} if human_time else {}))):
        rows = batch.with_columns(pl.col(pl.String).str.strip_chars().replace("", None))
        rows = rows.with_columns(time=clock_seconds(pl.col("time"))) if human_time else rows
        rows = with_ticks(source.out.keyed(rows, "vehicle", "time", usual=True))
        if number == 0:
            require_fine_steps(rows)
        if "lane" in rows.columns:  # `<edge>_<index>`, and the index counts from the right
            pieces = pl.col("lane").str.extract_groups(r"^(?<edge>.*)_(?<lane>\d{1,3})$").struct
            rows = rows.with_columns(pieces.field("edge"), pieces.field("lane").cast(pl.Int16))
        if "leader" in rows.columns:
            rows = rows.with_columns(pl.col("leader").fill_null(""))
        if "type" in rows.columns:  # a type that was changed for one vehicle is `<type>@<vehicle>`
            rows = rows.with_columns(pl.col("type").str.replace("@.*", ""))
            rows = rows.join(vehicle_types, on="type", how="left", maintain_order="left").drop("type")
        source.out.write(part, rows)


def _vehicle_types(source: MatchedTable) -> pl.DataFrame:
    """The types that the route files beside the source define. One that they define in two ways is unknown."""
    siblings = source.member.siblings() if source.member else {}
    defined: dict[str, set[tuple[int, float, float]]] = {}
    for name in sumo_routes(siblings):
        try:
            for tag, attributes in elements(siblings[name].gunzipped()):
                if tag == "vType":
                    defined.setdefault(attributes.get("id", ""), set()).add(_class_and_size(attributes))
        except (BadContentError, ValueError) as refusal:
            raise BadContentError(f"its route file {name!r} cannot be used: {refusal}") from None
    defined.setdefault("DEFAULT_VEHTYPE", {_class_and_size({})})
    defined.setdefault("DEFAULT_BIKETYPE", {_class_and_size({"vClass": "bicycle"})})
    known = [(name, *next(iter(ways))) for name, ways in sorted(defined.items()) if len(ways) == 1]
    note = "The route files in this folder define a vehicle type in two ways, so its size and class are unknown."
    source.out.count("vehicle_types_ambiguous", len(defined) - len(known), note)
    return pl.DataFrame(known, _VEHICLE_TYPES, orient="row")


def _class_and_size(attributes: dict[str, str]) -> tuple[int, float, float]:
    kind, length, width = _VCLASSES.get(attributes.get("vClass", ""), _PASSENGER)
    return CLASS_CODES[kind], float(attributes.get("length", length)), float(attributes.get("width", width))


LAYOUT = Layout(
    FORMAT,
    spellings={
        "time": ["timestep_time"],
        "vehicle": ["vehicle_id"],
        "x": ["vehicle_x"],
        "y": ["vehicle_y"],
        "type": ["vehicle_type"],
        "speed": ["vehicle_speed"],
        "accel": ["vehicle_acceleration"],
        "lane": ["vehicle_lane"],
        "leader": ["vehicle_leaderID"],
        "gap": ["vehicle_leaderGap"],
    },
    required=[["time"], ["vehicle"], ["x", "speed"], ["y", "speed"]],
    read=read,
)
