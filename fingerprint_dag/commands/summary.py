"""What `fingerprint run` prints at the end."""

import logging
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from fingerprint_dag.commands.console import say, show_table
from fingerprint_dag.drivers.observation.events import EVENT_KINDS, unmeasured_kinds, unmeasured_words
from fingerprint_dag.pipeline.distributed.environment import uses_workers
from fingerprint_dag.settings import result_values
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.manifest import read_manifest
from fingerprint_dag.store.plan import Plan
from fingerprint_dag.store.results import Results, has_criteria
from fingerprint_dag.store.status import status
from fingerprint_dag.study.ratings.evaluation import METRIC_NAMES
from fingerprint_dag.tracking.location import REGISTERED_MODEL
from fingerprint_dag.trajectories.quality import dropped_rows, findings, lost_vehicles, total

MOST_LINES, MOST_INPUTS, MOST_RANKED = 20, 5, 5

log = logging.getLogger(__name__)


def print_summary(home: Home, until: Sequence[str], elsewhere: bool) -> None:
    """What was found, then what it was found in, then where it is. `elsewhere`: other commands need --home."""
    whole = results = Results.published(home)
    if until:  # only what was asked for, and what that needs
        assets = read_manifest(home).assets
        results = replace(whole, pieces={name: each for asked in until for name, each in assets[asked].pieces.items()})
    if "profiles" in results.pieces:
        profiles = results.table("profiles")
        _print_ranking(results, profiles)
        _print_scorecard(results, profiles)
        _print_events(results, profiles)
    if "conflicts" in results.pieces:
        say(f"Conflicts: {results.piece('conflicts').facts['summary']}")
    _print_doubtful_trips(results)
    _print_ratings(results)
    if labelled := "labels" in results.pieces and has_criteria(results.piece("labels")):
        _print_label(results)
        _print_models(results)
    _print_inputs(results.plan)
    quality = whole.table("quality")
    steps = _funnel(whole, quality, to_segments=labelled or "segments" in until)
    show_table("Rows kept at each step", ["step", "rows", "vehicles"], steps)
    if not total(quality, "vehicles_studied") and total(quality, "vehicles_left_out"):
        say("\nNo vehicle is selected. Check vehicle_classes, sites, lanes, and the start_ and end_ settings.")
    print_findings(quality)
    _print_places(results, elsewhere)
    if until and (outdated := sorted(name for name, reason in status(home).items() if reason)):
        say(f"  out of date, from an earlier run: {', '.join(outdated)}")


def _print_ranking(results: Results, rows: pl.DataFrame) -> None:
    """Of people where the trips name them, and otherwise of vehicles."""
    columns = ["distance_km", "aggressiveness_score", "score_low", "score_high"]
    kind = " (simulated data)" if results.plan.simulated else ""
    unit = "trip" if all(each.conventions.trip for each in results.plan.recordings) else "vehicle"
    scored = rows["aggressiveness_score"].count()
    say(f"\nScored {scored:,} of {rows.height:,} {unit}s, over {rows['distance_km'].sum():,.0f} km{kind}")
    for column, words in (("score_basis", "on the basis of"), ("unscored_reason", "with no score:")):
        for value, count in rows[column].drop_nulls().value_counts().sort(column).iter_rows():
            say(f"  {count:,} {words} {value}")
    name, header = "vehicle_id", unit
    if "people" in results.pieces and (people := results.table("people")).height:
        rows, name, header = people, "driver", "driver"
    ranked = rows.drop_nulls("aggressiveness_score").sort("score_low", descending=True, maintain_order=True)
    cells = [
        (who, f"{km:,.1f}", round(score), f"{low:.0f} to {high:.0f}")
        for who, km, score, low, high in ranked.head(MOST_RANKED).select(name, *columns).iter_rows()
    ]
    if cells:
        title = (
            f"The most aggressive of {ranked.height:,}, by the interval's lower end. `fingerprint explain` says why."
        )
        show_table(title, [header, "km", "score of 100", "interval"], cells)


def _print_scorecard(results: Results, profiles: pl.DataFrame) -> None:
    if "scorecard" not in results.pieces:
        return
    if drivers := profiles["driver"].drop_nulls().n_unique():
        say(f"\nDrivers in the scorecard: {drivers:,}. `fingerprint export scorecard FILE` writes it.")
    elif any(each.conventions.trip for each in results.plan.recordings):
        remedy = 'Add a `driver` column, or set name_pattern, such as "{driver}/*" for a folder each.'
        say(f"\nNo trip names its driver, so the scorecard is empty. {remedy}")


