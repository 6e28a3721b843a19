import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from playwright.sync_api import expect

from fingerprint_dag.behaviour.measure import measure
from fingerprint_dag.drivers.verdict import explain_verdict
from fingerprint_dag.report import thinning
from fingerprint_dag.report.page import write_driver_page, write_report
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.results import Results
from fingerprint_dag_tests.browser import browser  # noqa: F401
from fingerprint_dag_tests.report.pages import MARKUP, bare, changed, first_vehicles, scored, with_markup

pytestmark = pytest.mark.services

QUICK = "train_steps=20\nfolds=2\nforest_trees=5\nboosting_rounds=5\n"
DRAWN = "body[data-state=drawn]"
PATIENCE_MS = 90_000
expect.set_options(timeout=PATIENCE_MS)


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

    def open_file(path, width=1280, ready=DRAWN):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        opened.append(path.as_uri())
        page.goto(path.as_uri())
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


def fingerprint(*arguments):
    subprocess.run([Path(sys.executable).with_name("fingerprint"), *arguments], check=True)


@pytest.fixture(scope="module")
def us101(us101_files, tmp_path_factory):
    folder = tmp_path_factory.mktemp("home")
    (folder / "settings.toml").write_text(QUICK)
    fingerprint("run", *us101_files, "--home", folder)
    return Results.published(Home.find(folder))


def plotted(page, name):
    return page.evaluate("name => document.getElementById(`plot-${name}`).data", name)


def column(page, number):
    return page.locator(f"#drivers td:nth-child({number})").all_inner_texts()


def choose(page, vehicle):
    page.fill("#search", vehicle)
    page.locator("#drivers tbody tr").first.click()
    expect(page.locator("#driver-name")).to_have_text(f"Vehicle {vehicle}")


def test_a_driver_on_us101_is_searched_for_chosen_and_plotted(us101, visit):
    events = us101.table("events").drop_nulls("lane")
    drivers = us101.table("drivers").join(events, on="vehicle_id", how="semi")
    driver = drivers.sort("aggressiveness_score").row(0, named=True)
    frames = us101.table("trajectories").filter(vehicle_id=driver["vehicle_id"])
    page = visit(us101.home.report)
    expect(page.locator("#shown")).to_have_text("1 to 12 of 410")
    expect(page.locator(".plot .main-svg:first-child")).to_have_count(page.locator(".plot").count())

    choose(page, driver["vehicle_id"])
    expect(page.locator("#plot-motion .xtitle")).to_have_text(f"Time since frame {driver['first_frame']} (s)")
    expect(page.locator("#driver-card")).to_be_in_viewport()
    expect(page.locator("#plot-motion .js-line").first).to_be_visible()
    expect(page.locator("#driver-reasons")).to_contain_text(f"{driver['aggressiveness_score']:.0f} of 100")
    speed, acceleration, _, lane, *marks = plotted(page, "motion")
    assert speed["y"] == pytest.approx(frames["speed_mps"].to_list(), abs=0.011)
    assert acceleration["y"] == pytest.approx(frames["accel_mps2"].to_list(), abs=0.011)
    assert lane["y"] == frames["lane"].to_list()
    assert sum(len(kind["x"]) for kind in marks) == events.filter(vehicle_id=driver["vehicle_id"]).height
    assert plotted(page, "fingerprint")[-1]["x"][0] == pytest.approx(driver["close_following"], abs=1e-3)

    similar = page.locator("#driver-similar button").first
    name = similar.inner_text()
    similar.click()
    expect(page.locator("#driver-name")).to_have_text(name)
    expect(page.locator("footer")).to_contain_text("CC BY-SA 3.0")


def test_the_us101_report_fits_a_phone(us101, visit):
    assert visit(us101.home.report, width=360).evaluate("document.documentElement.scrollWidth") == 360


def test_explain_writes_the_same_view_with_attributions(us101, visit, tmp_path):
    vehicle = us101.table("labels")["vehicle_id"][0]
    fingerprint("explain", vehicle, "--home", us101.home.root, "--report", tmp_path / "driver.html")
    page = visit(tmp_path / "driver.html")
    expect(page.locator("#driver-name")).to_have_text(f"Vehicle {vehicle}")
    expect(page.locator(".plot .main-svg:first-child")).to_have_count(3)


def test_the_table_sorts_filters_and_pages(data, show):
    page = show(data)
    scores = data.drivers["aggressiveness_score"].sort(descending=True).round().cast(int)
    page.click("#next")
    assert column(page, 2) == [str(score) for score in scores[12:24]]
    page.click("#drivers th:has-text('Vehicle') button")
    assert column(page, 1) == sorted(data.drivers["vehicle_id"], key=int)[:12]
    page.fill("#filter-low", "50")
    expect(page.locator("#shown")).to_have_text(f"1 to 12 of {(scores >= 50).sum()}")
    page.fill("#filter-low", "")
    style = data.drivers["style"][0]
    page.select_option("#filter-style", style)
    assert set(column(page, 4)) == {style}
    page.fill("#search", "nobody")
    expect(page.locator("#shown")).to_have_text("No driver matches.")


def test_a_vehicle_id_with_markup_shows_as_text(sample, profiler, show):
    data = scored(profiler, [with_markup(first_vehicles(sample[0], 5))])
    page = show(data)
    assert sorted(column(page, 1)) == sorted(data.drivers["vehicle_id"])
    choose(page, data.drivers["vehicle_id"][1])
    for name in ("map", "diagram"):
        curve = next(number for number, trace in enumerate(plotted(page, name)) if trace["x"])
        point = {"curveNumber": curve, "pointNumber": 1 if name == "diagram" else 0}
        page.evaluate("([id, point]) => Plotly.Fx.hover(id, [point])", [f"plot-{name}", point])
        expect(page.locator(f"#plot-{name} .hovertext")).to_contain_text(MARKUP)
    assert page.locator("img, b").count() == 0
    assert MARKUP in page.title()


