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
    _show(matches, len(known.names))
    if out:
        rows = write_table([matches], out, {"table": "matches", "settings": result_values(settings)})
        say(f"Wrote {rows:,} {'row' if rows == 1 else 'rows'} to {out}.")


def _show(matches: pl.DataFrame, known: int) -> None:
    unnamed = pl.when(pl.col("best_match").is_null()).then(pl.lit("(too little driving)"))
    shown = matches.head(MOST_SHOWN).select(
        *(["recording"] if matches["vehicle_id"].is_duplicated().any() else []),
        vehicle="vehicle_id",
        seconds=pl.col("seconds").round().cast(int),
        driver=pl.coalesce("driver", unnamed, pl.lit("(none of them)")),
        **{"best match": "best_match", "probability": "match_probability"},
    )
    show_table(f"Among {known:,} known {'driver' if known == 1 else 'drivers'}", shown.columns, shown.rows())
    if matches.height > MOST_SHOWN:
        say(f"and {matches.height - MOST_SHOWN:,} more, which --out FILE writes")
    say()
    for note in matches["note"].drop_nulls().unique(maintain_order=True):
        say(note)
    say("A match is to a car and its driver together, and is no proof of who drove.")
