import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=25)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference_data():
    """The folder of real NGSIM pieces, SUMO output and expected values, which is not part of the project."""
    folder = os.environ.get("FINGERPRINT_TEST_DATA")
    if folder and Path(folder).is_dir():
        return Path(folder)
    outcome = pytest.fail if os.environ.get("FINGERPRINT_REQUIRE_TEST_DATA") else pytest.skip
    return outcome("FINGERPRINT_TEST_DATA does not name a folder of reference data")


@pytest.fixture(scope="session")
def us101_files(reference_data):
    return [reference_data / "ngsim" / name for name in ("us101_first_two_minutes.csv", "us101_lane_changers.csv")]
