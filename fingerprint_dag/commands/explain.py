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
from fingerprint_dag.store.migration import upgraded_drivers
from fingerprint_dag.store.results import FEATURE_ASSETS, Results, features_in, info_in, profiler_in, recording_in
from fingerprint_dag.trajectories.joining import member_of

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
    drivers = upgraded_drivers(drivers)
    driver = _find(drivers, vehicle, site, recording)
    place, infos = (driver["site"], driver["recording"]), map(info_in, results.all_pieces("trajectories"))
    index, info = next(
        (i, each) for i, part in enumerate(infos) for each in part.members if (each.site, each.name) == place
    )
    trajectories, *features = (results.piece(asset, index) for asset in FEATURE_ASSETS)
    classifier = profiler.classifier
    verdict = explain_verdict(classifier, features_in(trajectories, *features), vehicle) if classifier else None

    simulated = " (simulated data)" if info.simulated else ""
    say(f"Vehicle {vehicle}, {driver['site']} {driver['recording']}{simulated}. Style: {driver['style'] or 'unknown'}.")
    events = results.piece("observations", index).read("events").filter(recording=info.name)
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

        tables = {"drivers": drivers, "events": events, "labels": results.table("labels")}
        tables |= {"quality": trajectories.read("quality").filter(recording=info.name)}
        data = ReportData.of(
            tables if fingerprints is None else tables | {"fingerprints": fingerprints},
            settings=results.plan.settings,
            recordings=lambda: [member_of(recording_in(trajectories), info.name)],
            reference=profiler.reference,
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
