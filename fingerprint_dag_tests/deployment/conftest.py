import os

import dagster as dg
import pytest

from fingerprint_dag_tests.deployment.stack import Stack, missing_programs


@pytest.fixture(scope="session")
def require_programs():
    def require(*names):
        if missing := missing_programs(*names):
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"Not installed: {', '.join(missing)}")

    return require


@pytest.fixture(scope="module")
def stack(require_programs):
    """PostgreSQL and Redis, and a home that is ready for them."""
    require_programs("initdb", "postgres", "psql", "redis-server", "redis-cli")
    with Stack() as stack:
        stack.start_servers()
        yield stack


@pytest.fixture(scope="module")
def instance(stack):
    with pytest.MonkeyPatch.context() as patch:
        for variable in ("FINGERPRINT_POSTGRES_URL", "PGPASSWORD"):
            patch.setenv(variable, stack.environment("code")[variable])
        with dg.DagsterInstance.from_config(str(stack.home / "team")) as instance:
            yield instance
