"""The `quality` table: what reading and cleaning found."""

from typing import SupportsFloat

import polars as pl

from fingerprint_dag.schema import QUALITY
from fingerprint_dag.trajectories.recordings import SourceFile


class Tally:
    """One recording's measures, in the order in which they were taken."""

    def __init__(self) -> None:
        self._rows: list[tuple[str, float, str | None]] = []

    def add(self, measure: str, value: SupportsFloat, note: str | None = None) -> None:
        """The note is a finding for the user, and is kept only where the value is not 0."""
        self._rows.append((measure, float(value), note if value else None))

    def table(self, site: str, recording: str) -> pl.DataFrame:
        return pl.DataFrame([(None, site, recording, *row) for row in self._rows], QUALITY, orient="row")


def file_quality(file: SourceFile) -> pl.DataFrame:
    """A file's rows of the table. Its `rows_kept` are the rows handed on to its recordings."""
    report = file.report
    rows = [
        ("rows_read", report.rows, None),
        *((finding.measure, finding.value, finding.note) for finding in report.findings),
        ("rows_kept", sum(part.rows for part in report.parts), None),
    ]
    return pl.DataFrame([(file.name, None, None, *row) for row in rows], QUALITY, orient="row")
