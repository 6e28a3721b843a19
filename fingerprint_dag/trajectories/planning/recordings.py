"""Which rows of which files make up each recording. This works on reports alone."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import PurePath
from zoneinfo import ZoneInfo

from pydantic import BaseModel

from fingerprint_dag.settings.reading import SourceSettings
from fingerprint_dag.sources.formats.highd import scene_site
from fingerprint_dag.sources.formats.ngsim_clock import FRAME_MS
from fingerprint_dag.sources.formats.sites import UNKNOWN_SITE
from fingerprint_dag.sources.report import Clock, Conventions, Finding, Part, SourceReport
from fingerprint_dag.trajectories.planning.naming import (
    Origin,
    facts_in_name,
    plainest,
    recording_names,
    shortest_endings,
)

# NGSIM's periods begin 14 minutes or more apart. A clock that drifts moves frame 0 by seconds.
_DRIFT_MS = 30_000
# Rows with no frame number are one recording until the road has been empty for this long.
_PAUSE_MS = 300_000

PartKey = tuple[str, str]  # a file's digest and the name of a part of it


@dataclass(frozen=True)
class SourceFile:
    name: str
    digest: str
    report: SourceReport


class RecordingPlan(BaseModel, frozen=True):
    """All that cleaning needs beside the rows. It changes only with the recording's own content and file names."""

    site: str
    name: str
    simulated: bool
    parts: list[PartKey]
    frame_shifts: list[int]  # for each part, what makes its frames the recording's
    conventions: Conventions
    clock_s: float | None = None
    epoch_s: float | None = None  # the Unix time of frame 0, where UTC is known
    dated: bool = False  # a clock says which rows belong to it
    numbered: bool = True  # its frames are the source's own
    origins: list[Origin] = []  # for each part, what its file's name says
    attributes: list[str] = []  # those that the settings ask for
    findings: list[Finding] = []  # what the names of its files give reason to say


@dataclass(frozen=True)
class _Piece:
    """A part that has a clock."""

    digest: str
    part: Part
    clock: Clock

    @property
    def span_ms(self) -> tuple[int, int]:
        origin = self.clock.origin_ms
        return origin + FRAME_MS * self.part.first_frame, origin + FRAME_MS * self.part.last_frame


def plan_recordings(files: Sequence[SourceFile], settings: SourceSettings) -> list[RecordingPlan]:
    """The recordings in the files, ordered by site and name."""
    copies: dict[str, list[SourceFile]] = defaultdict(list)
    for file in files:
        copies[file.digest].append(file)
    parts = {(digest, part.name): part for digest in sorted(copies) for part in copies[digest][0].report.parts}
    file_paths = {digest: plainest(PurePath(file.name) for file in same) for digest, same in copies.items()}
    paths = {key: file_paths[key[0]] / part.member for key, part in parts.items()}
    labels = shortest_endings(paths.values())
    plans, undated = _dated_plans(parts)
    firsts = [min(keys, key=lambda key: (len(paths[key].name), paths[key])) for keys in undated]
    names = recording_names([(paths[key], parts[key]) for key in firsts])
    for keys, first, name in zip(undated, firsts, names, strict=True):
        plans.append(_undated_plan([first, *sorted(set(keys) - {first})], parts[first], paths[first], name))

    def described(plan: RecordingPlan) -> RecordingPlan:
        found = (paths[key] for key in plan.parts)
        origins = [Origin(file=labels[path], facts=facts_in_name(path, settings.name_pattern)) for path in found]
        return plan.model_copy(update={"origins": origins, "attributes": settings.attributes})

    return list(_uniquely_named(list(map(described, plans))))


