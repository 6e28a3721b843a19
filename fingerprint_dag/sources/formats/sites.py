"""NGSIM's sites."""

import unicodedata
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

from fingerprint_dag.schema import SIMULATED_SITE

UNKNOWN_SITE = "unknown"
_PACIFIC = "America/Los_Angeles"
# On the arterials: the codes of lanes that only turning traffic uses, and the codes that stand for no lane.
TURN_BAYS = (11, 12, 31, 101)
JUNCTIONS = (0, 9999)


@dataclass(frozen=True)
class Site:
    day: date | None
    ramp_lanes: tuple[int, ...]
    zone: str = _PACIFIC
    arterial: bool = False


SITES = {
    "us-101": Site(date(2005, 6, 15), (7, 8)),
    "i-80": Site(date(2005, 4, 13), (7,)),
    "lankershim": Site(date(2005, 6, 16), TURN_BAYS, arterial=True),
    # It lies in Atlanta, but its clock gives the documented periods only when read as Pacific time.
    "peachtree": Site(date(2006, 11, 8), TURN_BAYS, arterial=True),
    SIMULATED_SITE: Site(None, (7, 8)),
}


def site_name(location: str) -> str:
    """One spelling for each known site, so that `US101` and `us-101` meet."""
    tidy = "".join(filter(str.isprintable, " ".join(unicodedata.normalize("NFC", location).split())))
    plain = "".join(filter(str.isalnum, location.lower()))
    return next((name for name in SITES if name.replace("-", "") == plain), tidy)


def place_name(site: str, recording: str) -> str:
    return recording if site == UNKNOWN_SITE else f"{site} {recording}"


def site_on(clock_ms: float) -> str | None:
    """The site that was recorded on the day of this time."""
    day = (datetime.fromtimestamp(clock_ms / 1000, UTC) - timedelta(hours=8)).date()
    return next((name for name, site in SITES.items() if site.day == day), None)
