"""The answer to a request for profiles, the same from `fingerprint serve` and from `mlflow models serve`."""

import json
from threading import Lock

import polars as pl
from mlflow.exceptions import MlflowException
from mlflow.pyfunc.scoring_server import infer_and_parse_data

from fingerprint_dag.errors import FingerprintError, InputError, describe
from fingerprint_dag.scoring.model import Model
from fingerprint_dag.sources.inputs import Upload, from_pandas
from fingerprint_dag.trajectories.quality import findings

# One period of NGSIM is about 150 MB of text. JSON, Parquet and packed files need more memory for each byte.
TEXT_BYTES = 200_000_000
OTHER_BYTES = 40_000_000

_one_at_a_time = Lock()  # each request uses every core, and the limits hold for one


def most_bytes(content_type: str) -> int:
    return TEXT_BYTES if content_type.startswith("text/") else OTHER_BYTES


def answer(model: Model, body: bytes, content_type: str) -> tuple[int, str]:
    """The status, and the JSON text."""
    if len(body) > most_bytes(content_type):
        limit = f"{TEXT_BYTES / 1e6:g} MB as text/csv, and {OTHER_BYTES / 1e6:g} MB in any other form"
        return _refusal(413, f"A request may hold {limit}. Split it, or use `fingerprint score`.")
    try:
        with _one_at_a_time:
            scored = model.score(_table_in(body) if content_type.startswith("application/json") else Upload(body))
    except FingerprintError as error:
        return _refusal(400, describe(error))
    notes = json.dumps([*findings(scored.quality), *scored.notes])
    return 200, f'{{"predictions": {scored.drivers.write_json()}, "findings": {notes}}}'


def _table_in(body: bytes) -> pl.DataFrame:
    try:
        return from_pandas(infer_and_parse_data(json.loads(body)))
    except (MlflowException, ValueError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"Send JSON as dataframe_split or dataframe_records. {str(error)[:200]}") from None


def _refusal(status: int, message: str) -> tuple[int, str]:
    return status, json.dumps({"error_code": "INVALID_PARAMETER_VALUE", "message": message})  # as MLflow words it
