"""Which MLflow store a run writes to. Importing this does not import MLflow."""

import uuid
from urllib.parse import urlsplit

from fingerprint_dag.atomic import replace_text
from fingerprint_dag.settings import Settings
from fingerprint_dag.store.home import Home

REGISTERED_MODEL = "driver-profiler"
CHAMPION = "champion"
EXPERIMENT = "fingerprint-dag"
EXPERIMENT_TAGS = {"mlflow.experimentKind": "custom_model_development"}  # or the UI opens on its GenAI pages
MODEL_ARTIFACT = "model"
PROFILER_IN_MODEL = "artifacts/profiler"
PROVENANCE_FILE = "provenance.json"  # in a profiler's folder: what it was trained on


def server_for(settings: Settings, uses_sample: bool) -> str | None:
    """The server to use, or None for the home's own database. The sample never goes to a server."""
    return None if uses_sample else settings.mlflow_uri


def store_identity(home: Home, server: str | None) -> str:
    """Changes when the store does, so that everything is logged again to a new or emptied one."""
    if server:
        return without_password(server)
    marker = home.mlflow / "id"
    with home.lock("store"):  # threads that ask at once must get one answer
        if not marker.exists():
            replace_text(marker, uuid.uuid4().hex)
    return marker.read_text()


def browser_url(settings: Settings, server: str | None) -> str:
    if server:
        return without_password(settings.mlflow_browser_url or server)
    return f"http://127.0.0.1:{settings.mlflow_port}"


def without_password(url: str) -> str:
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl().rstrip("/")
