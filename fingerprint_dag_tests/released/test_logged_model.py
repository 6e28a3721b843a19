"""MLflow runs the script that was logged with a model, which imports today's code."""

import pandas as pd
import polars as pl
import pytest

from fingerprint_dag.tracking.pyfunc import SCRIPT
from fingerprint_dag_tests.released import unpack


def test_a_model_that_an_earlier_release_logged_still_predicts(tmp_path):
    import mlflow.pyfunc

    (logged,) = (file.parent for file in unpack("format_1", tmp_path).rglob("MLmodel"))
    assert (logged / "driver_profiler.py").read_text() == SCRIPT  # format 2 logged the same
    found = mlflow.pyfunc.load_model(str(logged)).predict(pd.read_parquet(tmp_path / "home/landing/simulated.parquet"))
    expected = pl.read_parquet(tmp_path / "expected" / "drivers.parquet")["aggressive_probability"]
    assert pl.from_pandas(found)["aggressive_probability"].to_list() == pytest.approx(expected.to_list(), abs=1e-4)
