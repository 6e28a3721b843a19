"""The report, and the page of one driver: each a single HTML file that asks nothing of the network."""

import base64
import hashlib
import json
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from importlib.resources import files
from itertools import chain
from pathlib import Path
from typing import Any

import jinja2
import polars as pl

from fingerprint_dag.drivers.similar import nearest_drivers, with_fingerprints
from fingerprint_dag.drivers.verdict import Verdict
from fingerprint_dag.report.agreement import agreement_blocks, attribution_block
from fingerprint_dag.report.blocks import Block, without_holes
from fingerprint_dag.report.calibration import calibration_blocks
from fingerprint_dag.report.comparisons import comparison_blocks
from fingerprint_dag.report.data import ReportData
from fingerprint_dag.report.event_map import event_map
from fingerprint_dag.report.findings import event_count, headlines, model_notice, reference_notice
from fingerprint_dag.report.payload import attribute_names, payload
from fingerprint_dag.report.people import doubtful_blocks, people_blocks
from fingerprint_dag.report.plan_view import plan_of, planned_conflicts
from fingerprint_dag.report.privacy import without_folders
from fingerprint_dag.report.provenance import provenance_blocks
from fingerprint_dag.report.scorecard import moments_of, scorecard, scorecard_finding
from fingerprint_dag.report.scores import population_blocks, trait_map
from fingerprint_dag.report.studies import experiment_blocks, rating_blocks
from fingerprint_dag.report.traces import RecordingTraces, only_logs, pack, thin, trace_recording
from fingerprint_dag.report.validity import validity_blocks
from fingerprint_dag.schema import FRAME_RATE_HZ, VEHICLE_KEY, Recording, RecordingInfo
from fingerprint_dag.sources.fetch import CREDIT, PORTAL_SITES
from fingerprint_dag.sources.formats.sites import UNKNOWN_SITE
from fingerprint_dag.sources.refusals import UNREADABLE
from fingerprint_dag.threads import RECORDINGS_AT_ONCE, map_ahead

SCRIPTS = (
    *("store.js", "elements.js", "plots.js", "selection.js", "paging.js", "table.js", "dots.js", "driver.js"),
    *("events.js", "motion.js", "road.js", "diagram.js", "clusters.js", "plan_view.js", "event_map.js"),
    *("scorecard.js", "main.js"),
)
CREDITS = dict.fromkeys(PORTAL_SITES, CREDIT) | {
    "openacc": "Data: OpenACC, © European Union, Joint Research Centre, doi 10.2905/JRC.KMH3D00. Licence: CC BY 4.0."
}


def write_report(data: ReportData, path: Path) -> None:
    data = without_folders(data)
    drivers, events = data.drivers, _numbered(data.events, _listed(data.drivers))
    moments, mapped = moments_of(data, events), trait_map(drivers, data.reference)
    thinning = thin(drivers, moments["row"].unique(maintain_order=True).to_list())
    listed = _listed(drivers).with_columns(*mapped.places, traced=thinning.traced, in_diagram=thinning.in_diagram)
    planned, plans = planned_conflicts(data.conflicts), {}

    def trace(recording: Recording) -> RecordingTraces:
        """Loading a recording takes long, so the plan view is made in the same pass. A log's places are private."""
        if (place := (recording.info.site, recording.info.name)) in planned and not recording.info.own_sensors:
            plans[place] = plan_of(recording, planned[place], data.settings)
        return trace_recording(recording, data, listed, events, thinning.step, data.settings.private_radius_m)

    recordings = list(map_ahead(trace, data.recordings(), RECORDINGS_AT_ONCE))
    unusable = set(data.quality.filter(measure=UNREADABLE)["site", "recording"].rows())
    infos = [info for one in recordings for info in one.info.members if (info.site, info.name) not in unusable]
    similar = _similar(data, thinning.traced.arg_true().to_list())
    logs, people = only_logs(recordings), data.people
    if people is not None and not (people["trips"] > (0 if logs else 1)).any():
        people = None  # in traffic, a person who is seen once is just a vehicle
    before = {
        "data": provenance_blocks(data, infos, [one.unselected for one in recordings], logs),
        "population": population_blocks(drivers, data.reference, mapped.block, logs) if drivers.height > 1 else [],
    }
    after = {
        "people": [*doubtful_blocks(data.trip_checks, data.settings.false_alarm_rate), *people_blocks(data)],
        "study": [
            *rating_blocks(data),
            *comparison_blocks(drivers, [*attribute_names(drivers, recordings), "vehicle_class"]),
            *experiment_blocks(data.experiments),
            *calibration_blocks(data.calibration),
        ],
        "checks": validity_blocks(data),
        "models": agreement_blocks(data),
    }
    content = payload(data, drivers, listed, events, similar, recordings)
    content["plans"] = [plans[place] for place in planned if place in plans]
    content["eventMap"] = _event_map(recordings, events, data.settings.private_radius_m)
    content["scorecard"] = None if people is None else scorecard(data, people, moments)
    found = headlines(data, chain(*before.values()), chain(*after.values()), logs)
    if people is not None:  # what is found of people takes the place of what is found of their trips
        found = [
            ("persons", scorecard_finding(people, data.reference.interval)),
            *(f for f in found if f[0] != "scores"),
        ]
    page = _render(
        "report.html",
        data,
        infos,
        recordings,
        before | after,
        content,
        findings=found,
        parts=_parts(drivers.height, before | after, content, logs),
        events=event_count(data),
        people=0 if data.people is None else data.people.height,
        thinned=thinning.notes(max((info.rate_hz for info in infos), default=FRAME_RATE_HZ)),
    )
    path.write_bytes(page)


