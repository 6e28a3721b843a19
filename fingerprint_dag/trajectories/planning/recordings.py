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
    NamePattern,
    PartSource,
    Trail,
    are_copies,
    copy_findings,
    identical_files,
    plainness,
    recording_names,
    shortest_endings,
    trail_to,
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
    origins: list[PartSource] = []  # for each part, what its file's name says
    attributes: list[str] = []  # those that the settings ask for
    findings: list[Finding] = []  # what the names of its files give reason to say


@dataclass(frozen=True)
class _DatedPart:
    """A part that has a clock."""

    digest: str
    part: Part
    clock: Clock

    @property
    def span_ms(self) -> tuple[int, int]:
        origin = self.clock.origin_ms
        return origin + FRAME_MS * self.part.first_frame, origin + FRAME_MS * self.part.last_frame


def plan_recordings(files: Sequence[SourceFile], settings: SourceSettings) -> list[RecordingPlan]:
    """The recordings in the files, ordered by site and name. Give a file once for each name that it has."""
    names: dict[str, list[Trail]] = defaultdict(list)
    reports = {file.digest: file.report for file in files}
    for file in files:
        names[file.digest].append(trail_to(file.name))
    parts = {(digest, part.name): part for digest in sorted(reports) for part in reports[digest].parts}
    all_trails = {key: [name + trail_to(part.member) for name in names[key[0]]] for key, part in parts.items()}
    trails = {key: min(names[key[0]], key=plainness) + trail_to(part.member) for key, part in parts.items()}
    labels, pattern = shortest_endings(trails.values()), NamePattern(settings.name_pattern, set(trails.values()))
    plans, undated = _dated_plans(parts)
    undated = [sorted(keys, key=lambda key: (plainness(trails[key]), key)) for keys in undated]
    firsts = [(trails[keys[0]], parts[keys[0]]) for keys in undated]
    for keys, (trail, part), name in zip(undated, firsts, recording_names(firsts), strict=True):
        plans.append(_undated_plan(keys, part, trail, name))
    clashes = []

    def described(plan: RecordingPlan) -> RecordingPlan:
        origins = [PartSource(file=labels[trails[key]], facts=pattern.facts(trails[key])) for key in plan.parts]
        findings = pattern.findings(trails[plan.parts[0]])
        if not plan.dated and len(copies := [trail for key in plan.parts for trail in all_trails[key]]) > 1:
            # Exports that overlap share some trips, whatever they are called.
            first, trip = parts[plan.parts[0]], plan.conventions.trip
            is_whole_file = len(plan.parts) == 1 or not (first.run or first.trip)
            if not are_copies(copies, pattern, by_file_name=trip and is_whole_file):
                clashes.append(copies)
            findings += copy_findings(copies) if trip else []
        return plan.model_copy(update={"origins": origins, "attributes": settings.attributes, "findings": findings})

    plans = list(map(described, plans))
    if clashes:
        raise identical_files(clashes)
    return list(_uniquely_named(plans))


def _dated_plans(parts: dict[PartKey, Part]) -> tuple[list[RecordingPlan], list[list[PartKey]]]:
    """The recordings that a clock holds together, and the other parts, each with its copies."""
    by_site: dict[str, list[_DatedPart]] = defaultdict(list)
    for (digest, _), part in parts.items():
        if part.clock:
            by_site[part.site].append(_DatedPart(digest, part, part.clock))
    plans = [_dated_plan(group) for dated in by_site.values() for group in _recordings(dated)]
    plans_of_table: dict[tuple[str, int], set[int]] = defaultdict(set)
    for index, plan in enumerate(plans):
        for key in plan.parts:
            plans_of_table[key[0], parts[key].table].add(index)
    undated: dict[object, list[PartKey]] = defaultdict(list)
    for key, part in parts.items():
        if part.clock:
            continue
        # Rows whose clock cell is empty belong with the rest of their table, if that is one recording.
        owners = [
            index for index in plans_of_table[key[0], part.table] if part.site in (plans[index].site, UNKNOWN_SITE)
        ]
        if len(owners) == 1 and (owner := plans[owners[0]]).numbered:
            plans[owners[0]] = owner.model_copy(
                update={"parts": [*owner.parts, key], "frame_shifts": [*owner.frame_shifts, 0]}
            )
        elif part.conventions.cleaned:
            undated[part.site, part.run].append(key)
        else:
            # A file beside its own archive would count twice, and be both trained and tested on.
            undated[part.site, part.conventions, part.run, part.rows, part.checksum].append(key)
    return plans, list(undated.values())


def _recordings(dated: list[_DatedPart]) -> list[list[_DatedPart]]:
    origins = [(each.clock.origin_ms, each.clock.last_origin_ms, each) for each in dated if each.clock.numbered]
    numbered = _chains(origins, _DRIFT_MS)
    spans = [(min(p.span_ms[0] for p in group), max(p.span_ms[1] for p in group)) for group in numbered]
    counted = []
    for each in (each for each in dated if not each.clock.numbered):
        first, last = each.span_ms
        owners = [
            index for index, (start, end) in enumerate(spans) if start - _DRIFT_MS <= first and last <= end + _DRIFT_MS
        ]
        if len(owners) == 1:
            numbered[owners[0]].append(each)
        else:
            counted.append((first, last, each))
    return numbered + _chains(counted, _PAUSE_MS)


def _chains(ranges: list[tuple[int, int, _DatedPart]], reach: int) -> list[list[_DatedPart]]:
    """The parts, grouped where their ranges come within `reach` of each other."""
    chains: list[list[_DatedPart]] = []
    end = 0
    for first, last, each in sorted(ranges, key=lambda item: item[:2]):
        if not chains or first > end + reach:
            chains.append([])
        chains[-1].append(each)
        end = max(end, last)
    return chains


def _dated_plan(dated: list[_DatedPart]) -> RecordingPlan:
    first = dated[0]
    origin_ms = first.clock.origin_ms if first.clock.numbered else first.span_ms[0] - FRAME_MS
    start = datetime.fromtimestamp(origin_ms / 1000, ZoneInfo(first.clock.zone or "UTC"))
    midnight = start.replace(hour=0, minute=0, second=0, microsecond=0)
    return RecordingPlan(
        site=first.part.site,
        name=start.strftime("%Y-%m-%d %H:%M:%S") + ("" if first.clock.zone else " UTC"),
        simulated=first.part.conventions.simulated,
        parts=[(each.digest, each.part.name) for each in dated],
        frame_shifts=[
            0 if each.clock.numbered else round((each.clock.origin_ms - origin_ms) / FRAME_MS) for each in dated
        ],
        conventions=first.part.conventions,
        clock_s=(start - midnight).total_seconds() if first.clock.zone else None,
        epoch_s=origin_ms / 1000,
        dated=True,
        numbered=first.clock.numbered,
    )


def _undated_plan(copies: list[PartKey], part: Part, trail: Trail, name: str) -> RecordingPlan:
    site = scene_site(PurePath(*trail), part.conventions) if part.conventions.stand_in_site else None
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
