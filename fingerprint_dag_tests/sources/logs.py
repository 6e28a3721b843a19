"""One made-up drive as a logger's table, and the parts that a reader makes of it."""

from collections import defaultdict

import numpy as np
import polars as pl

from fingerprint_dag.settings import Settings
from fingerprint_dag.sources.inputs import Upload
from fingerprint_dag.sources.read import read_file, read_table

METRES_A_DEGREE = 110_574  # of latitude, at the equator


def drive(seconds=90, rate_hz=1, mean_mps=15):
    """Due north from the equator."""
    time = np.arange(seconds * rate_hz + 1) / rate_hz
    latitude = (mean_mps * time - 30 * np.cos(time / 10) + 30) / METRES_A_DEGREE
    return pl.DataFrame({"time": time, "speed_mps": mean_mps + 3 * np.sin(time / 10), "lat": latitude, "lon": 9.0})


def stamped(rows, start, spelling=None):
    """With dates and times from `start` on, as text if a spelling is given."""
    times = pl.lit(start) + pl.duration(milliseconds=(pl.col("time") * 1000).round())
    return rows.with_columns(time=times.dt.to_string(spelling) if spelling else times)


def parts_of(source, **settings):
    """Each part with its rows, and the findings by measure, from a table, a text, bytes or a path."""
    batches = defaultdict(list)
    source = source.encode() if isinstance(source, str) else source
    read = read_table if isinstance(source, pl.DataFrame) else read_file
    source = Upload(source) if isinstance(source, bytes) else source
    report = read(source, Settings(**settings), lambda part, rows: batches[part].append(rows))
    findings = {finding.measure: finding for finding in report.findings}
    return [(part, pl.concat(batches[part.name])) for part in report.parts], findings


def rows_of(source, **settings):
    ((_, rows),), _ = parts_of(source, **settings)
    return rows


def assert_is_drive(rows, expected):
    np.testing.assert_allclose((rows["frame"] - rows["frame"][0]) / 1000, expected["time"] - expected["time"][0])
    np.testing.assert_allclose(rows["speed"], expected["speed_mps"], atol=0.01)
