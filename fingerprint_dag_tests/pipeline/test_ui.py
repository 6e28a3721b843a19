"""`fingerprint ui` with its real daemon, web server and MLflow. The tests share one, and follow each other."""

import os
import re
import signal
import subprocess
from contextlib import suppress

import dagster as dg
import psutil
import pytest
from playwright.sync_api import expect

from fingerprint_dag.engine.graph import Graph
from fingerprint_dag.pipeline.instance import open_instance
from fingerprint_dag.store.manifest import latest_publication
from fingerprint_dag.tracking.registry import current_champion
from fingerprint_dag.tracking.tracker import Tracker
from fingerprint_dag_tests.browser import browser  # noqa: F401
from fingerprint_dag_tests.homes import (
    EXECUTABLE,
    fingerprint,
    free_port,
    quick_home,
    table,
    wait_for,
    write_recording,
)

pytestmark = pytest.mark.services
PATIENCE_MS = 120_000


class Lab:
    def __init__(self, folder):
        ports = f"dagster_port = {free_port()}\nmlflow_port = {free_port()}\n"
        self.home = quick_home(folder / "home", f"{ports}settle_s = 5\n")
        self.dagster = f"http://127.0.0.1:{self.home.settings().dagster_port}"
        self.mlflow = f"http://127.0.0.1:{self.home.settings().mlflow_port}"
        self.instance = open_instance(self.home)
        self.assets = list(Graph.load(self.home, self.home.settings()))
        self.output = folder / "output"
        with self.output.open("w") as output:
            command = ["nohup", EXECUTABLE, "ui", "--home", self.home.root]
            self.process = subprocess.Popen(command, stdout=output, stderr=output, start_new_session=True)

    def materialized_after(self, action, assets):
        """The runs that the action started, once they have materialized these assets."""
        before = set(self.instance.get_run_ids())
        action()

        def finished():
            runs = [run for run in self.instance.get_runs() if run.run_id not in before]
            assert not [run for run in runs if run.status == dg.DagsterRunStatus.FAILURE]
            latest = self.instance.get_latest_materialization_events([dg.AssetKey(name) for name in assets])
            done = len(latest) == len(assets) and all(event and event.run_id not in before for event in latest.values())
            return done and all(run.is_success for run in runs) and runs

        return wait_for(finished, 400)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("lab"))
    try:
        wait_for(lambda: "Ctrl-C" in lab.output.read_text() or lab.process.poll() is not None)
        assert lab.process.poll() is None, lab.output.read_text()
        lab.process.send_signal(signal.SIGHUP)  # every test then shows that it outlives its terminal
        yield lab
    finally:
        with suppress(ProcessLookupError):
            os.killpg(lab.process.pid, signal.SIGKILL)
        lab.process.wait()
        lab.instance.dispose()


@pytest.fixture
def page(browser):  # noqa: F811
    page = browser.new_page(viewport={"width": 1600, "height": 1000})
    page.set_default_timeout(PATIENCE_MS)
    yield page
    page.close()


def launch_all(page, address):
    page.goto(address)
    page.get_by_role("button", name="Materialize all").click()
    page.get_by_role("button", name="All", exact=True).click()
    page.get_by_role("button", name=re.compile("^Launch")).click()


def test_a_dropped_file_is_read_once_it_is_whole_and_ends_as_a_champion(lab, tmp_path):
    content = write_recording(tmp_path / "whole.csv", 0).read_bytes()

    def sensor_is_waiting():
        ticks = [
            tick
            for state in lab.instance.all_instigator_state()
            for tick in lab.instance.get_ticks(state.instigator_origin_id, state.selector_id)
        ]
        return sum("stop changing" in (tick.skip_reason or "") for tick in ticks) >= 2

    def copy_slowly():
        with (lab.home.landing / "dropped.csv").open("wb", buffering=0) as file:
            wait_for(lambda: file.write(content[file.tell() :][:1000]) and sensor_is_waiting())
            assert lab.instance.get_runs_count() == 0
            file.write(content[file.tell() :])

    assert len(lab.materialized_after(copy_slowly, lab.assets)) == 1
    assert latest_publication(lab.home).plan.sources[0].input.stamp.sizes == [len(content)]
    assert str(current_champion(Tracker(lab.home, None)).version) == "1"
    assert set(table(lab.home, "drivers")["vehicle_id"]) == set(table(lab.home, "trajectories")["vehicle_id"])
    assert "Nothing has changed" in fingerprint(lab.home, "run")
    assert lab.instance.get_runs_count() == 1


def test_everything_is_materialized_from_the_jobs_page(lab, page):
    address = f"{lab.dagster}/locations/fingerprint_dag.definitions/jobs/profile_drivers"
    assert len(lab.materialized_after(lambda: launch_all(page, address), lab.assets)) == 1


def test_everything_is_materialized_from_the_asset_graph(lab, page):
    runs = lab.materialized_after(lambda: launch_all(page, f"{lab.dagster}/asset-groups"), lab.assets)
    assert not [run for run in runs if "dagster/sensor_name" in run.tags]
    assert latest_publication(lab.home).complete


def test_one_partition_of_segments_is_materialized_alone(lab, page):
    def launch():
        page.goto(f"{lab.dagster}/assets/segments?view=partitions&partition=3")
        page.get_by_role("button", name="Materialize").first.click()
        page.get_by_role("button", name=re.compile("^Launch")).click()

    [run] = lab.materialized_after(launch, ["segments"])
    assert (run.asset_selection, run.tags["dagster/partition"]) == ({dg.AssetKey("segments")}, "3")


def test_a_partial_run_with_other_settings_shows_what_is_out_of_date_and_the_sensor_leaves_it(lab, page):
    def ticks():
        [state] = [each for each in lab.instance.all_instigator_state() if each.name == "landing_sensor"]
        return len(lab.instance.get_ticks(state.instigator_origin_id, state.selector_id))

    fingerprint(lab.home, "run", "--until", "segments", "--set", "step_frames=100")
    runs, seen = lab.instance.get_runs_count(), ticks()
    page.goto(f"{lab.dagster}/assets/drivers")
    expect(page.get_by_text("Out of date: a later run").first).to_be_visible(timeout=PATIENCE_MS)
    wait_for(lambda: ticks() > seen + 1)
    assert lab.instance.get_runs_count() == runs


def test_runs_are_compared_in_mlflow(lab, page):
    page.goto(f"{lab.mlflow}/#/experiments/{Tracker(lab.home, None).experiment_id}/runs")
    for name in ("transformer", "boosting"):
        row = page.get_by_role("row").filter(has=page.get_by_role("link", name=name, exact=True))
        row.get_by_role("checkbox", name="toggle row selection").click()
    page.get_by_role("button", name="Compare").click()
    expect(page.get_by_text("Comparing 2 Runs").first).to_be_visible(timeout=PATIENCE_MS)


def test_a_second_ui_is_refused_and_ctrl_c_stops_all_that_the_first_started(lab):
    assert "already running" in fingerprint(lab.home, "ui", status=1)
    started = psutil.Process(lab.process.pid).children(recursive=True)
    assert len(started) >= 3
    lab.process.send_signal(signal.SIGINT)
    assert lab.process.wait(60) == 0
    assert [each for each in started if each.is_running() and each.status() != psutil.STATUS_ZOMBIE] == []
