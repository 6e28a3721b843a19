import polars as pl
import pytest

from fingerprint_dag.drivers.observation.observe import observe
from fingerprint_dag.drivers.reference.scores import fit_reference
from fingerprint_dag.settings import Settings
from fingerprint_dag.sources.sample import SAMPLE
from fingerprint_dag.trajectories.load import load_recordings


@pytest.fixture(scope="package")
def sample():
    ((recording, _),) = load_recordings([SAMPLE], Settings())
    return recording


@pytest.fixture(scope="package")
def truth():
    return pl.read_csv(SAMPLE.with_name("truth.csv"), schema_overrides={"vehicle_id": pl.String})


@pytest.fixture(scope="package")
def observations(sample):
    return observe(sample, Settings())


@pytest.fixture(scope="package")
def reference(observations):
    return fit_reference([observations], Settings())


@pytest.fixture(scope="package")
def drivers(reference, observations):
    return reference.describe(observations)


@pytest.fixture(scope="package")
def us101(us101_files):
    ((recording, _),) = load_recordings(us101_files, Settings())
    return recording


@pytest.fixture(scope="package")
def us101_reference(us101):
    return fit_reference([observe(us101, Settings())], Settings())
