"""What the tests of a running stack look at."""

import shutil
from collections import defaultdict

from polars.testing import assert_frame_equal

from fingerprint_dag.store.home import Home
from fingerprint_dag.store.results import Results


def workers_by_step(instance, run_id):
    """The workers that started each step, in turn."""
    workers = defaultdict(list)
    for entry in instance.all_logs(run_id):
        event = entry.dagster_event
        if event and event.is_engine_event and (worker := event.engine_event_data.metadata.get("Celery worker")):
            workers[event.step_key].append(worker.value.removeprefix("celery@"))
    return dict(workers)


def run_in_one_process(stack, landing, *arguments):
    """The results of the embedded pipeline on these files with the stack's settings, in a home of its own."""
    home = Home(stack.folder / "alone")
    shutil.rmtree(home.root, ignore_errors=True)
    shutil.copytree(landing, home.landing)
    lines = (stack.home / "settings.toml").read_text().splitlines(keepends=True)
    home.settings_file.write_text("".join(line for line in lines if not line.startswith("mlflow_")))
    command = ["fingerprint", "run", "--home", str(home.root), *arguments]
    done = stack.call("worker", command, FINGERPRINT_REDIS_URL="")
    assert done.returncode == 0, done.stderr
    return Results.published(home)


def assert_same_tables(stack, expected, tables):
    found = Results.published(Home(stack.home))
    assert expected.table("labels").height > 100
    for table in tables:
        assert_frame_equal(found.table(table), expected.table(table), check_exact=True)
