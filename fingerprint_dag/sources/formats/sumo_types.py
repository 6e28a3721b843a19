"""What only SUMO's route files say: the classes and sizes of vehicle types, and whether all of them are recorded."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

import polars as pl

from fingerprint_dag.sources.decoding.markup import elements
from fingerprint_dag.sources.files import sumo_routes
from fingerprint_dag.sources.layout import MatchedTable
from fingerprint_dag.sources.parts import CLASS_CODES, BadContentError


class VehicleType(NamedTuple):
    kind: str | None = None  # our class
    length_m: float | None = None
    width_m: float | None = None


# SUMO's defaults for each vClass. Those that are not listed are sized like a car.
_VCLASSES = {
    "passenger": VehicleType("car", 5.0, 1.8),
    "delivery": VehicleType("truck", 6.5, 2.16),
    "emergency": VehicleType("truck", 6.5, 2.16),
    "truck": VehicleType("truck", 7.1, 2.4),
    "trailer": VehicleType("truck", 16.5, 2.55),
    "bus": VehicleType("truck", 12.0, 2.5),
    "coach": VehicleType("truck", 14.0, 2.6),
    "tram": VehicleType("truck", 22.0, 2.4),
    "motorcycle": VehicleType("motorcycle", 2.2, 0.9),
    "moped": VehicleType("motorcycle", 2.1, 0.78),
    "bicycle": VehicleType("other", 1.6, 0.65),
    "scooter": VehicleType("other", 1.2, 0.5),
    **dict.fromkeys(("pedestrian", "wheelchair", "container", "ship", "aircraft", "drone"), VehicleType("other")),
    **dict.fromkeys(("rail", "rail_urban", "rail_electric", "rail_fast", "subway", "cable_car"), VehicleType("other")),
}
# Names that SUMO has given up, but still reads.
_OLD_VCLASSES = {
    "public_transport": "bus",
    "public_emergency": "emergency",
    "transport": "truck",
    "lightrail": "tram",
    "cityrail": "rail_urban",
    "rail_slow": "rail",
}
_BUILT_IN = {
    "DEFAULT_VEHTYPE": "passenger",
    "DEFAULT_TAXITYPE": "passenger",
    "DEFAULT_BIKETYPE": "bicycle",
    "DEFAULT_RAILTYPE": "rail",
    "DEFAULT_PEDTYPE": "pedestrian",
    "DEFAULT_CONTAINERTYPE": "container",
}
# osmWebWizard and randomTrips name a type after its vClass, as in `bike_bicycle`.
_NAMED_AFTER_VCLASS = re.compile(rf"(?:^|_)({'|'.join(_VCLASSES)})$", re.I)
_SCHEMA = pl.Schema({"type": pl.String(), "class": pl.Int8(), "length": pl.Float32(), "width": pl.Float32()})


class _Definition(NamedTuple):
    """What a `vType` element itself says."""

    vclass: str
    parent: str | None = None
    length_m: float | None = None
    width_m: float | None = None

    @classmethod
    def of(cls, attributes: Mapping[str, str]) -> "_Definition":
        length, width = (float(attributes[name]) if name in attributes else None for name in ("length", "width"))
        vclass = attributes.get("vClass", "")
        return cls(_OLD_VCLASSES.get(vclass, vclass), attributes.get("refId"), length, width)

    def resolved(self, types: Mapping[str, VehicleType]) -> VehicleType:
        """As in SUMO, a type with a `refId` keeps its parent's size even if it names another vClass."""
        usual = _VCLASSES.get(self.vclass, _VCLASSES["passenger"])
        base = types.get(self.parent, VehicleType()) if self.parent else usual
        kind = usual.kind if self.vclass else base.kind
        return VehicleType(kind, self.length_m or base.length_m, self.width_m or base.width_m)


@dataclass(frozen=True)
class RouteFiles:
    types: dict[str, VehicleType]  # one that they define in two ways is unknown
    sampled: bool  # they keep some vehicles out of the output

    @classmethod
    def beside(cls, source: MatchedTable) -> "RouteFiles":
        companions, sampled = source.companions(), False
        defined: dict[str, set[_Definition]] = {}
        for name in sumo_routes(companions):
            try:
                for tag, attributes in elements(companions[name].gunzipped()):
                    if tag == "vType":
                        defined.setdefault(attributes.get("id", ""), set()).add(_Definition.of(attributes))
                    elif tag == "param":
                        sampled |= leaves_vehicles_out(attributes.get("key", ""), attributes.get("value", ""))
            except (BadContentError, ValueError) as refusal:
                raise BadContentError(f"its route file {name!r} cannot be used: {refusal}") from None
        types, ambiguous = _resolved({name: {_Definition(vclass)} for name, vclass in _BUILT_IN.items()} | defined)
        note = "The route files in this folder define a vehicle type in two ways, so its size and class are unknown."
        source.out.count("vehicle_types_ambiguous", ambiguous, note)
        return cls(dict(sorted(types.items())), sampled)

    def type_table(self, names: Iterable[str], classes: Mapping[str, str]) -> pl.DataFrame:
        """A row for each name. `classes` are the user's, and come first."""

        def described(name: str) -> tuple[str, int | None, float | None, float | None]:
            base = name.partition("@")[0]  # a type that was changed for one vehicle is `<type>@<vehicle>`
            named = _NAMED_AFTER_VCLASS.search(base)
            found = self.types.get(base, VehicleType(_VCLASSES[named[1].lower()].kind if named else None))
            return name, CLASS_CODES.get(classes.get(base) or found.kind or ""), found.length_m, found.width_m

        return pl.DataFrame(list(map(described, names)), _SCHEMA, orient="row")


def leaves_vehicles_out(option: str, value: str) -> bool:
    """Whether an option of SUMO, or a parameter of a vehicle or a type, keeps vehicles out of the output."""
    if option == "has.fcd.device":
        return value.lower() in ("false", "f", "no", "off", "0", "-")
    return option == "device.fcd.explicit" or (option == "device.fcd.probability" and 0 <= float(value) < 1)


def _resolved(defined: Mapping[str, set[_Definition]]) -> tuple[dict[str, VehicleType], int]:
    """Each type after its parent, which may be in another file; and how many are ambiguous."""
    parents = {name: {way.parent for way in ways if way.parent in defined} for name, ways in defined.items()}
    try:
        order = [name for name in TopologicalSorter(parents).static_order() if name]
    except CycleError as cycle:
        name = cycle.args[1][0][:40]
        raise BadContentError(f"in its route files, the type {name!r} inherits from itself. Check `refId`.") from None
    types: dict[str, VehicleType] = {}
    ambiguous = 0
    for name in order:
        ways = {definition.resolved(types) for definition in defined[name]}
        ambiguous += len(ways) > 1
        types[name] = ways.pop() if len(ways) == 1 else VehicleType()
    return types, ambiguous
