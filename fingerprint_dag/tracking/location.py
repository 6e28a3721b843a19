"""Which MLflow store a run writes to, and where a browser finds it. Importing this does not import MLflow."""

import os
import socket
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urlsplit

from fingerprint_dag.atomic import replace_text
from fingerprint_dag.settings import Settings
from fingerprint_dag.sources.files import content_digest
from fingerprint_dag.store.home import Home

REGISTERED_MODEL = "driver-profiler"
CHAMPION = "champion"
EXPERIMENT = "fingerprint-dag"
OWN_EXPERIMENT_ID = 1  # in the home's store, where it is the first after MLflow's default
EXPERIMENT_TAGS = {"mlflow.experimentKind": "custom_model_development"}  # or the UI opens on its GenAI pages
MODEL_ARTIFACT = "model"
PROFILER_IN_MODEL = "artifacts/profiler"
HOST = "127.0.0.1"
MLFLOW_PORTS = range(5000, 5060)  # browsers refuse 5060


def server_for(settings: Settings, uses_sample: bool) -> str | None:
    """The server to use, or None for the home's own database. The sample never goes to a server."""
    return None if uses_sample else settings.mlflow_uri


def database_digest(home: Home) -> str | None:
    """While this is the same, nothing in the home's own store has been deleted or moved."""
    database = home.mlflow / "mlflow.db"
    return content_digest(database) if database.exists() else None


def browser_url(home: Home, settings: Settings, server: str | None, page: str | None = None) -> str:
    """Without the last part, MLflow opens in its GenAI mode, which shows neither runs nor the registry."""
    root = (settings.mlflow_browser_url or server) if server else f"http://{HOST}:{mlflow_port(home, settings)}"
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


def is_free(port: int) -> bool:
    # macOS lets a server have 127.0.0.1 while another, such as AirPlay's, has the same port on all addresses.
    for address in (HOST, ""):
        with socket.socket() as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)  # as the servers do
            try:
                probe.bind((address, port))
            except OSError:
                return False
    return True


def remembered_port(home: Home) -> int | None:
    with suppress(OSError, ValueError):
        return int((home.mlflow / "port").read_text())
    return None


def remember_port(home: Home, port: int) -> None:
    replace_text(home.mlflow / "port", str(port))


def mlflow_port(home: Home, settings: Settings) -> int:
    """The port for a link: where the home's `ui` serves MLflow, or will. It is remembered, as Dagster stores links."""
    if not (port := settings.mlflow_port or remembered_port(home)):
        remember_port(home, port := next(filter(is_free, MLFLOW_PORTS), MLFLOW_PORTS[0]))
    return port
