"""`fingerprint ui` with its real daemon, web server and MLflow. The tests share one, and follow each other."""

import os
import re
import signal
import subprocess
from contextlib import suppress

import dagster as dg
import psutil
import pytest
import yaml
from playwright.sync_api import expect

from fingerprint_dag.engine.graph import Graph
from fingerprint_dag.pipeline.instance import open_instance
from fingerprint_dag.store.results import Results
from fingerprint_dag.store.status import status
from fingerprint_dag.tracking.registry import current_champion
from fingerprint_dag.tracking.tracker import Tracker
from fingerprint_dag_tests.browser import browser  # noqa: F401
from fingerprint_dag_tests.homes import (
    EXECUTABLE,
    fingerprint,
    free_port,
    quick_home,
    shown_rows,
    skip_reasons,
    table,
    wait_for,
    write_recording,
)

pytestmark = pytest.mark.services
PATIENCE_MS = 120_000


class Lab:
    def __init__(self, folder):
        ports = f"dagster_port = {free_port()}\nmlflow_port = {free_port()}\n"
        self.home = quick_home(folder / "home", f"{ports}settle_s = 5\nmodels = ['boosting', 'transformer']\n")
        self.dagster = f"http://127.0.0.1:{self.home.settings().dagster_port}"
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

    def ticks(self):
        [state] = [each for each in self.instance.all_instigator_state() if each.name == "landing_sensor"]
        return len(self.instance.get_ticks(state.instigator_origin_id, state.selector_id))

    def status_of(self, run):
        return self.instance.get_run_by_id(run.run_id).status.name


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
        return sum("stop changing" in reason for reason in skip_reasons(lab.instance)) >= 2

    def copy_slowly():
        with (lab.home.landing / "dropped.csv").open("wb", buffering=0) as file:
            wait_for(lambda: file.write(content[file.tell() :][:1000]) and sensor_is_waiting())
            assert lab.instance.get_runs_count() == 0
            file.write(content[file.tell() :])

    assert len(lab.materialized_after(copy_slowly, lab.assets)) == 1
    assert Results.published(lab.home).plan.sources[0].input.stamp.sizes == [len(content)]
    assert str(current_champion(Tracker(lab.home, None)).version) == "1"
    assert set(table(lab.home, "drivers")["vehicle_id"]) == set(table(lab.home, "trajectories")["vehicle_id"])
    assert "Nothing has changed" in fingerprint(lab.home, "run")
    assert lab.instance.get_runs_count() == 1


def test_everything_is_materialized_from_the_jobs_page(lab, page):
    address = f"{lab.dagster}/locations/fingerprint_dag.definitions/jobs/profile_drivers"
    assert len(lab.materialized_after(lambda: launch_all(page, address), lab.assets)) == 1


@pytest.mark.acceptance  # Dagster waits half a minute between its three runs
def test_everything_is_materialized_from_the_asset_graph(lab, page):
    runs = lab.materialized_after(lambda: launch_all(page, f"{lab.dagster}/asset-groups"), lab.assets)
    assert not [run for run in runs if "dagster/sensor_name" in run.tags]
    assert not any(status(lab.home).values())


def test_one_partition_of_segments_is_materialized_alone(lab, page):
    def launch():
        page.goto(f"{lab.dagster}/assets/segments?view=partitions&partition=3")
        page.get_by_role("button", name="Materialize").first.click()
        page.get_by_role("button", name=re.compile("^Launch")).click()

    [run] = lab.materialized_after(launch, ["segments"])
    assert (run.asset_selection, run.tags["dagster/partition"]) == ({dg.AssetKey("segments")}, "3")


def configure(page, **settings):
    """Type the settings into the launchpad, and launch."""
    page.locator(".CodeMirror").first.click()
    page.keyboard.press("ControlOrMeta+A")
    page.keyboard.insert_text(yaml.safe_dump({"resources": {"settings": {"config": settings}}}))
    page.get_by_role("button", name=re.compile("Launch Run|Materialize")).last.click()


