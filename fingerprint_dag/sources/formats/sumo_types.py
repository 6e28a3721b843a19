"""The classes and sizes of SUMO's vehicle types, which only its route files give."""

import re
from collections.abc import Iterable

import polars as pl

from fingerprint_dag.sources.decoding.markup import elements
from fingerprint_dag.sources.files import sumo_routes
from fingerprint_dag.sources.layout import MatchedTable
from fingerprint_dag.sources.parts import CLASS_CODES, BadContentError

# For each vClass: our class, and SUMO's default length and width. Those that are not listed are sized like a car.
_VCLASSES = {
    "passenger": ("car", 5.0, 1.8),
    "delivery": ("truck", 6.5, 2.16),
    "emergency": ("truck", 6.5, 2.16),
    "truck": ("truck", 7.1, 2.4),
    "trailer": ("truck", 16.5, 2.55),
    "bus": ("truck", 12.0, 2.5),
    "coach": ("truck", 14.0, 2.6),
    "tram": ("truck", 22.0, 2.4),
    "motorcycle": ("motorcycle", 2.2, 0.9),
    "moped": ("motorcycle", 2.1, 0.78),
    "bicycle": ("other", 1.6, 0.65),
    "scooter": ("other", 1.2, 0.5),
    **dict.fromkeys(("pedestrian", "wheelchair", "container", "ship", "aircraft", "drone"), ("other", None, None)),
    **dict.fromkeys(("rail", "rail_urban", "rail_electric", "rail_fast", "subway", "cable_car"), ("other", None, None)),
}
_BUILT_IN = {
    "DEFAULT_VEHTYPE": "passenger",
    "DEFAULT_TAXITYPE": "passenger",
    "DEFAULT_BIKETYPE": "bicycle",
    "DEFAULT_RAILTYPE": "rail",
}
# osmWebWizard and randomTrips name a type after its vClass, as in `bike_bicycle`.
_NAMED_AFTER_VCLASS = re.compile(rf"(?:^|_)({'|'.join(_VCLASSES)})$", re.I)
_SCHEMA = pl.Schema({"type": pl.String(), "class": pl.Int8(), "length": pl.Float32(), "width": pl.Float32()})

VehicleType = tuple[int | None, float | None, float | None]
_UNKNOWN: VehicleType = (None, None, None)


def defined_types(source: MatchedTable) -> dict[str, VehicleType]:
    """The types that the route files beside the source define. One that they define in two ways is unknown."""
    companions = source.companions()
    defined: dict[str, set[VehicleType]] = {}
    for name in sumo_routes(companions):
        try:
            for tag, attributes in elements(companions[name].gunzipped()):
                if tag == "vType":
                    defined.setdefault(attributes.get("id", ""), set()).add(_class_and_size(attributes))
        except (BadContentError, ValueError) as refusal:
            raise BadContentError(f"its route file {name!r} cannot be used: {refusal}") from None
    for name, vclass in _BUILT_IN.items():
        defined.setdefault(name, {_class_and_size({"vClass": vclass})})
    note = "The route files in this folder define a vehicle type in two ways, so its size and class are unknown."
    source.out.count("vehicle_types_ambiguous", sum(len(ways) > 1 for ways in defined.values()), note)
    return {name: ways.pop() if len(ways) == 1 else _UNKNOWN for name, ways in sorted(defined.items())}


def type_table(names: Iterable[str], defined: dict[str, VehicleType], classes: dict[str, str]) -> pl.DataFrame:
    """A row for each name. `classes` are the user's, and come first."""

    def described(name: str) -> VehicleType:
        base = name.partition("@")[0]  # a type that was changed for one vehicle is `<type>@<vehicle>`
        named = _NAMED_AFTER_VCLASS.search(base)
        kind, length, width = defined.get(
            base, (CLASS_CODES[_VCLASSES[named[1].lower()][0]] if named else None, None, None)
        )
        return CLASS_CODES[classes[base]] if base in classes else kind, length, width

    return pl.DataFrame([(name, *described(name)) for name in names], _SCHEMA, orient="row")


def _class_and_size(attributes: dict[str, str]) -> VehicleType:
    kind, *usual = _VCLASSES.get(attributes.get("vClass", ""), _VCLASSES["passenger"])
    length, width = (
        float(attributes[name]) if name in attributes else size
        for name, size in zip(("length", "width"), usual, strict=True)
    )
    return CLASS_CODES[kind], length, width
