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

Trail = tuple[str, ...]  # the folders, archives and file that lead to a table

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


def trail_to(path: str) -> Trail:
    """In Unicode's normal form, since macOS and Windows spell an accent differently."""
    return PurePath(unicodedata.normalize("NFC", path)).parts if path else ()


def plainness(trail: Trail) -> tuple[int, Trail]:
    """Among copies, `trip.csv` comes before `trip (1).csv`."""
    return len(trail[-1]), trail


def shortest_endings(trails: Iterable[Trail]) -> dict[Trail, str]:
    """For each trail, the fewest of its last components that no other ends in."""
    endings: dict[Trail, str] = {}
    undecided, depth = set(trails), 1
    while undecided:
        uses = Counter(trail[-depth:] for trail in undecided)
        decided = {trail for trail in undecided if uses[trail[-depth:]] == 1 or depth >= len(trail)}
        endings |= {trail: "/".join(trail[-depth:]).lstrip("/") for trail in decided}
        undecided, depth = undecided - decided, depth + 1
    return endings


def recording_names(parts: Sequence[tuple[Trail, Part]]) -> list[str]:
    """Each part's file name without its extension, then its sheet, run and trip if the file has several."""
    bare = {trail: (*trail[:-1], _stem(trail[-1])) for trail, _ in parts}
    uses = Counter(bare.values())
    stems = {trail: stem if uses[stem] == 1 else trail for trail, stem in bare.items()}
    endings = shortest_endings(stems.values())
    sheets, runs = defaultdict(set), defaultdict(set)
    for trail, part in parts:
        sheets[trail].add(part.sheet)
        runs[trail].add(part.run)

    def name(trail: Trail, part: Part) -> str:
        if part.conventions.cleaned:
            return part.run
        sheet = f" {part.sheet}" if len(sheets[trail]) > 1 else ""
        run = f" run {part.run}" if part.run and len(runs[trail]) > 1 else ""
        return endings[stems[trail]] + sheet + run + (f" trip {part.trip}" if part.trip else "")

    return [name(trail, part) for trail, part in parts]


class NamePattern:
    """The `name_pattern` setting, over all the files of a run."""

    def __init__(self, pattern: str | None, trails: Iterable[Trail]) -> None:
        pattern = _stem(unicodedata.normalize("NFC", pattern or ""))
        between_fields = (re.escape(text).replace(r"\*", "[^/]*") for text in NAME_FIELD.split(pattern)[::2])
        self._fields, self._depth = NAME_FIELD.findall(pattern), 1 + pattern.count("/")
        self._expression = re.compile("([^/]+?)".join(between_fields), re.I)
        above = Counter(self._above(trail) for trail in trails if self._depth > 1 and self._match(_unpacked(trail)))
        self._usual_above = min(above, key=lambda folders: (-above[folders], len(folders), folders), default=None)

    def facts(self, trail: Trail) -> dict[str, str | None]:
        match = self._fields and (self._match(_unpacked(trail)) or self._match((*trail[:-1], _stem(trail[-1]))))
        return dict(zip(self._fields, match.groups(), strict=True)) if match else dict.fromkeys(self._fields)

    def findings(self, trail: Trail) -> list[Finding]:
        is_elsewhere = self._usual_above is not None and self._above(trail) != self._usual_above
        return [_ANOTHER_DEPTH] if is_elsewhere and self._match(_unpacked(trail)) else []

    def _match(self, trail: Trail) -> re.Match[str] | None:
        return self._expression.fullmatch("/".join(trail[-self._depth :]))

    def _above(self, trail: Trail) -> Trail:
        return _unpacked(trail)[: -self._depth]


def named_driver(pattern: str | None, file: str, member: str) -> str | None:
    """Whom the name of a file, or of a member of that archive, gives as its driver."""
    return NamePattern(pattern, []).facts(trail_to(file) + trail_to(member)).get("driver")


def are_copies(trails: Sequence[Trail], pattern: NamePattern, by_file_name: bool) -> bool:
    """Whether the names of identical rows say that they are one thing. `by_file_name` is for whole trips."""
    originals = {(*trail[:-1], _COPY_MARK.sub("", trail[-1])) for trail in map(_unpacked, trails)}
    facts = [pattern.facts(trail) for trail in originals]
    if not by_file_name:
        return len({each.get("driver") for each in facts} - {None}) <= 1
    known = {tuple(each.values()) for each in facts if None not in each.values()}
    return len(known) <= 1 and len({trail[-1] for trail in originals}) == 1


def copy_findings(trails: Sequence[Trail]) -> list[Finding]:
    return [_COUNTED_ONCE] if len({_unpacked(trail)[:-1] for trail in trails}) > 1 else []


def identical_files(groups: Iterable[Sequence[Trail]]) -> InputError:
    lines = sorted({" and ".join(str(PurePath(*trail)) for trail in sorted(group)) for group in groups})
    return InputError(
        "These files hold the same rows under different names, so one trip would count for two or a person would "
        "vanish. Remove or replace the wrong one:\n" + "\n".join(lines)
    )


def _unpacked(trail: Trail) -> Trail:
    """Without extensions, as if each archive were a folder. One that only wraps a file of its own name is that file."""
    steps = [_stem(name) if name.lower().endswith(".zip") else name for name in trail[:-1]] + [_stem(trail[-1])]
    wraps = (index + 1 < len(trail) and trail[index] != name == steps[index + 1] for index, name in enumerate(steps))
    return tuple(name for name, is_wrapper in zip(steps, wraps, strict=True) if not is_wrapper)


@lru_cache(maxsize=1 << 16)
def _stem(name: str) -> str:
    return _EXTENSION.sub("", name, count=1)
