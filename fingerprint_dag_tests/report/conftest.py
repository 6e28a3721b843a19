import dataclasses

import polars as pl
import pytest

from fingerprint_dag.drivers.observation.observe import observe
from fingerprint_dag.drivers.reference.scores import fit_reference
from fingerprint_dag.settings import Settings
from fingerprint_dag.sources.sample import SAMPLE
from fingerprint_dag.trajectories.joining import join_recordings
from fingerprint_dag.trajectories.load import load_recordings
from fingerprint_dag_tests.report.pages import SETTINGS, first_vehicles, model_tables, scored
from fingerprint_dag_tests.report.trips import as_a_run, as_files, named_trips


@pytest.fixture(scope="package")
def sample():
    """The start of the built-in sample, and the whole sample's quality table."""
    ((recording, quality),) = load_recordings([SAMPLE], SETTINGS)
    return first_vehicles(recording, 80), quality


@pytest.fixture(scope="package")
def reference(sample):
    return fit_reference([observe(sample[0], SETTINGS)], SETTINGS)


@pytest.fixture(scope="package")
def data(sample, reference):
    """As after a full run, but with made-up tables in the place of training."""
    data = scored(reference, [sample[0]])
    return dataclasses.replace(
        data,
        quality=sample[1],
        drivers=data.drivers.with_columns(aggressive_probability=pl.col("aggressiveness_score") / 100),
        **model_tables(data.drivers),
    )


@pytest.fixture(scope="package")
def trips():
    """Six people with two trips each, a file for each trip."""
    return as_a_run(
        list(as_files(named_trips(["Ann", "Joanna", "Bob", "Cy", "Dee", "Eli"] * 2))), Settings(tailgating_s=1.1)
    )


@pytest.fixture(scope="package")
def joined_trips(trips):
    (joined,) = join_recordings(trips.recordings())
    return dataclasses.replace(trips, recordings=lambda: [joined])
