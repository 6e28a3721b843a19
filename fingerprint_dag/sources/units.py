"""Units as column names and settings spell them, each with its size in SI units."""

import re
from itertools import zip_longest

from fingerprint_dag.schema import METRES_PER_FOOT

LENGTH = {
    **dict.fromkeys(("m", "meter", "meters", "metre", "metres"), 1.0),
    **dict.fromkeys(("ft", "foot", "feet"), METRES_PER_FOOT),
    "cm": 0.01,
    "km": 1000.0,
}
SPEED = {
    **dict.fromkeys(("m/s", "mps"), 1.0),
    **dict.fromkeys(("km/h", "kmh", "kph", "kmph"), 1 / 3.6),
    **dict.fromkeys(("ft/s", "fps"), METRES_PER_FOOT),
    **dict.fromkeys(("mph", "mi/h"), 0.44704),
    "knots": 1852 / 3600,
}
ACCELERATION = {
    **dict.fromkeys(("m/s2", "m/s²", "m/s^2", "mps2"), 1.0),
    **dict.fromkeys(("ft/s2", "ft/s²", "ft/s^2"), METRES_PER_FOOT),
    "g": 9.80665,
}
TIME = {"s": 1.0, "sec": 1.0, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9}
_PER = re.compile(r"(?<![a-z])(km|m|ft)_(?:per_)?(h|s2?)$")
_LAST_WORD = re.compile(r"[\s_(\[]([^\s_(\[)\]]+)[)\]\s]*$")


def with_units(header: list[str], below: list[str]) -> list[str] | None:
    """The header as `speed [km/h]`, if the row below it is a row of units."""
    cells = [cell.strip(" ()[]") for cell in below]
    is_unit = (cell.lower() in LENGTH | SPEED | ACCELERATION | TIME for cell in cells)
    if not any(is_unit) or any(cell.lstrip("+-.")[:1].isdigit() for cell in cells):
        return None
    pairs = zip_longest(header, cells[: len(header)], fillvalue="")
    return [f"{name} [{unit}]" if unit and not name.endswith((")", "]")) else name for name, unit in pairs]


def stated_size(column: str, units: dict[str, float]) -> float | None:
    """The size of the unit that ends a name such as `speed (km/h)` or `gap_ft`."""
    word = _LAST_WORD.search(_PER.sub(r"\1/\2", column[-40:].lower()))
    return units.get(word[1]) if word else None
