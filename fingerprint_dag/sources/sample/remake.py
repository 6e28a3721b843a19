"""Make the built-in sample again: `python -m fingerprint_dag.sources.sample.remake`."""

from pathlib import Path

import polars as pl
import pyarrow.parquet as pq

from fingerprint_dag.sources.files import TRUTH_FILE
from fingerprint_dag.sources.sample import SAMPLE
from fingerprint_dag.sources.simulation.run import simulate_tables

VEHICLES = 780
SEED = 0
DECIMALS = {"Local_X": 3, "Local_Y": 3, "v_Vel": 2, "v_Acc": 2, "Space_Headway": 2, "Time_Headway": 2}


def write_sample(path: Path) -> None:
    """Decimals stored as differences of integers take half the room of floats, and lose nothing."""
    rows, truth = simulate_tables(VEHICLES, SEED, print)
    rows = rows.drop("Global_X", "Global_Y").cast({name: pl.Decimal(9, places) for name, places in DECIMALS.items()})
    steady = [*DECIMALS, "Frame_ID", "Global_Time"]
    pq.write_table(
        rows.to_arrow(),
        path,
        compression="zstd",
        compression_level=19,
        store_decimal_as_integer=True,
        use_dictionary=[name for name in rows.columns if name not in steady],
        column_encoding=dict.fromkeys(steady, "DELTA_BINARY_PACKED"),
    )
    truth.write_csv(path.with_name(TRUTH_FILE))


if __name__ == "__main__":
    write_sample(SAMPLE)
