"""Which rows of which files make up each recording. This works on reports alone."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

from pydantic import BaseModel

from fingerprint_dag.sources.formats.ngsim_clock import FRAME_MS
from fingerprint_dag.sources.formats.sites import UNKNOWN_SITE
from fingerprint_dag.sources.report import Clock, Conventions, Part, SourceReport

# NGSIM's periods begin 14 minutes or more apart. A clock that drifts moves frame 0 by seconds.
_DRIFT_MS = 30_000
# Rows with no frame number are one recording until the road has been empty for this long.
_PAUSE_MS = 300_000


@dataclass(frozen=True)
class SourceFile:
    name: str
    digest: str
    report: SourceReport


class RecordingPlan(BaseModel, frozen=True):
    """All that cleaning needs beside the rows. It changes only when the recording's own content does."""

    site: str
    name: str
    simulated: bool
    parts: list[tuple[str, str]]  # a file's digest and the name of a part of it
    frame_shifts: list[int]  # for each part, what makes its frames the recording's
    conventions: Conventions
    clock_s: float | None = None
    dated: bool = False  # a clock says which rows belong to it
    numbered: bool = True  # its frames are the source's own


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


def plan_recordings(files: Sequence[SourceFile]) -> list[RecordingPlan]:
    """The recordings in the files, ordered by site and name."""
    by_site: dict[str, list[_Piece]] = defaultdict(list)
    clockless: list[tuple[str, Part]] = []
    for digest, report in sorted({file.digest: file.report for file in files}.items()):
        for part in report.parts:
            if part.clock:
                by_site[part.site].append(_Piece(digest, part, part.clock))
            else:
                clockless.append((digest, part))
    plans = [_dated_plan(group) for pieces in by_site.values() for group in _recordings(pieces)]
    undated: dict[object, list[tuple[str, Part]]] = defaultdict(list)
    for digest, part in clockless:
        # Rows whose clock cell is empty belong with the rest of their table, if that is one recording.
        homes = [
            index
            for index, plan in enumerate(plans)
            if any(other == digest and name.startswith(f"{part.recording} ") for other, name in plan.parts)
            and (plan.site == part.site or part.site == UNKNOWN_SITE)
        ]
        if len(homes) == 1 and (home := plans[homes[0]]).numbered:
            more = {"parts": [*home.parts, (digest, part.name)], "frame_shifts": [*home.frame_shifts, 0]}
            plans[homes[0]] = home.model_copy(update=more)
        else:
            # A file beside its own archive would count twice, and be both trained and tested on.
            undated[part.site, part.conventions, part.run, part.rows, part.checksum].append((digest, part))
    return list(_uniquely_named([*plans, *map(_undated_plan, undated.values())]))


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
        dated=True,
        numbered=first.clock.numbered,
    )


def _undated_plan(copies: list[tuple[str, Part]]) -> RecordingPlan:
    part = copies[0][1]
    return RecordingPlan(
        site=part.site,
        name=part.recording,
        simulated=part.conventions.simulated,
        parts=[(digest, copy.name) for digest, copy in copies],
        frame_shifts=[0] * len(copies),
        conventions=part.conventions,
        clock_s=part.conventions.clock_s,
    )


def _uniquely_named(plans: list[RecordingPlan]) -> Iterator[RecordingPlan]:
    """Local times repeat when the clocks go back."""
    uses: dict[tuple[str, str], int] = defaultdict(int)
    for plan in sorted(plans, key=lambda plan: (plan.site, plan.name, not plan.numbered)):
        uses[plan.site, plan.name] += 1
        count = uses[plan.site, plan.name]
        yield plan if count == 1 else plan.model_copy(update={"name": f"{plan.name} ({count})"})