def _print_events(results: Results, profiles: pl.DataFrame) -> None:
    if len(unmeasured := unmeasured_kinds(profiles)) == len(EVENT_KINDS):
        say("\nSafety events: not measured")
    elif "events" in results.pieces:
        others = f" (not measured: {unmeasured_words(unmeasured)})" if unmeasured else ""
        say(f"\nSafety events: {results.piece('events').facts['counts']['rows']:,}{others}")


def _print_doubtful_trips(results: Results) -> None:
    if "trip_checks" in results.pieces and (doubtful := results.table("trip_checks")["doubtful"]).count():
        by_chance = f"{results.plan.settings.false_alarm_rate:.0%} would be by chance"
        say(f"Trips unlike the driver named: {doubtful.sum():,} of {doubtful.count():,} ({by_chance}); see trip_checks")


def _print_ratings(results: Results) -> None:
    if not results.plan.settings.ratings_file or "ratings" not in results.pieces:
        return
    ratings = results.table("ratings")["rating"]
    kinds = (
        f"numbers from {ratings.min()!s} to {ratings.max()!s}"
        if ratings.dtype.is_numeric()
        else ", ".join(f"{count:,} {name}" for name, count in ratings.value_counts().sort("rating").rows())
    )
    say(f"\nYour ratings cover {len(ratings):,} vehicles: {kinds}.")
    for asset in ("ratings", "rating_metrics"):
        if asset in results.pieces:
            for note in filter(None, results.piece(asset).facts["warnings"].values()):
                say(f"  {note}")
    if "rating_agreement" in results.pieces and (agreement := results.table("rating_agreement")).height:
        classes = ["rating"] if agreement["rating"].count() else []
        header = ["measure", *classes, agreement["statistic"][0], "low", "high"]
        rows = agreement.select("measure", *classes, "value", "low", "high").rows()
        show_table("Agreement with your ratings, with 95% intervals", header, rows)
    if "rating_metrics" in results.pieces and (metrics := results.table("rating_metrics").filter(fold="all")).height:
        main, second = METRIC_NAMES[:2] if metrics["accuracy"].count() else METRIC_NAMES[2:]
        rows = metrics.select("model", main, f"{main}_low", f"{main}_high", second).rows()
        show_table("Models of your ratings, on people not trained on", ["model", main, "low", "high", second], rows)


def _print_label(results: Results) -> None:
    counts = results.piece("labels").facts["counts"]
    say(f"\nThe paper's rule labels {counts['aggressive']:,} of {counts['rows']:,} segments aggressive.")
    thresholds = [f"{name} {'none' if at is None else f'{at:.6g}'}" for name, at in results.rule().pooled.items()]
    say(f"Label thresholds: {', '.join(thresholds)}")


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


def _print_inputs(plan: Plan) -> None:
    problems = plan.problems
    read = [source.input.name for source in plan.sources if not source.problem]
    say("\nInputs")
    _print_some([f"{name} (unreadable)" for name in problems])
    _print_some(read, MOST_INPUTS)
    if skipped := len(plan.sources) - len(read) - len(problems):
        say(f"  and {skipped:,} with no trajectories, skipped")


def print_findings(quality: pl.DataFrame) -> None:
    if notes := findings(quality):
        say("\nFindings")
        _print_some([f"{note}{_places(places, note)}" for note, places in notes.items()])


def _places(places: list[str], note: str) -> str:
    if len(places) > 2:
        return f" ({places[0]} and {len(places) - 1} more)"
    return "" if all(place in note for place in places) else f" ({', '.join(places)})"


def _print_some(lines: list[str], most: int = MOST_LINES) -> None:
    for line in lines[:most]:
        say(f"  {line}")
    if len(lines) > most:
        say(f"  and {len(lines) - most:,} more, in the quality table")


def _funnel(results: Results, quality: pl.DataFrame, to_segments: bool) -> Iterator[tuple[str, int | None, int | None]]:
    def count(asset: str, what: str) -> int:
        return sum(piece.facts["counts"][what] for piece in results.whole_pieces(asset))

    cleaned, dropped = count("trajectories", "rows"), dropped_rows(quality)
    yield "read", cleaned + sum(dropped.values()), total(quality, "vehicles")
    for reason, rows in dropped.items():
        yield f"  {reason}", -rows, None
    for reason, vehicles in lost_vehicles(quality).items():
        yield f"  {reason}", None, -vehicles
    yield "cleaned trajectories", cleaned, count("trajectories", "vehicles")
    if to_segments:
        if too_short := total(quality, "vehicles_too_short"):
            yield "  too short for a segment", None, -too_short
        yield "segments", count("segments", "rows"), count("segments", "vehicles")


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
