"""`fingerprint explain`."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl

from fingerprint_dag.atomic import replacing
from fingerprint_dag.commands.console import say, show_table
from fingerprint_dag.commands.summary import note_how_made
from fingerprint_dag.drivers.explain import explain_person, explain_score, worst_moments
from fingerprint_dag.drivers.observation.events import EVENT_KINDS, unmeasured_kinds, unmeasured_words
from fingerprint_dag.drivers.reference.scores import Reference
from fingerprint_dag.drivers.similar import similar_drivers, with_fingerprints
from fingerprint_dag.drivers.verdict import explain_verdict
from fingerprint_dag.errors import FingerprintError, UsageError
from fingerprint_dag.exports import check_destination
from fingerprint_dag.extensions import import_extensions
from fingerprint_dag.schema import FRAME_RATE_HZ, VEHICLE_KEY
from fingerprint_dag.sources.erased import comparable
from fingerprint_dag.sources.formats.sites import place_name
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.migration import upgraded_drivers
from fingerprint_dag.store.results import FEATURE_ASSETS, Results, features_in, info_in, profiler_in, recording_in
from fingerprint_dag.trajectories.joining import member_of

MOST_LISTED = 12
WORST_MOMENTS = 5
CAVEAT = "\nA score describes only the driving that was seen. It is no judgement of a person."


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
    alike = [name for name in drivers["driver"].drop_nulls().unique() if comparable(name) == comparable(vehicle)]
    trips = drivers.filter(driver=alike[0] if len(alike) == 1 else vehicle)
    # A person's name may also be the id of one of their trips.
    if site is None and recording is None and trips.height > (vehicle in drivers["vehicle_id"]):
        if report:
            raise UsageError(
                f"{vehicle} is a person, whose page is in `fingerprint report`. Leave out --report, or name one trip."
            )
        _explain_person(results, trips, profiler.reference)
        return
    driver = _find(drivers, vehicle, site, recording)
    place, infos = (driver["site"], driver["recording"]), map(info_in, results.all_pieces("trajectories"))
    index, info = next(
        (i, each) for i, part in enumerate(infos) for each in part.members if (each.site, each.name) == place
    )
    trajectories, *features = (results.piece(asset, index) for asset in FEATURE_ASSETS)
    classifier = profiler.classifier
    verdict = explain_verdict(classifier, features_in(trajectories, *features), vehicle) if classifier else None

    events = results.table("events").filter(site=info.site, recording=info.name)
    simulated = " (simulated data)" if info.simulated else ""
    style = f" Style: {driver['style']}." if driver["style"] else ""
    say(f"Vehicle {vehicle}, {place_name(info.site, info.name)}{simulated}.{style}")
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
    say(CAVEAT)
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


def _explain_person(results: Results, trips: pl.DataFrame, reference: Reference) -> None:
    name, people = trips["driver"][0], results.table("people")
    person = people.row(by_predicate=pl.col("driver") == name, named=True)
    say(f"Driver {name}{' (simulated data)' if results.plan.simulated else ''}.")
    say("\n".join(["", "The score", *(f"  {sentence}" for sentence in explain_person(person, reference))]))

    unmeasured = unmeasured_kinds(person)
    if kinds := [kind for kind in EVENT_KINDS if kind not in unmeasured]:
        ends = ("", "_low", "_high")
        rates = [
            (kind.label, person[kind.total], *(person[kind.rate + end] for end in ends), people[kind.rate].median())
            for kind in kinds
        ]
        header = ["kind", "events", "per km", "low", "high", "median driver"]
        show_table(f"Safety events, with {reference.interval:.0%} intervals", header, rates)
        say("The less a person drove, the nearer their rate is drawn to everybody's.")
    if unmeasured:
        say(f"Not measured: {unmeasured_words(unmeasured)}.")

    if "scorecard" in results.pieces:
        score = pl.col("aggressiveness_score", "score_low", "score_high")
        periods = results.table("scorecard").filter(driver=name).drop_nulls("period")
        periods = periods.select("period", "trips", pl.col("distance_km").round().cast(int), score.round().cast(int))
        if periods.height > 1:
            header = ["from", "trips", "km", "score", "low", "high"]
            show_table(f"By {results.plan.settings.scorecard_period}", header, periods.rows())

    events = results.table("events").join(
        trips.select(*VEHICLE_KEY, "driver", "first_frame"), VEHICLE_KEY, maintain_order="left"
    )
    by_name, moments = {kind.name: kind for kind in EVENT_KINDS}, []
    for event in worst_moments(events, WORST_MOMENTS).iter_rows(named=True):
        kind, seconds = by_name[event["kind"]], (event["start_frame"] - event["first_frame"]) // FRAME_RATE_HZ
        after = f"{seconds // 60}:{seconds % 60:02}"
        moments.append((kind.label, f"{event['peak']:.1f} {kind.unit}", event["vehicle_id"], after))
    if moments:
        show_table("Worst moments", ["kind", "peak", "trip", "minutes in"], moments)
    say(CAVEAT)


def _find(drivers: pl.DataFrame, vehicle: str, site: str | None, recording: str | None) -> dict[str, Any]:
    given = {name: value for name, value in (("site", site), ("recording", recording)) if value is not None}
    found = drivers.filter(vehicle_id=vehicle, **given)
    if found.is_empty():
        some = ", ".join([*drivers["driver"].drop_nulls().unique().sort().head(3), *drivers["vehicle_id"].head(5)])
        raise FingerprintError(
            f"No profiled vehicle has the id {vehicle!r}{' there' if given else ', and no driver that name'}. "
            f"Some that do exist: {some}."
        )
    if found.height > 1:
        choices = [
            f"  {shlex.join(['--site', row[0], '--recording', row[1]])}" for row in found.head(MOST_LISTED).rows()
        ]
        raise FingerprintError("\n".join([f"{found.height} vehicles have the id {vehicle}. Choose one:", *choices]))
    return found.row(0, named=True)
