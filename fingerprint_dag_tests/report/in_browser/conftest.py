import dataclasses
import os
import shutil
import subprocess

import polars as pl
import pytest

from fingerprint_dag.report.data import ReportData
from fingerprint_dag.report.page import write_report
from fingerprint_dag.sources.sample.fleet import Fleet
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.results import Results, reference_in
from fingerprint_dag_tests.browser import browser, firefox  # noqa: F401
from fingerprint_dag_tests.homes import fingerprint
from fingerprint_dag_tests.report.in_browser.awkward import awkward
from fingerprint_dag_tests.report.in_browser.reader import DRAWN, PATIENCE_MS
from fingerprint_dag_tests.report.pages import changed, first_vehicles, model_tables, scored


@pytest.fixture
def visit(browser):  # noqa: F811
    """Opens a file. The test fails on any console error or warning, and on any request for something else."""
    context, problems, opened = browser.new_context(), [], []
    context.set_default_timeout(PATIENCE_MS)
    context.on("console", lambda message: message.type in ("error", "warning") and problems.append(message.text))
    context.on("weberror", lambda failure: problems.append(failure.error))
    context.on(
        "request", lambda request: request.url.startswith(("data:", "blob:", *opened)) or problems.append(request.url)
    )

    def open_file(path, address="", width=1280, ready=DRAWN):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        opened.append(path.as_uri())
        page.goto(path.as_uri() + address)
        page.wait_for_selector(ready)
        return page

    yield open_file
    context.close()
    assert problems == []


@pytest.fixture
def show(visit, tmp_path):
    def write_and_open(data, **options):
        write_report(data, tmp_path / "report.html")
        return visit(tmp_path / "report.html", **options)

    return write_and_open


@pytest.fixture(scope="package")
def two_roads(sample, reference):
    """Two recordings with the same ids. In the smaller one, every other vehicle is on a second carriageway."""
    direction = pl.when(pl.col("track") % 2 == 0).then(1).otherwise(-1).cast(pl.Int8).alias("direction")
    recordings = [changed(sample[0], name="first"), changed(first_vehicles(sample[0], 30), direction, name="second")]
    data = scored(reference, recordings)
    events = data.events.with_columns(forced=pl.int_range(pl.len()) % 3 == 0)
    return dataclasses.replace(data, quality=sample[1], events=events, **model_tables(data.drivers))


@pytest.fixture(scope="package")
def report(two_roads, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    write_report(two_roads, path)
    return path


@pytest.fixture(scope="package")
def awkward_data(sample, reference):
    return awkward(*sample, reference)


@pytest.fixture(scope="package")
def awkward_report(awkward_data, tmp_path_factory):
    path = tmp_path_factory.mktemp("awkward") / "report.html"
    write_report(awkward_data, path)
    return path


@pytest.fixture(scope="package")
def fleet(tmp_path_factory):
    """The report of a whole run on a small simulated fleet, and the tables behind it."""
    home = Home(tmp_path_factory.mktemp("fleet")).create()
    Fleet(drivers=6, trips=30, minutes=10, weeks=3).write(home.landing)
    fingerprint(home, "run")
    results = Results.published(home)
    tables = {
        each.name: results.table(each.name) for each in dataclasses.fields(ReportData) if each.name in results.pieces
    }
    reference = reference_in(results.piece("driver_reference"))
    data = ReportData.of(tables, settings=results.plan.settings, recordings=results.recordings, reference=reference)
    return home.report, data


@pytest.fixture
def webkit():
    """WebKitGTK through its WebDriver, on a virtual screen, since it has no headless mode."""
    from selenium.webdriver import WebKitGTK, WebKitGTKService

    program = shutil.which("WebKitWebDriver")
    assert program, "WebKit's driver is not installed."
    with subprocess.Popen(["Xvfb", "-displayfd", "1", "-nolisten", "tcp"], stdout=subprocess.PIPE, text=True) as screen:
        try:
            environment = os.environ | {"DISPLAY": f":{screen.stdout.readline().strip()}"}
            with WebKitGTK(service=WebKitGTKService(program, env=environment)) as session:
                session.implicitly_wait(PATIENCE_MS / 1000)
                yield session
        finally:
            screen.terminate()
