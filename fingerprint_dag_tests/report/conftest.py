import dataclasses

import polars as pl
import pytest

from fingerprint_dag.behaviour.measure import measure
from fingerprint_dag.drivers.observation.observe import observe
from fingerprint_dag.drivers.profiler import Profiler
from fingerprint_dag.drivers.reference.population import fit_reference
from fingerprint_dag.models.dataset import build_dataset
from fingerprint_dag.models.evaluation import train_model
from fingerprint_dag.settings import Settings
from fingerprint_dag.sources.sample import SAMPLE
from fingerprint_dag.trajectories.load import load_recordings
from fingerprint_dag_tests.report.pages import first_vehicles, scored

SETTINGS = Settings(folds=2, train_steps=5, batch_size=32, network_width=8, feed_forward_width=8, device="cpu")


@pytest.fixture(scope="package")
def sample():
    """The start of the built-in sample, and the whole sample's quality table."""
    ((recording, quality),) = load_recordings([SAMPLE], SETTINGS)
    return first_vehicles(recording, 80), quality


@pytest.fixture(scope="package")
def trainings(sample):
    dataset = build_dataset([measure(sample[0], SETTINGS)], SETTINGS, list)
    return {name: train_model(name, dataset, SETTINGS, lambda message: None) for name in ("logistic", "transformer")}


@pytest.fixture(scope="package")
def profiler(sample, trainings):
    reference = fit_reference([observe(sample[0], SETTINGS)], SETTINGS)
    return Profiler(SETTINGS, trainings["transformer"].classifier, reference, True, False)


@pytest.fixture(scope="package")
def data(sample, profiler, trainings):
    recording, quality = sample
    return dataclasses.replace(
        scored(profiler, [recording]),
        quality=quality,
        metrics=pl.concat(training.metrics for training in trainings.values()),
        predictions=pl.concat(training.predictions for training in trainings.values()),
        early_calls=trainings["transformer"].early,
    )
