"""`fingerprint identify`."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from fingerprint_dag.commands.console import say, show_table
from fingerprint_dag.commands.summary import print_findings
from fingerprint_dag.exports import check_destination, write_table
from fingerprint_dag.fingerprints.identification import identify
from fingerprint_dag.schema import Recording
from fingerprint_dag.settings import result_values
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.known_drivers import known_drivers
from fingerprint_dag.trajectories.load import load_recordings

MOST_SHOWN = 30


def identify_files(home: Home, overrides: Mapping[str, Any], paths: Sequence[Path], out: Path | None) -> None:
    if out:
        check_destination(home, out, inputs=paths)
    settings, quality = home.settings(overrides), []
    known = known_drivers(home, settings.adapt_fingerprints)

    def recordings() -> Iterator[Recording]:
        for recording, findings in load_recordings(paths, settings):
            quality.append(findings)
            yield recording

    matches = identify(recordings(), known, settings)
    print_findings(pl.concat(quality))
    _show(matches, len(known.names), settings.false_alarm_rate)
    if out:
        rows = write_table([matches], out, {"table": "matches", "settings": result_values(settings)})
        say(f"Wrote {rows:,} {'row' if rows == 1 else 'rows'} to {out}.")


def _show(matches: pl.DataFrame, known: int, false_alarm_rate: float) -> None:
    unnamed = (
        pl.when(pl.col("best_match").is_null())
        .then(pl.lit("(too little driving)"))
        .when(pl.col("none_probability") > 0.5)
        .then(pl.lit("(none of them)"))
        .otherwise(pl.lit("(unsure)"))
    )
    columns = {"best match": _with_chance("best_match", "match_probability")}
    if checked := matches["doubtful"].count():
        claim = pl.coalesce(_with_chance("claimed_driver", "claimed_probability"), "claimed_driver")
        columns |= {"claimed": claim, "flag": pl.when("doubtful").then(pl.lit("doubtful")).otherwise(pl.lit(""))}
        matches = matches.sort("doubtful", descending=True, nulls_last=True, maintain_order=True)
    shown = matches.head(MOST_SHOWN).select(
        *(["recording"] if matches["vehicle_id"].is_duplicated().any() else []),
        vehicle="vehicle_id",
        seconds=pl.col("seconds").round().cast(int),
        driver=pl.coalesce("driver", unnamed),
        **columns,
    )
    show_table(f"Among {known:,} known {'driver' if known == 1 else 'drivers'}", shown.columns, shown.rows())
    if matches.height > MOST_SHOWN:
        say(f"and {matches.height - MOST_SHOWN:,} more, which --out FILE writes")
    say()
    for note in matches["note"].drop_nulls().unique(maintain_order=True):
        say(note)
    if checked:
        say(
            f"Doubtful: {matches['doubtful'].sum():,} of {checked:,} with a known driver's name. About "
            f"{100 * false_alarm_rate:g}% of honest trips are flagged (false_alarm_rate): a flag is a reason to look."
        )
    say("A match is to a car and its driver together, and is no proof of who drove.")


def _with_chance(name: str, probability: str) -> pl.Expr:
    return pl.format("{} ({}%)", name, (100 * pl.col(probability)).round().clip(1, 99).cast(int))