def test_the_diagram_shows_one_recording_direction_and_lane(sample, profiler, show):
    few = first_vehicles(sample[0], 20)
    direction = pl.when(pl.col("track") % 2 == 0).then(1).otherwise(-1).cast(pl.Int8).alias("direction")
    second = changed(few, direction, name="second")
    data = scored(profiler, [few, second])
    page = show(data)
    expect(page.locator("#road-direction")).to_be_hidden()
    page.select_option("#road-place", "1")
    page.select_option("#road-direction", "1")
    lane = second.frames.filter(direction=1)["lane"].max()
    page.select_option("#road-lane", str(lane))
    page.select_option("#road-colour", "score")
    expect(page.locator("#plot-diagram .cbtitle")).to_contain_text("score")
    drawn = {row for line in plotted(page, "diagram")[:-1] for row in line["customdata"] if row is not None}
    there = data.drivers.with_row_index().filter(recording="second")
    expected = there.join(second.frames.filter(direction=1, lane=lane), on="vehicle_id", how="semi")
    assert drawn == set(expected["index"])


def test_every_event_is_counted_where_it_began(data, show):
    (cells,) = plotted(show(data), "clusters")
    stretch = ((pl.col("position_m") - cells["x0"]) / cells["dx"] + 0.5).floor().cast(int)
    expected = data.events.group_by(pl.col("lane").cast(str), stretch).len()
    counts = {(lane, at, n) for lane, row in zip(cells["y"], cells["z"], strict=True) for at, n in enumerate(row) if n}
    assert counts == set(expected.rows())


def test_a_dot_on_the_map_opens_its_driver(data, show):
    page = show(data)
    dots = plotted(page, "map")[0]
    outermost = dots["x"].index(min(dots["x"]))
    page.locator("#plot-map").scroll_into_view_if_needed()
    page.locator("#plot-map .scatterlayer .trace").first.locator(".point").nth(outermost).click(force=True, delay=200)
    vehicle = data.drivers["vehicle_id"][dots["customdata"][outermost]]
    expect(page.locator("#driver-name")).to_have_text(f"Vehicle {vehicle}")


def test_a_saved_figure_says_that_it_is_simulated(data, show):
    page, saved = show(data), {}
    for kind in ("svg", "png"):
        with page.expect_download() as download:
            page.click(f"#styles-card [data-save={kind}]")
        saved[download.value.suggested_filename] = download.value.path().read_bytes()
    assert b"simulated data" in saved["styles.svg"]
    assert saved["styles.png"].startswith(b"\x89PNG")


def test_what_the_data_lacks_is_said(sample, profiler, show, visit, tmp_path):
    recording = bare(sample[0])
    data = scored(profiler, [recording])
    page = show(data)
    expect(page.locator("#clusters-reading")).to_contain_text("No such event was found")
    expect(page.locator("#diagram-reading")).to_contain_text("The data gives no lane")
    driver = data.drivers.row(0, named=True)
    verdict = explain_verdict(profiler.classifier, measure(recording, profiler.settings), driver["vehicle_id"])
    write_driver_page(data, driver, verdict, tmp_path / "driver.html")
    for each in (page, visit(tmp_path / "driver.html")):
        expect(each.locator("#plot-motion")).to_contain_text("The data gives no lane.")
        expect(each.locator("#plot-motion")).to_contain_text("No leader is known")
        expect(each.locator("#driver-similar")).to_contain_text("no other driver")


def test_a_driver_who_was_thinned_away_says_so(data, show, monkeypatch):
    monkeypatch.setattr(thinning, "MOST_TRACED", 10)
    monkeypatch.setattr(thinning, "HIGHEST_SCORES", 1)
    traced = thinning.thin(data.drivers).traced
    page = show(data)
    choose(page, data.drivers.filter(~traced)["vehicle_id"][0])
    expect(page.locator("#motion-reading")).to_contain_text("thinned away")
    expect(page.locator("#plot-motion")).to_be_hidden()
    choose(page, data.drivers.filter(traced)["vehicle_id"][0])
    expect(page.locator("#plot-motion .js-line").first).to_be_visible()


def test_it_works_in_a_sandboxed_frame(data, visit, tmp_path):
    write_report(data, tmp_path / "report.html")
    (tmp_path / "host.html").write_text('<iframe sandbox="allow-scripts" width=900 height=600></iframe>')
    host = visit(tmp_path / "host.html", ready="iframe")
    host.evaluate(  # as MLflow shows an artifact
        "text => { document.querySelector('iframe').src = URL.createObjectURL(new Blob([text], {type: 'text/html'})) }",
        (tmp_path / "report.html").read_text(encoding="utf-8"),
    )
    inside = host.frame_locator("iframe")
    inside.locator(DRAWN).wait_for()
    inside.locator("nav a", has_text="Road").click()
    expect(inside.locator("#plot-diagram")).to_be_in_viewport()


def test_the_road_opens_on_the_largest_recording_and_says_what_it_lacks(sample, profiler, show):
    larger = changed(first_vehicles(sample[0], 6), name="second", complete_traffic=False, simulated=False)
    page = show(scored(profiler, [first_vehicles(sample[0], 3), larger]))
    expect(page.locator("#road-place")).to_have_value("1")
    expect(page.locator("#diagram-reading")).to_contain_text("lacks some of the traffic")
    expect(page.locator("#plot-scores .gtitle")).to_have_text("partly simulated data")
    page.select_option("#road-place", "0")
    expect(page.locator("#diagram-reading")).not_to_contain_text("lacks some of the traffic")
