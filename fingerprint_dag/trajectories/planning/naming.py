"""What the names of files and folders say. Parsing never sees them, so a renamed file is not parsed again."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import PurePath

from pydantic import BaseModel

from fingerprint_dag.errors import InputError
from fingerprint_dag.settings.reading import NAME_FIELD
from fingerprint_dag.sources.report import Finding, Part

Route = tuple[str, ...]  # the folders, archives and file that lead to a table

_EXTENSION = re.compile(r"(?<=[^/])(\.(csv|tsv|txt|dat|log|xml|gpx|nmea|fzp|parquet|pq|xlsx|zip))?(\.gz)?$", re.I)
# What browsers and file managers add to the name of a copy.
_COPY_MARK = re.compile(r"^copy of |( ?\(\d+\)|( -)? \(?(copy|kopie|copie|copia)( \d+)?\)?)+$", re.I)
_COUNTED_ONCE = Finding(
    measure="copies_counted_once", value=1, note="The same trip lies in several folders, and was counted once."
)
_ANOTHER_DEPTH = Finding(
    measure="name_pattern_elsewhere",
    value=1,
    note="name_pattern matches these files below another folder than the rest, so it may take the wrong folder for a "
    "field. Check their `driver`, and move the files or lengthen the pattern.",
)


class PartSource(BaseModel, frozen=True):
    """The file that a part comes from."""

    file: str  # its name, after as many of its folders as tell it from the others
    facts: dict[str, str | None] = {}  # the fields of `name_pattern`, all null if it does not fit


def route_to(path: str) -> Route:
    """In Unicode's normal form, since macOS and Windows spell an accent differently."""
    return PurePath(unicodedata.normalize("NFC", path)).parts if path else ()


def plainness(route: Route) -> tuple[int, Route]:
    """Among copies, `trip.csv` comes before `trip (1).csv`."""
    return len(route[-1]), route


def shortest_endings(routes: Iterable[Route]) -> dict[Route, str]:
    """For each route, the fewest of its last components that no other ends in."""
    endings: dict[Route, str] = {}
    undecided, depth = set(routes), 1
    while undecided:
        uses = Counter(route[-depth:] for route in undecided)
        decided = {route for route in undecided if uses[route[-depth:]] == 1 or depth >= len(route)}
        endings |= {route: "/".join(route[-depth:]).lstrip("/") for route in decided}
        undecided, depth = undecided - decided, depth + 1
    return endings


def recording_names(parts: Sequence[tuple[Route, Part]]) -> list[str]:
    """Each part's file name without its extension, then its sheet, run and trip if the file has several."""
    bare = {route: (*route[:-1], _stem(route[-1])) for route, _ in parts}
    uses = Counter(bare.values())
    stems = {route: stem if uses[stem] == 1 else route for route, stem in bare.items()}
    endings = shortest_endings(stems.values())
    sheets, runs = defaultdict(set), defaultdict(set)
    for route, part in parts:
        sheets[route].add(part.sheet)
        runs[route].add(part.run)

    def name(route: Route, part: Part) -> str:
        if part.conventions.cleaned:
            return part.run
        sheet = f" {part.sheet}" if len(sheets[route]) > 1 else ""
        run = f" run {part.run}" if part.run and len(runs[route]) > 1 else ""
        return endings[stems[route]] + sheet + run + (f" trip {part.trip}" if part.trip else "")

    return [name(route, part) for route, part in parts]


class NamePattern:
    """The `name_pattern` setting, over all the files of a run."""

    def __init__(self, pattern: str | None, routes: Iterable[Route]) -> None:
        pattern = _stem(unicodedata.normalize("NFC", pattern or ""))
        between_fields = (re.escape(text).replace(r"\*", "[^/]*") for text in NAME_FIELD.split(pattern)[::2])
        self._fields, self._depth = NAME_FIELD.findall(pattern), 1 + pattern.count("/")
        self._expression = re.compile("([^/]+?)".join(between_fields), re.I)
        above = Counter(self._above(route) for route in routes if self._depth > 1 and self._match(_unpacked(route)))
        self._usual_above = min(above, key=lambda folders: (-above[folders], len(folders), folders), default=None)

    def facts(self, route: Route) -> dict[str, str | None]:
        match = self._fields and (self._match(_unpacked(route)) or self._match((*route[:-1], _stem(route[-1]))))
        return dict(zip(self._fields, match.groups(), strict=True)) if match else dict.fromkeys(self._fields)

    def findings(self, route: Route) -> list[Finding]:
        is_elsewhere = self._usual_above is not None and self._above(route) != self._usual_above
        return [_ANOTHER_DEPTH] if is_elsewhere and self._match(_unpacked(route)) else []

    def _match(self, route: Route) -> re.Match[str] | None:
        return self._expression.fullmatch("/".join(route[-self._depth :]))

    def _above(self, route: Route) -> Route:
        return _unpacked(route)[: -self._depth]


def are_copies(routes: Sequence[Route], pattern: NamePattern, by_file_name: bool) -> bool:
    """Whether the names of identical rows say that they are one thing. `by_file_name` is for whole trips."""
    originals = {(*route[:-1], _COPY_MARK.sub("", route[-1])) for route in map(_unpacked, routes)}
    facts = [pattern.facts(route) for route in originals]
    if not by_file_name:
        return len({each.get("driver") for each in facts} - {None}) <= 1
    known = {tuple(each.values()) for each in facts if None not in each.values()}
    return len(known) <= 1 and len({route[-1] for route in originals}) == 1


def copy_findings(routes: Sequence[Route]) -> list[Finding]:
    return [_COUNTED_ONCE] if len({_unpacked(route)[:-1] for route in routes}) > 1 else []


def identical_files(groups: Iterable[Sequence[Route]]) -> InputError:
    lines = sorted({" and ".join(str(PurePath(*route)) for route in sorted(group)) for group in groups})
    return InputError(
        "These files hold the same rows under different names, so one trip would count for two or a person would "
        "vanish. Remove or replace the wrong one:\n" + "\n".join(lines)
    )


def _unpacked(route: Route) -> Route:
    """Without extensions, as if each archive were a folder. One that only wraps a file of its own name is that file."""
    steps = [_stem(name) if name.lower().endswith(".zip") else name for name in route[:-1]] + [_stem(route[-1])]
    wraps = (index + 1 < len(route) and route[index] != name == steps[index + 1] for index, name in enumerate(steps))
    return tuple(name for name, is_wrapper in zip(steps, wraps, strict=True) if not is_wrapper)


@lru_cache(maxsize=1 << 16)
def _stem(name: str) -> str:
    return _EXTENSION.sub("", name, count=1)
