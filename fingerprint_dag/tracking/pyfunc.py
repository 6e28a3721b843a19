"""The saved profiler as an MLflow model: raw trajectory rows in, the `drivers` table out."""

import os
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mlflow.pyfunc
import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.pyfunc.model import PythonModel

from fingerprint_dag.drivers.profiler import Profiler
from fingerprint_dag.errors import FingerprintError
from fingerprint_dag.sources.inputs import from_pandas
from fingerprint_dag.study.ratings.model import RatingModel
from fingerprint_dag.study.ratings.prediction import score_and_rate
from fingerprint_dag.tracking.location import MODEL_ARTIFACT
from fingerprint_dag.tracking.tracker import TrackedRun

# MLflow runs this when it loads the model. A script, unlike a pickle, can be read before it is trusted.
SCRIPT = """import mlflow

from fingerprint_dag.tracking.pyfunc import ProfilerModel

mlflow.models.set_model(ProfilerModel())
"""


class ProfilerModel(PythonModel):
    def load_context(self, context: Any) -> None:
        self.profiler = Profiler.load(Path(context.artifacts["profiler"]))
        self.rating = RatingModel.load(Path(context.artifacts["profiler"]))
        asked = os.environ.get("FINGERPRINT_POOL_SIMULATED") == "true"
        self.settings = self.profiler.settings.model_copy(update={"pool_simulated": asked})

    def predict(self, context: Any, model_input: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        try:
            scored = score_and_rate(self.profiler, self.rating, from_pandas(model_input), self.settings)
        except FingerprintError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None
        # With NumPy columns a null would be served as NaN, which is not JSON.
        return scored.drivers.to_pandas(use_pyarrow_extension_array=True)


def log_pyfunc(profiler_folder: Path, mlflow_run: TrackedRun) -> None:
    with TemporaryDirectory() as folder:
        (script := Path(folder, "driver_profiler.py")).write_text(SCRIPT)
        mlflow.pyfunc.save_model(
            str(Path(folder, "artifacts", MODEL_ARTIFACT)),
            python_model=str(script),
            artifacts={"profiler": str(profiler_folder)},
            signature=False,  # the columns depend on the format of the rows
            pip_requirements=[f"mlflow=={version('mlflow')}"],
        )
        mlflow_run.log(artifacts=Path(folder, "artifacts"))
