"""The backup and restore commands of docs/deployment.md, with what they run in containers run here."""

import re
import shutil

import pytest

from fingerprint_dag.store.home import Home
from fingerprint_dag.store.results import Results
from fingerprint_dag_tests.deployment.stack import LOOPBACK, ROOT
from fingerprint_dag_tests.homes import QUICK, write_recording

pytestmark = [pytest.mark.services, pytest.mark.acceptance]

IN_A_CONTAINER = r"docker compose (?:exec -T|run --rm --no-deps -T) \w+ "


def documented_scripts():
    section = (ROOT / "docs" / "deployment.md").read_text().partition("## Backing up")[2].partition("\n## ")[0]
    for block in re.findall(r"```sh\n(.*?)```", section, re.S):
        lines = re.sub(IN_A_CONTAINER, "", block).splitlines()
        yield "\n".join(line for line in lines if not line.startswith("docker compose"))  # they start and stop services


def succeed(stack, *command):
    done = stack.call("code", command, PGHOST=LOOPBACK, PGPORT=stack.ports["5432"])
    assert done.returncode == 0, done.stderr
    return done.stdout


def start(stack):
    stack.start("mlflow")
    stack.start_workers("one")
    stack.wait_until_healthy("mlflow")


def test_a_backup_restored_into_empty_volumes_has_the_tables_the_runs_and_the_champion(stack):
    back_up, restore = (script.replace("-C /data", "-C .") for script in documented_scripts())
    home = Home(stack.home)
    home.settings_file.write_text(QUICK + home.settings_file.read_text())
    landed = write_recording(stack.folder / "first.csv", 0)
    shutil.copy(landed, home.landing)
    start(stack)
    succeed(stack, "fingerprint", "run")
    drivers = Results.published(home).table("drivers")
    succeed(stack, "bash", "-ec", back_up)

    for name in list(stack.processes):
        stack.stop(name)
    for volume in ("home", "artifacts", "postgresql"):
        shutil.rmtree(stack.folder / volume)
    stack.start_servers()
    shutil.copy(landed, home.landing)
    succeed(stack, "bash", "-ec", restore)
    start(stack)

    assert Results.published(home).table("drivers").equals(drivers)
    assert "Nothing has changed" in succeed(stack, "fingerprint", "run")
    assert "version 1" in succeed(stack, "fingerprint", "score", str(landed), "--out", "scored.csv")
    assert succeed(stack, "psql", "-AtU", "fingerprint", "dagster", "-c", "SELECT status FROM runs") == "SUCCESS\n"