def _dated_plans(parts: dict[PartKey, Part]) -> tuple[list[RecordingPlan], list[list[PartKey]]]:
    """The recordings that a clock holds together, and the other parts, each with its copies."""
    by_site: dict[str, list[_Piece]] = defaultdict(list)
    for (digest, _), part in parts.items():
        if part.clock:
            by_site[part.site].append(_Piece(digest, part, part.clock))
    plans = [_dated_plan(group) for pieces in by_site.values() for group in _recordings(pieces)]
    plans_of_table: dict[tuple[str, int], set[int]] = defaultdict(set)
    for index, plan in enumerate(plans):
        for key in plan.parts:
            plans_of_table[key[0], parts[key].table].add(index)
    undated: dict[object, list[PartKey]] = defaultdict(list)
    for key, part in parts.items():
        if part.clock:
            continue
        # Rows whose clock cell is empty belong with the rest of their table, if that is one recording.
        homes = [
            index for index in plans_of_table[key[0], part.table] if part.site in (plans[index].site, UNKNOWN_SITE)
        ]
        if len(homes) == 1 and (home := plans[homes[0]]).numbered:
            plans[homes[0]] = home.model_copy(
                update={"parts": [*home.parts, key], "frame_shifts": [*home.frame_shifts, 0]}
            )
        elif part.conventions.cleaned:
            undated[part.site, part.run].append(key)
        else:
            # A file beside its own archive would count twice, and be both trained and tested on.
            undated[part.site, part.conventions, part.run, part.rows, part.checksum].append(key)
    return plans, list(undated.values())


def _recordings(pieces: list[_Piece]) -> list[list[_Piece]]:
    origins = [(piece.clock.origin_ms, piece.clock.last_origin_ms, piece) for piece in pieces if piece.clock.numbered]
    numbered = _chains(origins, _DRIFT_MS)
    spans = [(min(p.span_ms[0] for p in group), max(p.span_ms[1] for p in group)) for group in numbered]
    counted = []
    for piece in (piece for piece in pieces if not piece.clock.numbered):
        first, last = piece.span_ms
        homes = [
            index for index, (start, end) in enumerate(spans) if start - _DRIFT_MS <= first and last <= end + _DRIFT_MS
        ]
        if len(homes) == 1:
            numbered[homes[0]].append(piece)
        else:
            counted.append((first, last, piece))
    return numbered + _chains(counted, _PAUSE_MS)


def _chains(ranges: list[tuple[int, int, _Piece]], reach: int) -> list[list[_Piece]]:
    """The pieces, grouped where their ranges come within `reach` of each other."""
    chains: list[list[_Piece]] = []
    end = 0
    for first, last, piece in sorted(ranges, key=lambda item: item[:2]):
        if not chains or first > end + reach:
            chains.append([])
        chains[-1].append(piece)
        end = max(end, last)
    return chains


def _dated_plan(pieces: list[_Piece]) -> RecordingPlan:
    first = pieces[0]
    origin_ms = first.clock.origin_ms if first.clock.numbered else first.span_ms[0] - FRAME_MS
    start = datetime.fromtimestamp(origin_ms / 1000, ZoneInfo(first.clock.zone or "UTC"))
    midnight = start.replace(hour=0, minute=0, second=0, microsecond=0)
    return RecordingPlan(
        site=first.part.site,
        name=start.strftime("%Y-%m-%d %H:%M:%S") + ("" if first.clock.zone else " UTC"),
        simulated=first.part.conventions.simulated,
        parts=[(piece.digest, piece.part.name) for piece in pieces],
        frame_shifts=[
            0 if piece.clock.numbered else round((piece.clock.origin_ms - origin_ms) / FRAME_MS) for piece in pieces
        ],
        conventions=first.part.conventions,
        clock_s=(start - midnight).total_seconds() if first.clock.zone else None,
        epoch_s=origin_ms / 1000,
        dated=True,
        numbered=first.clock.numbered,
    )


def _undated_plan(copies: list[PartKey], part: Part, path: PurePath, name: str) -> RecordingPlan:
    site = scene_site(path, part.conventions)
    return RecordingPlan(
        site=site or part.site,
        name=name,
        simulated=part.conventions.simulated,
        parts=copies,
        frame_shifts=[0] * len(copies),
        conventions=part.conventions.model_copy(update={"stand_in_site": False}) if site else part.conventions,
        clock_s=part.conventions.clock_s,
        epoch_s=part.conventions.epoch_s,
    )


def _uniquely_named(plans: list[RecordingPlan]) -> Iterator[RecordingPlan]:
    """Local times repeat when the clocks go back, and a file may be called anything."""
    taken, uses = {(plan.site, plan.name) for plan in plans}, Counter[tuple[str, str]]()
    for plan in sorted(plans, key=lambda plan: (plan.site, plan.name, not plan.numbered)):
        key = plan.site, plan.name
        uses[key] += 1
        while uses[key] > 1 and (plan.site, f"{plan.name} ({uses[key]})") in taken:
            uses[key] += 1
        yield plan if uses[key] == 1 else plan.model_copy(update={"name": f"{plan.name} ({uses[key]})"})
