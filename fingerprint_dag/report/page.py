"""The report, and the page of one driver: each a single HTML file that asks nothing of the network."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import polars as pl

from fingerprint_dag.drivers.similar import nearest_rows
from fingerprint_dag.drivers.verdict import Verdict
from fingerprint_dag.report.agreement import agreement_blocks
from fingerprint_dag.report.attributions import attribution_block
from fingerprint_dag.report.blocks import Block
from fingerprint_dag.report.data import ReportData
from fingerprint_dag.report.packing import pack_json
from fingerprint_dag.report.payload import payload
from fingerprint_dag.report.population import population_blocks
from fingerprint_dag.report.provenance import provenance_blocks
from fingerprint_dag.report.thinning import thin
from fingerprint_dag.report.traces import RecordingTraces, trace_recording
from fingerprint_dag.report.validity import validity_blocks
from fingerprint_dag.schema import FRAME_RATE_HZ, VEHICLE_KEY
from fingerprint_dag.sources.fetch import CREDIT, PORTAL_SITES
from fingerprint_dag.sources.formats.sites import UNKNOWN_SITE

SCRIPTS = ("store.js", "elements.js", "plots.js", "table.js", "driver.js", "road.js", "main.js")


def write_report(data: ReportData, path: Path) -> None:
    thinning = thin(data.drivers)
    drivers = data.drivers.with_row_index("row").with_columns(traced=thinning.traced, in_diagram=thinning.in_diagram)
    recordings = [trace_recording(recording, drivers, thinning.step) for recording in data.recordings()]
    similar, _ = nearest_rows(data.drivers, rows=thinning.traced.arg_true().to_list())
    sections = {
        "data": provenance_blocks(data, recordings),
        "population": population_blocks(data.drivers, data.reference),
        "models": [*agreement_blocks(data), *validity_blocks(data)],
    }
    content = payload(data, drivers, similar.tolist(), recordings)
    path.write_bytes(_render("report.html", data, recordings, sections, content, thinned=thinning.notes))


def write_driver_page(data: ReportData, driver: Mapping[str, Any], verdict: Verdict | None, path: Path) -> None:
    """One row of the drivers table, with every frame of its motion, and the network's attributions if there is one."""
    row = data.drivers.with_row_index("row").filter(**{name: driver[name] for name in VEHICLE_KEY})["row"].item()
    (similar,), _ = nearest_rows(data.drivers, rows=[row])
    drivers = data.drivers[[row, *similar.tolist()]].with_row_index("row")
    drivers = drivers.with_columns(traced=pl.col("row") == 0, in_diagram=False)
    place = driver["site"], driver["recording"]
    recording = next(one for one in data.recordings() if (one.info.site, one.info.name) == place)
    recordings = [trace_recording(recording, drivers, step=1)]
    sub_window_s = data.settings.sub_window_frames / FRAME_RATE_HZ
    sections = {"verdict": [attribution_block(verdict, sub_window_s)] if verdict else []}
    content = payload(data, drivers, [drivers["row"].to_list()[1:]], recordings)
    path.write_bytes(_render("driver.html", data, recordings, sections, content, driver=driver))


def _render(
    template: str,
    data: ReportData,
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
    real_sites = {one.info.site for one in recordings if not one.info.simulated}
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template(template).render(
        data=data,
        recordings=recordings,
        sections=sections,
        content=pack_json(content | {"figures": figures}),
        style=(static / "report.css").read_text(encoding="utf-8"),
        scripts=scripts,
        digests=[base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts],
        credit=CREDIT if real_sites.intersection(PORTAL_SITES) else None,
        unknown_site=UNKNOWN_SITE,
        version=version("fingerprint-dag"),
        **context,
    )
    return page.encode()