def materialize_alone(lab, page, asset):
    page.goto(f"{lab.dagster}/assets/{asset}")
    page.get_by_role("button", name="Materialize").first.click()


def test_the_launchpad_with_no_partition_makes_all_with_its_setting_and_the_sensor_never_undoes_that(lab, page):
    def launch():
        page.goto(f"{lab.dagster}/locations/fingerprint_dag.definitions/jobs/profile_drivers/playground")
        configure(page, step_frames=100)
        page.get_by_role("button", name="Confirm").click()

    before = table(lab.home, "segments").height
    assert len(lab.materialized_after(launch, lab.assets)) == 1
    segments = table(lab.home, "segments")
    assert segments.height < before
    assert shown_rows(lab.home, "segments") == segments.height

    assert len(lab.materialized_after(lambda: materialize_alone(lab, page, "events"), ["events"])) == 1
    runs, seen = lab.instance.get_runs_count(), lab.ticks()
    wait_for(lambda: lab.ticks() > seen + 2)
    assert lab.instance.get_runs_count() == runs
    assert table(lab.home, "segments").equals(segments)


@pytest.mark.parametrize("started_by", ["the launchpad", "the command line"])
def test_long_training_is_one_run_that_terminate_stops(lab, page, started_by):
    before, metrics, process = set(lab.instance.get_run_ids()), table(lab.home, "metrics"), None
    if started_by == "the launchpad":
        page.goto(f"{lab.dagster}/assets/metrics")
        page.get_by_role("button", name="Materialize").first.click(modifiers=["Shift"])
        configure(page, train_steps=1_000_000)
    else:
        command = [EXECUTABLE, "run", "--until", "metrics", "--set", "train_steps=1000000", "--home", lab.home.root]
        process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
    tracker = Tracker(lab.home, None)
    wait_for(lambda: tracker.run_ids({"mlflow.runName": "transformer"}, "RUNNING"))
    [run] = [run for run in lab.instance.get_runs() if run.run_id not in before]
    page.goto(f"{lab.dagster}/runs/{run.run_id}")
    page.get_by_role("button", name="Terminate").click()
    page.get_by_role("button", name="Terminate 1 run").click()
    wait_for(lambda: lab.status_of(run) == "CANCELED" and not lab.home.busy(), 120)
    assert process is None or process.wait(60) == 130
    assert set(lab.instance.get_run_ids()) == {*before, run.run_id}
    assert table(lab.home, "metrics").equals(metrics)


def test_a_typo_in_the_settings_is_said_in_the_terminal_and_in_dagster_until_it_is_put_right(lab, page):
    settings = lab.home.settings_file.read_text()
    for text, said, shown in (
        (f"{settings}sede = 1", "Did you mean seed?", "Failed"),
        (settings, "load again", "Loaded"),
    ):
        lab.home.settings_file.write_text(text)
        wait_for(lambda said=said: said in lab.output.read_text())
        page.goto(f"{lab.dagster}/deployment/locations")
        expect(page.get_by_text(shown, exact=True).first).to_be_visible(timeout=PATIENCE_MS)


def test_runs_are_compared_in_mlflow(lab, page):
    page.goto(re.search(r"MLflow +(http\S+)", lab.output.read_text())[1])
    for name in ("transformer", "boosting"):
        row = page.get_by_role("row").filter(has=page.get_by_role("link", name=name, exact=True))
        row.first.get_by_role("checkbox", name="toggle row selection").click()
    page.get_by_role("button", name="Compare").click()
    expect(page.get_by_text("Comparing 2 Runs").first).to_be_visible(timeout=PATIENCE_MS)


def test_a_second_ui_is_refused_and_ctrl_c_stops_all_that_the_first_started(lab):
    assert "already running" in fingerprint(lab.home, "ui", status=1)
    started = psutil.Process(lab.process.pid).children(recursive=True)
    assert len(started) >= 3
    lab.process.send_signal(signal.SIGINT)
    assert lab.process.wait(60) == 0
    assert [each for each in started if each.is_running() and each.status() != psutil.STATUS_ZOMBIE] == []
