"""`fingerprint explain`."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl

from fingerprint_dag.atomic import replacing
from fingerprint_dag.commands.console import say, show_table
from fingerprint_dag.commands.summary import note_how_made
from fingerprint_dag.drivers.explain import explain_score
from fingerprint_dag.drivers.similar import similar_drivers, with_fingerprints
from fingerprint_dag.drivers.verdict import explain_verdict
from fingerprint_dag.errors import FingerprintError
from fingerprint_dag.exports import check_destination
from fingerprint_dag.extensions import import_extensions
from fingerprint_dag.schema import VEHICLE_KEY
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.results import Results, profiler_in

MOST_LISTED = 12


def explain(
    home: Home, overrides: Mapping[str, Any], vehicle: str, site: str | None, recording: str | None, report: Path | None
) -> None:
    if report:
        check_destination(home, report, (".html",))
    results = Results.published(home, "drivers")
    note_how_made(results, "drivers", overrides)
    import_extensions(home.root, results.plan.settings.extensions)  # a classifier finds its own features there
    drivers, profiler = results.table("drivers"), profiler_in(results.piece("driver_profiler"))
    driver = _find(drivers, vehicle, site, recording)
    index = [(plan.site, plan.name) for plan in results.plan.recordings].index((driver["site"], driver["recording"]))
    verdict = explain_verdict(profiler.classifier, results.features(index), vehicle) if profiler.classifier else None

    simulated = " (simulated data)" if results.plan.recordings[index].simulated else ""
    say(f"Vehicle {vehicle}, {driver['site']} {driver['recording']}{simulated}. Style: {driver['style'] or 'unknown'}.")
    events = results.piece("observations", index).read("events")
    for title, sentences in (
        ("The score", explain_score(driver, events, profiler.reference)),
        ("The transformer's verdict", verdict.sentences if verdict else ["No transformer was trained."]),
    ):
        say("\n".join(["", title, *(f"  {sentence}" for sentence in sentences)]))
    fingerprints = results.table("fingerprints") if "fingerprints" in results.pieces else None
    similar = similar_drivers(
        with_fingerprints(drivers, fingerprints), vehicle, site=driver["site"], recording=driver["recording"]
    )
    similar = similar.select(*VEHICLE_KEY, pl.col("aggressiveness_score").round().cast(int).alias("score"), "style")
    if similar.height:
        show_table("Similar drivers", similar.columns, similar.rows())
    say("\nA score describes only the driving that was seen. It is no judgement of a person.")
    if report:
        from fingerprint_dag.report.data import ReportData
        from fingerprint_dag.report.page import write_driver_page

        data = ReportData(
            settings=results.plan.settings,
            simulated=results.plan.simulated,
            recordings=lambda: [results.recording(index)],
            reference=profiler.reference,
            quality=results.piece("trajectories", index).read("quality"),
            drivers=drivers,
            events=events,
            fingerprints=fingerprints,
            labels=results.table("labels"),
        )
        with replacing(report) as attempt:
            write_driver_page(data, driver, verdict, attempt)
        say(f"Wrote this driver's page to {report}.")


def _find(drivers: pl.DataFrame, vehicle: str, site: str | None, recording: str | None) -> dict[str, Any]:
    given = {name: value for name, value in (("site", site), ("recording", recording)) if value is not None}
    found = drivers.filter(vehicle_id=vehicle, **given)
    if found.is_empty():
        some = ", ".join(drivers["vehicle_id"].head(5))
        raise FingerprintError(
            f"No profiled vehicle has the id {vehicle!r}{' there' if given else ''}. Some that do exist: {some}."
        )
    if found.height > 1:
        choices = [
            f"  {shlex.join(['--site', row[0], '--recording', row[1]])}" for row in found.head(MOST_LISTED).rows()
        ]
        raise FingerprintError("\n".join([f"{found.height} vehicles have the id {vehicle}. Choose one:", *choices]))
    return found.row(0, named=True)
