"""Which MLflow store a run writes to. Importing this does not import MLflow."""

import os
from typing import Any
from urllib.parse import unquote, urlsplit

from fingerprint_dag.settings import Settings
from fingerprint_dag.sources.files import content_digest
from fingerprint_dag.store.home import Home
from fingerprint_dag.tracking.port import mlflow_port

REGISTERED_MODEL = "driver-profiler"
CHAMPION = "champion"
EXPERIMENT = "fingerprint-dag"
OWN_EXPERIMENT_ID = 1  # in the home's store, where it is the first after MLflow's default
EXPERIMENT_TAGS = {"mlflow.experimentKind": "custom_model_development"}  # or the UI opens on its GenAI pages
MODEL_ARTIFACT = "model"
PROFILER_IN_MODEL = "artifacts/profiler"


def server_for(settings: Settings, uses_sample: bool) -> str | None:
    """The server to use, or None for the home's own database. The sample never goes to a server."""
    return None if uses_sample else settings.mlflow_uri


def database_digest(home: Home) -> str | None:
    """While this is the same, nothing in the home's own store has been deleted or moved."""
    database = home.mlflow / "mlflow.db"
    return content_digest(database) if database.exists() else None


def browser_url(home: Home, settings: Settings, server: str | None, page: str | None = None) -> str:
    """Without the last part, MLflow opens in its GenAI mode, which shows neither runs nor the registry."""
    root = (settings.mlflow_browser_url or server) if server else f"http://127.0.0.1:{mlflow_port(home, settings)}"
    page = page or ("#/experiments" if server else f"#/experiments/{OWN_EXPERIMENT_ID}/runs")
    return f"{without_password(root)}/{page}?workflowType=machine_learning"


def password_moved_to_environment(overrides: dict[str, Any]) -> dict[str, Any]:
    """Dagster stores a run's settings, so credentials in `mlflow_uri` go to MLflow's own variables instead."""
    if not (parts := urlsplit(overrides.get("mlflow_uri") or "")).username:
        return overrides
    os.environ["MLFLOW_TRACKING_USERNAME"] = unquote(parts.username)
    os.environ["MLFLOW_TRACKING_PASSWORD"] = unquote(parts.password or "")
    return overrides | {"mlflow_uri": without_password(overrides["mlflow_uri"])}


def without_password(url: str) -> str:
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl().rstrip("/")
