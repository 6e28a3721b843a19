"""Whether runs go to workers, and where the servers are. Importing this imports neither Celery nor Dagster."""

import os
from importlib.util import find_spec
from pathlib import Path

from fingerprint_dag.errors import UsageError
from fingerprint_dag.store.home import Home

REDIS_VARIABLE = "FINGERPRINT_REDIS_URL"
POSTGRES_VARIABLE = "FINGERPRINT_POSTGRES_URL"
SCHEMES = {REDIS_VARIABLE: "redis://", POSTGRES_VARIABLE: "postgresql+psycopg2://"}
TEAM_MODULES = ("dagster_celery", "dagster_postgres", "psycopg2", "redis")


def uses_workers() -> bool:
    return bool(os.environ.get(REDIS_VARIABLE))


def require_team() -> None:
    if not all(map(find_spec, TEAM_MODULES)):
        raise UsageError(
            'Workers need the team extra. Install it with `pip install -e ".[team]"` in the checkout, '
            f"or unset {REDIS_VARIABLE} to run in one process."
        )
    for variable, scheme in SCHEMES.items():
        if not os.environ.get(variable, "").startswith(scheme):
            raise UsageError(
                f"Workers need {variable} set to an address that starts with {scheme}."
                " docs/deployment.md has an example."
            )


def team_folder(home: Home) -> Path:
    """The team's DAGSTER_HOME. It is apart from the home's own, so that the home still works without the servers."""
    return home.root / "team"
