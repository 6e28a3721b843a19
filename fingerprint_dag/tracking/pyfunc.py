"""The saved profiler as an MLflow model: raw trajectory rows in, the `drivers` table out."""

import os
import shutil
import sys
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mlflow.pyfunc
import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.pyfunc import scoring_server
from mlflow.pyfunc.model import PythonModel

from fingerprint_dag.errors import FingerprintError
from fingerprint_dag.scoring.model import Model
from fingerprint_dag.tracking.location import MODEL_ARTIFACT, REGISTERED_MODEL
from fingerprint_dag.tracking.serving import answer
from fingerprint_dag.tracking.tracker import TrackedRun

# MLflow runs this when it loads the model, so the class must keep its name and its module.
# A script, unlike a pickle, can be read before it is trusted.
SCRIPT = """import mlflow

from fingerprint_dag.tracking.pyfunc import ProfilerModel

mlflow.models.set_model(ProfilerModel())
"""


class ProfilerModel(PythonModel):
    def load_context(self, context: Any) -> None:
        asked = os.environ.get("FINGERPRINT_POOL_SIMULATED") == "true"
        model = Model.load(Path(context.artifacts["profiler"]), REGISTERED_MODEL)
        self.model = replace(model, settings=model.settings.model_copy(update={"pool_simulated": asked}))
        if "mlflow.pyfunc.scoring_server.app" in sys.modules:
            # This process is `mlflow models serve`. It has no hook for a request's bytes, and would give them to
            # pandas, which takes the ids 1.1 and 1.10 for one, and NA for none.
            scoring_server.invocations = self._invocations

    def _invocations(self, data: bytes, content_type: str | None, model: Any, input_schema: Any) -> Any:
        status, text = answer(self.model, data, content_type or "")
        return scoring_server.InvocationsResponse(text, status, "application/json")

    def predict(self, context: Any, model_input: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        try:
            return self.model.profile(model_input).to_pandas(use_pyarrow_extension_array=True)
        except FingerprintError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None


def log_pyfunc(profiler_folder: Path, mlflow_run: TrackedRun) -> None:
    with TemporaryDirectory() as folder:
        (script := Path(folder, "driver_profiler.py")).write_text(SCRIPT)
        # MLflow takes the path for a URI, in which a home's ? or % means something else.
        profiler = shutil.copytree(profiler_folder, Path(folder, "profiler"))
        mlflow.pyfunc.save_model(
            str(Path(folder, "artifacts", MODEL_ARTIFACT)),
            python_model=str(script),
            artifacts={"profiler": str(profiler)},
            signature=False,  # the columns depend on the format of the rows
            pip_requirements=[f"mlflow=={version('mlflow')}"],
        )
        mlflow_run.log(artifacts=Path(folder, "artifacts"))
