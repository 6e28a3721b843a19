import pytest

from fingerprint_dag.store.home import Home
from fingerprint_dag_tests.released import unpack


@pytest.fixture
def released(request, tmp_path):
    """The archive that the test's module names."""
    return unpack(request.module.ARCHIVE, tmp_path)


@pytest.fixture
def home(released):
    return Home(released / "home")
