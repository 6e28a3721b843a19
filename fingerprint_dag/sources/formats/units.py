"""Units as column names and settings spell them, each with its size in SI units."""

import re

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
}
ACCELERATION = {
    **dict.fromkeys(("m/s2", "m/s²", "m/s^2", "mps2"), 1.0),
    **dict.fromkeys(("ft/s2", "ft/s²", "ft/s^2"), METRES_PER_FOOT),
    "g": 9.80665,
}
TIME = {"s": 1.0, "sec": 1.0, "ms": 0.001}
_LAST_WORD = re.compile(r"[\s_(\[]([^\s_(\[)\]]+)[)\]\s]*$")


def stated_size(column: str, units: dict[str, float]) -> float | None:
    """The size of the unit that ends a name such as `speed (km/h)` or `gap_ft`."""
    word = _LAST_WORD.search(column[-40:].lower())
    return units.get(word[1]) if word else None
