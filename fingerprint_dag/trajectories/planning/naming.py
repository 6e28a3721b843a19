"""What the names of files and folders say. Parsing never sees them, so a renamed file is not parsed again."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import PurePath

from pydantic import BaseModel

from fingerprint_dag.settings.reading import NAME_FIELD
from fingerprint_dag.sources.report import Part

_EXTENSION = re.compile(r"(?<=[^/])(\.(csv|tsv|txt|dat|xml|fzp|parquet|pq|xlsx|zip))?(\.gz)?$", re.I)


class Origin(BaseModel, frozen=True):
    """The file that a part comes from."""

    file: str  # its name, after as many of its folders as tell it from the others
    facts: dict[str, str | None] = {}  # the fields of `name_pattern`, all null if it does not fit


def plainest(paths: Iterable[PurePath]) -> PurePath:
    """Among copies, `trip.csv` and not `trip (1).csv`."""
    return min(paths, key=lambda path: (len(path.name), path))


def shortest_endings(paths: Iterable[PurePath]) -> dict[PurePath, str]:
    """For each path, the fewest of its last components that no other path ends in."""
    endings: dict[PurePath, str] = {}
    undecided, depth = set(paths), 1
    while undecided:
        uses = Counter(path.parts[-depth:] for path in undecided)
        decided = {path for path in undecided if uses[path.parts[-depth:]] == 1 or depth >= len(path.parts)}
        endings |= {path: "/".join(path.parts[-depth:]).lstrip("/") for path in decided}
        undecided, depth = undecided - decided, depth + 1
    return endings


def recording_names(parts: Sequence[tuple[PurePath, Part]]) -> list[str]:
    """Each part's file name without its extension, then its sheet and run if the file has several."""
    bare = {path: PurePath(_without_extension(path)) for path, _ in parts}
    uses = Counter(bare.values())
    stems = {path: stem if uses[stem] == 1 else path for path, stem in bare.items()}
    endings = shortest_endings(stems.values())
    sheets, runs = defaultdict(set), defaultdict(set)
    for path, part in parts:
        sheets[path].add(part.sheet)
        runs[path].add(part.run)

    def name(path: PurePath, part: Part) -> str:
        if part.conventions.cleaned:
            return part.run
        sheet = f" {part.sheet}" if len(sheets[path]) > 1 else ""
        run = f" run {part.run}" if part.run and len(runs[path]) > 1 else ""
        return endings[stems[path]] + sheet + run

    return [name(path, part) for path, part in parts]


def facts_in_name(path: PurePath, pattern: str | None) -> dict[str, str | None]:
    if not pattern:
        return {}
    names = NAME_FIELD.findall(pattern)
    ending = "/".join(_without_extension(path).split("/")[-1 - pattern.count("/") :])
    match = _compiled(pattern).fullmatch(ending)
    return dict(zip(names, match.groups(), strict=True)) if match else dict.fromkeys(names)


@lru_cache(maxsize=8)
def _compiled(pattern: str) -> re.Pattern[str]:
    between_fields = NAME_FIELD.split(_EXTENSION.sub("", pattern, count=1))[::2]
    return re.compile("([^/]+?)".join(re.escape(text).replace(r"\*", "[^/]*") for text in between_fields), re.I)


def _without_extension(path: PurePath) -> str:
    return _EXTENSION.sub("", path.as_posix(), count=1)
