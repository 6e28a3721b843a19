"""Small homes, and the command line run on them."""

import functools
import socket
import sys
import time
from pathlib import Path

import dagster as dg
import numpy as np
import polars as pl
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

from benchmarks.export import write_export
from fingerprint_dag.cli import app
from fingerprint_dag.pipeline.instance import open_instance
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.manifest import read_manifest
from fingerprint_dag.store.results import Results

EXECUTABLE = str(Path(sys.executable).with_name("fingerprint"))
QUICK = "train_steps = 30\nfolds = 2\nforest_trees = 5\nboosting_rounds = 10\n"
TRIPS = 'name_pattern = "{driver}_{number}"\ncolumn_map = { time = "time", speed = "speed (m/s)", gap = "gap" }\n'


def quick_home(root, settings=""):
    home = Home(root).create()
    home.settings_file.write_text(QUICK + settings)
    return home


def replace_function(monkeypatch, asset, function):
    """Have a declared asset call this function, with the same arguments."""
    monkeypatch.setitem(vars(asset), "function", functools.wraps(asset.function)(function))


def write_recording(path, number, rows=40_000):
    write_export(path, recordings=1, rows_per_recording=rows, first_recording=number)
    return path


def write_trips(folder, numbers, drivers=4, seconds=60):
    """Logs at 5 Hz of a car behind another, as `p<driver>_<number>.csv`. TRIPS has the settings that read them."""
    folder.mkdir(parents=True, exist_ok=True)
    time = np.arange(5 * seconds) / 5
    for number in numbers:
        random, driver = np.random.default_rng(number), number % drivers
        waves = np.sin(time[:, None] * random.uniform(0.1, 0.6, 3) + random.uniform(0, 7, 3))
        speed = random.uniform(10, 20) + (0.5 + driver / drivers) * waves.sum(axis=1)
        gap = 3 + speed * (2 - driver / drivers) + waves[:, 0]
        log = pl.DataFrame({"time": time, "speed (m/s)": speed, "gap": gap})
        log.write_csv(folder / f"p{driver}_{number}.csv", float_precision=3)


def fingerprint(home, *arguments, status=0):
    """Run a command in this process, and return what it printed."""
    result = CliRunner().invoke(app, [*map(str, arguments), "--home", str(home.root)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    assert "Traceback" not in result.output
    return result.output


def table(home, name):
    return Results.with_table(home, name).table(name)


def shown_rows(home, asset):
    """The number of rows that Dagster shows: for a partitioned asset, summed over each partition's last event."""
    with open_instance(home) as instance:
        records = instance.fetch_materializations(dg.AssetKey(asset), limit=1000).records
    last = {record.partition_key: record.asset_materialization.metadata for record in reversed(records)}
    name = "dagster/row_count" if None in last else "dagster/partition_row_count"
    return sum(metadata[name].value for metadata in last.values()) if last else None


def table_names(home):
    return read_manifest(home).tables


def assert_same_tables(home, other, names=None):
    for name in names or table_names(other):
        assert_frame_equal(table(home, name), table(other, name), rel_tol=0, abs_tol=1e-6)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.3)
    return outcome


def skip_reasons(instance):
    """Why the sensor started no run, for each of its ticks."""
    states = instance.all_instigator_state()
    ticks = (tick for state in states for tick in instance.get_ticks(state.instigator_origin_id, state.selector_id))
    return [tick.skip_reason or "" for tick in ticks]
