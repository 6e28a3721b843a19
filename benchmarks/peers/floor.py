"""The floor: Polars parses the needed columns, and nothing else is done."""

from pathlib import Path

import polars as pl

from benchmarks.peers import job

TYPES = (
    dict.fromkeys(job.NEEDED_COLUMNS, pl.Float32)
    | dict.fromkeys(["Vehicle_ID", "Frame_ID", "v_Class", "Lane_ID", "Preceding"], pl.Int32)
    | {"Global_Time": pl.Int64, "Location": pl.String}
)


def parse(source: Path) -> pl.DataFrame:
    """Cells with a thousands separator come out null: repairing them is work above the floor."""
    return pl.read_csv(source, columns=job.NEEDED_COLUMNS, schema_overrides=TYPES, ignore_errors=True)


def run(source: Path, out: Path) -> None:
    parse(source)


if __name__ == "__main__":
    job.main(run)
