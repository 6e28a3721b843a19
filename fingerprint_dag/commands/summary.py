"""What `fingerprint run` prints at the end."""

import logging
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from fingerprint_dag.commands.console import say, show_table
from fingerprint_dag.commands.ratings import print_ratings
from fingerprint_dag.drivers.observation.events import EVENT_KINDS, unmeasured_kinds, unmeasured_words
from fingerprint_dag.pipeline.distributed.environment import uses_workers
from fingerprint_dag.settings import result_values
from fingerprint_dag.store.manifest import read_manifest
from fingerprint_dag.store.results import Results
from fingerprint_dag.tracking.location import REGISTERED_MODEL
from fingerprint_dag.trajectories.quality import dropped_rows, findings, lost_vehicles, total

MOST_LINES = 20

log = logging.getLogger(__name__)


def print_summary(results: Results, elsewhere: bool) -> None:
    """`elsewhere`: other commands will not find this home without --home."""
    plan = results.plan
    say(f"\nInputs{' (simulated data)' if plan.simulated else ''}")
    problems = plan.problems
    read = [source.input.name for source in plan.sources if not source.problem]
    _print_some([*(f"{name} (unreadable)" for name in problems), *read])
    if skipped := len(plan.sources) - len(read) - len(problems):
        say(f"  and {skipped:,} with no trajectories, skipped")
    quality = results.table("quality")
    show_table("Rows kept at each step", ["step", "rows", "vehicles"], _funnel(results, quality))
    if not total(quality, "vehicles_studied") and total(quality, "vehicles_left_out"):
        say("\nNo vehicle is selected. Check vehicle_classes, sites, lanes, and the start_ and end_ settings.")
    print_findings(quality)
    if "labels" in results.pieces:
        thresholds = [f"{name} {'none' if at is None else f'{at:.6g}'}" for name, at in results.rule().pooled.items()]
        say(f"\nLabel thresholds: {', '.join(thresholds)}")
    _print_events(results)
    _print_models(results)
    print_ratings(results)
    _print_places(results, elsewhere)


def print_findings(quality: pl.DataFrame) -> None:
    if notes := findings(quality):
        say("\nFindings")
        _print_some([f"{note}{_places(places, note)}" for note, places in notes.items()])


def _places(places: list[str], note: str) -> str:
    if len(places) > 2:
        return f" ({places[0]} and {len(places) - 1} more)"
    return "" if all(place in note for place in places) else f" ({', '.join(places)})"


def _print_some(lines: list[str]) -> None:
    for line in lines[:MOST_LINES]:
        say(f"  {line}")
    if len(lines) > MOST_LINES:
        say(f"  and {len(lines) - MOST_LINES} more, in the quality table")


def _funnel(results: Results, quality: pl.DataFrame) -> Iterator[tuple[str, int | None, int | None]]:
    def count(asset: str, what: str) -> int:
        return sum(piece.facts["counts"][what] for piece in results.whole_pieces(asset))

    cleaned, dropped = count("trajectories", "rows"), dropped_rows(quality)
    yield "read", cleaned + sum(dropped.values()), total(quality, "vehicles")
    for reason, rows in dropped.items():
        yield f"  {reason}", -rows, None
    for reason, vehicles in lost_vehicles(quality).items():
        yield f"  {reason}", None, -vehicles
    yield "cleaned trajectories", cleaned, count("trajectories", "vehicles")
    if too_short := total(quality, "vehicles_too_short"):
        yield "  too short for a segment", None, -too_short
    if "segments" in results.pieces:
        yield "segments", count("segments", "rows"), count("segments", "vehicles")
    if "labels" in results.pieces:
        yield "  labelled aggressive by the rule", count("labels", "aggressive"), None
    if "profiles" in results.pieces:
        yield "driver profiles", None, count("profiles", "rows")
        parts = (part.read("profiles", ["unscored_reason"]).to_series() for part in results.all_pieces("profiles"))
        reasons = pl.concat(parts).drop_nulls()
        for reason, vehicles in reasons.value_counts().sort("unscored_reason").iter_rows():
            yield f"  with no score: {reason}", None, vehicles


def _print_events(results: Results) -> None:
    if not {"events", "observations"} <= set(results.pieces):
        return
    rates = [kind.rate for kind in EVENT_KINDS]
    unmeasured = unmeasured_kinds(
        pl.concat(part.read("vehicles", rates) for part in results.all_pieces("observations"))
    )
    if len(unmeasured) == len(EVENT_KINDS):
        say("\nSafety events: not measured")
    else:
        others = f" (not measured: {unmeasured_words(unmeasured)})" if unmeasured else ""
        say(f"\nSafety events: {results.piece('events').facts['counts']['rows']:,}{others}")


def _print_models(results: Results) -> None:
    if (
        "training_set" in results.pieces
        and results.plan.settings.models
        and (why := results.piece("training_set").absence)
    ):
        say(f"\nNo classifier was trained. {why}")
    trained = [
        piece.facts for name in results.pieces for piece in results.whole_pieces(name)[:1] if "overall" in piece.facts
    ]
    for note in dict.fromkeys(filter(None, (facts.get("device_note") for facts in trained))):
        say(f"\n{note}")
    if trained:
        columns = ["model", "accuracy", "precision", "recall", "f1"]
        rows = [
            [*(facts["overall"][name] for name in columns), round(facts["seconds"]), facts["device"]]
            for facts in trained
        ]
        show_table(
            "Agreement with the rule, on vehicles not trained on (macro averages)",
            [*columns, "seconds", "device"],
            rows,
        )


def _print_places(results: Results, elsewhere: bool) -> None:
    home = results.home
    say(f"\nResults are in {home.root}")
    if "champion" in results.pieces:
        facts = results.piece("champion").facts
        say(f"  {REGISTERED_MODEL} version {facts['version']}, {facts['decision']}")
        if facts["champion"] != facts["version"]:
            say(f"  champion: {facts['champion'] or 'none'}")
    if "report" in results.pieces:
        say(f"  report: {home.report}")
    if outdated := set(read_manifest(home).assets) - set(results.pieces):
        say(f"  out of date, from an earlier run: {', '.join(sorted(outdated))}")
    where = f" --home {shlex.quote(str(home.root))}" if elsewhere else ""
    say(f"  tables: fingerprint export TABLE FILE{where}")
    servers = "your deployment's servers" if uses_workers() else f"fingerprint ui{where}"
    say(f"  Dagster and MLflow: {servers}")


def note_how_made(results: Results, asset: str, overrides: Mapping[str, Any]) -> None:
    """For the commands that only read a home's tables, where `--set` changes no number."""
    if results.outdated:
        log.warning("%s", results.outdated)
    made, asked = result_values(results.plan.settings), result_values(results.home.settings(overrides))
    if unused := [f"{name}={made[name]}" for name in overrides if made.get(name) != asked.get(name)]:
        log.warning("--set is not applied: the tables were made with %s. Give it to `run` first.", ", ".join(unused))
