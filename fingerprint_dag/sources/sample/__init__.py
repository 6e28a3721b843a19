"""The built-in sample: one simulated recording, with its drivers' planted aggressiveness in `truth.csv` beside it."""

from pathlib import Path

SAMPLE = Path(__file__).with_name("simulated_freeway.parquet")