def write_driver_page(data: ReportData, driver: Mapping[str, Any], verdict: Verdict | None, path: Path) -> None:
    """One row of the drivers table, with every frame of its motion, and the network's attributions if there is one."""
    row = _listed(data.drivers).filter(**{name: driver[name] for name in VEHICLE_KEY})["row"].item()
    data = without_folders(data)
    driver, (similar,) = data.drivers.row(row, named=True), _similar(data, [row])
    drivers = data.drivers[[row, *similar]]
    listed = _listed(drivers).with_columns(traced=pl.col("row") == 0, in_diagram=False)
    place = driver["site"], driver["recording"]
    recording, info = next(
        (one, info) for one in data.recordings() for info in one.info.members if (info.site, info.name) == place
    )
    events = _numbered(data.events, listed.head(1))
    recordings = [trace_recording(recording, data, listed, events, step=1, private_radius_m=0)]  # it has no map
    sub_window_s = data.settings.sub_window_frames / FRAME_RATE_HZ
    sections = {"verdict": [attribution_block(verdict, sub_window_s)] if verdict else []}
    content = payload(data, drivers, listed, events, [listed["row"].to_list()[1:]], recordings)
    path.write_bytes(_render("driver.html", data, [info], recordings, sections, content, driver=driver))


def _event_map(recordings: Sequence[RecordingTraces], events: pl.DataFrame, radius_m: float) -> dict[str, Any] | None:
    rows = [row for one in recordings if one.paths for row in one.drivers["row"]]
    return event_map([one.paths for one in recordings if one.paths], events.filter(pl.col("row").is_in(rows)), radius_m)


def _parts(
    vehicles: int, blocks: Mapping[str, Sequence[Block]], content: Mapping[str, Any], logs: bool
) -> dict[str, str]:
    """The sections that have something to show, in order, each with its name in the bar."""
    parts = {
        "data": ("Data", True),
        "population": ("Trips" if logs else "Drivers", vehicles > 1),
        "driver": ("One trip" if logs else "One driver", vehicles),
        "road": ("Road", any(place["isRoad"] for place in content["places"])),
        "conflicts": ("Conflicts", content["plans"]),
        "scorecard": ("Scorecard", content["scorecard"]),
        "places": ("Map", content["eventMap"]),
        "people": ("People", blocks["people"]),
        "study": ("Study", blocks["study"]),
        "checks": ("Checks", blocks["checks"] or blocks["models"]),
    }
    first = ["scorecard", "places", "population", "driver", "people"] if logs else []
    order = [*(["driver"] if vehicles == 1 else []), *first, *parts]
    return {part: parts[part][0] for part in order if parts[part][1]}


def _listed(drivers: pl.DataFrame) -> pl.DataFrame:
    """The keys alone, since a user's attribute may have any name that the page gives a column of its own."""
    return drivers.select(VEHICLE_KEY).with_row_index("row")


def _numbered(events: pl.DataFrame, listed: pl.DataFrame) -> pl.DataFrame:
    """The events of the listed drivers, each with its `number` and their `row`."""
    rows = listed.select(*VEHICLE_KEY, "row")
    return events.join(rows, on=VEHICLE_KEY, maintain_order="left").with_row_index("number")


def _similar(data: ReportData, rows: list[int]) -> list[list[int]]:
    return nearest_drivers(with_fingerprints(data.drivers, data.fingerprints), rows=rows)[0]


def _render(
    template: str,
    data: ReportData,
    infos: Sequence[RecordingInfo],
    recordings: Sequence[RecordingTraces],
    sections: Mapping[str, Sequence[Block]],
    content: dict[str, Any],
    **context: Any,
) -> bytes:
    """Bytes, since a change of line endings would break the scripts' digests."""
    static = files(__package__) / "static"
    scripts = [
        (files("plotly") / "package_data" / "plotly.min.js").read_text(encoding="utf-8"),
        "\n".join(['"use strict";', *((static / name).read_text(encoding="utf-8") for name in SCRIPTS)]),
    ]
    figures = {block.name: block.figure for blocks in sections.values() for block in blocks if block.figure}
    real_sites = {info.site for info in infos if not info.simulated}
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template(template).render(
        data=data,
        recordings=infos,
        logs=only_logs(recordings),
        traces=[one.packed for one in recordings],
        sections={name: without_holes(blocks) for name, blocks in sections.items()},
        content=pack(json.dumps(content | {"figures": figures}, separators=(",", ":"), allow_nan=False).encode()),
        style=(static / "report.css").read_text(encoding="utf-8"),
        scripts=scripts,
        digests=[base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts],
        model_notice=model_notice(data),
        reference_notice=reference_notice(data),
        credits=dict.fromkeys(credit for site, credit in CREDITS.items() if site in real_sites),
        unknown_site=UNKNOWN_SITE,
        version=version("fingerprint-dag"),
        **context,
    )
    return page.encode()
