"""The sentences that lead the report, and the notice of which model scored it."""

from collections.abc import Iterable
from pathlib import PurePath

from fingerprint_dag.drivers.observation.events import EVENT_KINDS, EventKind, unmeasured_kinds, unmeasured_words
from fingerprint_dag.drivers.reference.scores import BUILT_IN, SCORE
from fingerprint_dag.report.blocks import Block
from fingerprint_dag.report.data import ReportData
from fingerprint_dag.wording import counted, listed

MOST_FILES = 4


def headlines(data: ReportData, before: Iterable[Block], after: Iterable[Block], logs: bool) -> list[tuple[str, str]]:
    """Each with the name of the card that backs it. The blocks are those before and after the driver's section."""
    return [
        *((block.name, block.finding) for block in before if block.finding),
        *([("driver", _only_driver(data, logs))] if data.drivers.height == 1 else []),
        *([("events", _events(data))] if data.drivers.height else []),
        *((block.name, block.finding) for block in after if block.finding),
    ]


def _only_driver(data: ReportData, logs: bool) -> str:
    driver = data.drivers.row(0, named=True)
    name = f"{'Trip' if logs else 'Vehicle'} {driver['vehicle_id']}"
    if driver[SCORE] is None:
        return f"{name} has no score: {driver['unscored_reason']}."
    return (
        f"{name} scores {driver[SCORE]:.0f} of 100, where 50 is typical "
        f"({data.reference.interval:.0%} interval {driver['score_low']:.0f} to {driver['score_high']:.0f})."
    )


def event_count(data: ReportData) -> int | None:
    """None where the data could show no kind of event."""
    return None if len(_unmeasured(data)) == len(EVENT_KINDS) else data.events.height


def _unmeasured(data: ReportData) -> list[EventKind]:
    """A drive that is too short for a rate can still hold an event."""
    return [kind for kind in unmeasured_kinds(data.drivers) if not (data.events["kind"] == kind.name).any()]


def _events(data: ReportData) -> str:
    if event_count(data) is None:
        return "Safety events were not measured: the data cannot show them."
    events, found = data.events, "No safety event was found."
    if events.height:
        counts = {kind.label: events.filter(kind=kind.name).height for kind in EVENT_KINDS}
        commonest, forced = max(counts, key=counts.__getitem__), events["forced"].sum()
        found = (
            f"The commonest safety event is {commonest}, with {counts[commonest]:,} of "
            f"{counted(events.height, 'event')}."
        )
        found += f" Of them all, others or the road forced {forced:,}." if forced else ""
    return f"{found} Not measured: {unmeasured_words(kinds)}." if (kinds := _unmeasured(data)) else found


def reference_notice(data: ReportData) -> str | None:
    """Where scores compare with drivers who come with this package, and not with each other."""
    bases = data.drivers["score_basis"].drop_nulls().unique(maintain_order=True)
    credits = dict.fromkeys(data.reference.peers_of(basis).credit for basis in bases if basis.endswith(BUILT_IN))
    said = "Where few drivers have the same kind of logger, scores compare with a built-in reference:"
    return f"{said} {listed(map(str, credits))}." if credits else None


def model_notice(data: ReportData) -> str | None:
    """What a reader needs to know of a saved model: its name, its release and its training data."""
    if data.model is None:
        return None
    provenance = data.model.provenance or {}
    release = f" with fingerprint-dag {provenance['version']}" if "version" in provenance else ""
    files = [PurePath(each["file"]).name for each in provenance.get("inputs", [])]
    kind = "simulated vehicle" if data.model.simulated else "vehicle"
    return (
        f"Scored by the model “{data.model.name}”, trained{release} on {counted(data.reference.vehicles, kind)} from "
        f"{listed(files, MOST_FILES) if files else 'files that it does not name'}. Scores compare with those drivers."
    )
