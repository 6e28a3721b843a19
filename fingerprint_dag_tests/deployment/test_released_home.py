"""A team's home as the first release left it."""

import shutil

import pytest
import yaml

from fingerprint_dag.store.home import Home
from fingerprint_dag.store.results import Results
from fingerprint_dag_tests.deployment.stack import Stack
from fingerprint_dag_tests.released import unpack

pytestmark = pytest.mark.services

STORAGE = {
    "module": "fingerprint_dag.pipeline.distributed.storage",
    "class": "KeptStorage",
    "config": {"postgres_url": {"env": "FINGERPRINT_POSTGRES_URL"}},
}


def test_a_teams_home_of_format_1_keeps_its_tables_and_runs_on_workers(tmp_path, require_programs):
    require_programs("initdb", "postgres", "psql", "redis-server", "redis-cli")
    with Stack() as stack:
        home = Home(shutil.copytree(unpack("format_1", tmp_path) / "home", stack.home))
        # That release's team/dagster.yaml was the home's own, with PostgreSQL in place of the event log.
        config = yaml.safe_load((home.dagster / "dagster.yaml").read_text()) | {"storage": {"custom": STORAGE}}
        del config["event_log_storage"]
        (home.root / "team").mkdir()
        (home.root / "team" / "dagster.yaml").write_text(yaml.safe_dump(config))
        drivers = Results.with_table(home, "drivers").table("drivers")

        stack.start_servers()
        stack.start_workers("one")
        done = stack.call("code", ["fingerprint", "run", "--until", "labels"])
        assert done.returncode == 0, done.stderr
        assert "succeeded" in stack.log("one")
        assert Results.published(home).table("labels").height
        assert Results.with_table(home, "drivers").table("drivers").equals(drivers)
