"""The `quality` table: what reading and cleaning found."""

from collections.abc import Iterable
from pathlib import PurePath
from typing import SupportsFloat

import polars as pl

from fingerprint_dag.schema import QUALITY
from fingerprint_dag.sources.formats.sites import place_name
from fingerprint_dag.trajectories.planning.recordings import SourceFile
from fingerprint_dag.trajectories.runs import Runs, take

_LEFT_OUT_PREFIX = "vehicles_left_out_"
_REASONS = {
    "out_of_bounds": "speed or acceleration out of bounds",
    "no_position_or_speed": "no position or speed",
    "jump": "only jumps",
    "too_brief": "seen for under 0.1 s",
    "parked": "parked throughout",
    "unusable": "an unusable log",
    "class": "not of a studied class",
    "site": "not at a studied site",
    "lane": "not in a studied lane",
    "position": "not on the studied stretch",
    "time": "not at the studied time",
}


class QualityReport:
    """One recording's measures, in the order in which they were first taken."""

    def __init__(self) -> None:
        self._measures: dict[str, tuple[float, str | None]] = {}

    def add(self, measure: str, value: SupportsFloat, note: str | None = None) -> None:
        """The note is a finding for the user, and is kept only where the value is not 0."""
        before, noted = self._measures.get(measure, (0, None))
        self._measures[measure] = before + float(value), (note if value else None) or noted

    def leave_out(self, reason: str, vehicles: int) -> None:
        """Counts vehicles of which no row is studied."""
        if vehicles:
            self.add(_LEFT_OUT_PREFIX + reason, vehicles)

    def drop(self, rows: pl.DataFrame, unwanted: pl.Series, reason: str, note: str | None = None) -> pl.DataFrame:
        """The other rows, by `take`. The unwanted ones are counted, and so are the vehicles that have no others."""
        if not unwanted.any():
            self.add(f"dropped_{reason}", 0)
            return rows
        vehicles = len(Runs.of(rows["vehicle"]))
        kept = take(rows, ~unwanted)
        self.add(f"dropped_{reason}", unwanted.sum(), note)
        self.leave_out(reason, vehicles - len(Runs.of(kept["vehicle"])))
        return kept

    def table(self, site: str, recording: str) -> pl.DataFrame:
        rows = [(None, site, recording, measure, *taken) for measure, taken in self._measures.items()]
        return pl.DataFrame(rows, QUALITY, orient="row")


def quantity(column: str) -> str:
    """What measures and notes call a column: its name without the unit."""
    return column.rpartition("_")[0]


def file_quality(*files: SourceFile) -> pl.DataFrame:
    """These files' rows of the table. A file's `rows_kept` are the rows handed on to its recordings."""
    rows = [
        (file.name, None, None, *row)
        for file in files
        for row in (
            ("rows_read", file.report.rows, None),
            *((finding.measure, finding.value, finding.note) for finding in file.report.findings),
            ("rows_kept", sum(part.rows for part in file.report.parts), None),
        )
    ]
    return pl.DataFrame(rows, QUALITY, orient="row")


def without_folders(quality: pl.DataFrame, files: Iterable[str]) -> pl.DataFrame:
    """Tables are sent on, and a full path tells of the sender's machine."""
    names = {str(path): path.name for path in map(PurePath, files) if path.is_absolute()}
    shortened = pl.col("file", "note").str.replace_many(names, leftmost=True)
    return quality.rechunk().with_columns(shortened) if names else quality  # the patterns are compiled for each chunk


def total(quality: pl.DataFrame, measure: str) -> int:
    """A measure's sum over the recordings. Files have measures of the same names, which are left out."""
    return int(quality.filter(pl.col("recording").is_not_null(), measure=measure)["value"].sum())


def dropped_rows(quality: pl.DataFrame) -> dict[str, int]:
    """Rows dropped from files and recordings, by reason in words. Where resampling adds rows, its count is negative."""
    reason = pl.col("measure").str.strip_prefix("dropped_").str.replace_all("_", " ")
    sums = (
        quality.filter(pl.col("measure").str.starts_with("dropped_"))
        .group_by(reason, maintain_order=True)
        .agg(pl.sum("value").cast(pl.Int64))
    )
    return {reason: rows for reason, rows in sums.iter_rows() if rows}


def lost_vehicles(quality: pl.DataFrame) -> dict[str, int]:
    """The vehicles of which no row is studied, by reason in words. Each counts under the first reason that holds."""
    counts = {words: total(quality, _LEFT_OUT_PREFIX + reason) for reason, words in _REASONS.items()}
    return {words: count for words, count in counts.items() if count}


def findings(quality: pl.DataFrame) -> dict[str, list[str]]:
    """Each note, with the files or recordings that it is about. Files lose their folders, since reports are sent on."""
    places: dict[str, list[str]] = {}
    for row in quality.drop_nulls("note").iter_rows(named=True):
        file, note = row["file"], row["note"]
        if file:
            place = PurePath(file).name
            note = note.replace(file, place)
        else:
            place = place_name(row["site"], row["recording"]) if row["recording"] else "all recordings"
        places.setdefault(note, []).append(place)
    return places
