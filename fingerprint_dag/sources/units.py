"""Units as column names, cells and settings spell them, each with its size in SI units."""

import math
import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache

from fingerprint_dag.schema import METRES_PER_FOOT

Units = Mapping[str, float]


def _spelt(sizes: Units) -> dict[str, float]:
    return {name: size for names, size in sizes.items() for name in names.split()}


def _per(amounts: Units, times: Units) -> dict[str, float]:
    return {f"{amount}/{time}": size / lasts for amount, size in amounts.items() for time, lasts in times.items()}


_SECOND = _spelt({"s sec secs second seconds": 1.0})
_LONG_TIMES = _spelt({"min minute minutes": 60.0, "h hr hrs hour hours std u": 3600.0})
_KNOT = 1852 / 3600
_DEGREE = math.pi / 180

TIME = {
    **_SECOND,
    **_spelt({"ms msec millis millisecond milliseconds": 1e-3, "us μs usec micros microseconds": 1e-6}),
    **_spelt({"ns nsec nanos nanoseconds": 1e-9, "min minute minutes": 60.0, "h hr hrs hour hours": 3600.0}),
}
LENGTH = {
    **_spelt({"m meter meters metre metres": 1.0, "km kms kilometer kilometers kilometre kilometres": 1000.0}),
    **_spelt({"dm": 0.1, "cm": 0.01, "mm": 0.001, "in inch inches": 0.0254, "ft foot feet": METRES_PER_FOOT}),
    **_spelt({"yd yds yard yards": 0.9144, "mi mile miles": 1609.344}),
}
SPEED = {
    **_per(LENGTH, _SECOND | _LONG_TIMES),
    **_spelt({"mps ms": 1.0, "kmh kph kmph kmhr км/ч": 1 / 3.6, "fps ftps": METRES_PER_FOOT}),
    # Nobody drives in metres an hour.
    **_spelt({"mph m/h": 0.44704, "knots knot kn kt kts": _KNOT}),
}
ACCELERATION = {
    **_per(SPEED, _SECOND),
    **_per(LENGTH, _spelt({"s2 s/2 ss sec2 second2 second/squared": 1.0})),
    **_spelt({"mps2 ms2 mpss mss": 1.0, "fps2": METRES_PER_FOOT, "g gs": 9.80665, "mg": 0.00980665}),
}
ANGLE = _spelt({"deg degree degrees °": _DEGREE, "rad radian radians": 1.0})
TURN_RATE = {**ANGLE, **_per(ANGLE, _SECOND), **_spelt({"dps degps degs": _DEGREE, "radps rads": 1.0})}
SHARE = _spelt({"% pct percent": 0.01})
# In degrees, which is how parts hold latitude and longitude.
COORDINATE = {name: size / _DEGREE for name, size in ANGLE.items()} | _spelt(
    {"min minutes arcmin": 1 / 60, "semicircles": 180 / 2**31, "e7": 1e-7}
)
_KNOWN = {*TIME, *LENGTH, *SPEED, *ACCELERATION, *TURN_RATE, *SHARE, *COORDINATE, "kg", "rpm", "hz", "v", "mv"}

_BRACKETS = re.compile(r"[(\[]([^()\[\]]*)[)\]]")
_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|(?i:(?<=speed)|(?<=velocity))(?=\w)")
_POWER = re.compile(r"(?<=[sh])\^?[-−]?(?:1|(2))\b")
_WORD = re.compile(r"[^\W_]+|[°%]")


def spelling(unit: str) -> str:
    """The key of a unit in these tables: `m/s` for `m per s`, `M_S` and `m s-1`."""
    return "/".join(_words(unit))


@lru_cache(maxsize=1024)
def bracketed_unit(column: str) -> str | None:
    """The unit in `speed (km/h)`, known or not. The `(OBD)` of `speed (OBD)` is none."""
    for text in reversed(_BRACKETS.findall(column[-200:])):
        words = _words(text)
        known = next((unit for unit in _endings(words) if unit in _KNOWN), None)
        if "/" in text or known:
            return known if known and not any(word[0].isdigit() for word in words[:-1]) else text
    return None


def stated_size(column: str, units: Units) -> float | None:
    """The size of the one of `units` that a name such as `speed (km/h)`, `SpeedKmh` or `gap_ft` states."""
    return next((units[unit] for unit in _possible_units(column) if unit in units), None)


@lru_cache(maxsize=1024)
def without_unit(column: str) -> str:
    """The letters and digits of a name, in lower case, without its brackets and the unit that ends it."""
    words = _words(_BRACKETS.sub("", column[:200]))
    unit_starts = (start for start, unit in enumerate(_endings(words)) if start and unit in _KNOWN - {"min"})
    return "".join(words[: next(unit_starts, len(words))])


def is_unit(cell: str) -> bool:
    return spelling(cell[:40]) in _KNOWN


@lru_cache(maxsize=1024)
def _possible_units(column: str) -> list[str]:
    if unit := bracketed_unit(column):
        return [unit]
    words = _words(_BRACKETS.sub("", column[-200:]))
    # Only the units of speed are unlike other words, and so may stand anywhere, as in `speed_kmh_gps`.
    anywhere = (unit for end in range(len(words), 0, -1) for unit in _endings(words[:end]))
    return [*_endings(words)[1:], *(unit for unit in anywhere if unit in SPEED and unit not in TIME)]


def _endings(words: list[str]) -> list[str]:
    return ["/".join(words[start:]) for start in range(len(words))]


def _words(text: str) -> list[str]:
    plain = _WORD_BREAK.sub(" ", unicodedata.normalize("NFKC", text.replace("Â", ""))).lower()
    return [word for word in _WORD.findall(_POWER.sub(r"\1", plain)) if word not in ("per", "p")]
