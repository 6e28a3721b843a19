import pytest

from fingerprint_dag.behaviour.measure import measure
from fingerprint_dag.models.folds import everything
from fingerprint_dag.models.loading import fit_models
from fingerprint_dag_tests.models.traffic import QUICK, changed, dataset_of, silent, traffic


@pytest.fixture(scope="package")
def dataset():
    return dataset_of(traffic())


@pytest.fixture(scope="package")
def unseen():
    return measure(traffic(vehicles=100, seed=1), QUICK)


@pytest.fixture(scope="package")
def trained():
    """A transformer that has had long enough to learn the rule."""
    settings, many = changed(train_steps=300, device="cpu"), dataset_of(traffic(vehicles=200))
    return fit_models("transformer", many, [everything(many, settings)], settings, silent)[0]
