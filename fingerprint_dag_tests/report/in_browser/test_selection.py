"""One choice of driver, which every view and the address follow."""

import dataclasses

import polars as pl
import pytest
from playwright.sync_api import expect

from fingerprint_dag_tests.report.in_browser.reader import (
    DRAWN,
    address,
    column,
    drag_across,
    hover_text,
    on_screen,
    plotted,
    search_and_choose,
    settle,
    time_span,
    trace,
)
from fingerprint_dag_tests.report.pages import changed, first_vehicles, scored
from fingerprint_dag_tests.report.studies import with_study

pytestmark = pytest.mark.services


def outermost_dot(page):
    dots = [each for each in plotted(page, "map") if "customdata" in each]
    return min(dot for each in dots for dot in zip(each["x"], each["y"], each["customdata"], strict=True))


def test_a_driver_of_the_other_recording_is_marked_in_every_view_and_survives_a_reload(two_roads, report, visit):
    frames = two_roads.recordings()[1].frames.filter(direction=1)
    drivers = two_roads.drivers.filter(recording="second").join(frames, on="vehicle_id", how="semi")
    driver = drivers.drop_nulls("aggressiveness_score").sort("aggressiveness_score").row(0, named=True)
    name, own = f"Vehicle {driver['vehicle_id']}", frames.filter(vehicle_id=driver["vehicle_id"])
    page = visit(report)
    expect(page.locator("#road-place")).to_have_value("0")
    search_and_choose(page, f"{name}, second")
    assert page.url.endswith(address(driver))

    for reloaded in (False, True):
        if reloaded:
            page.reload()
            settle(page)
        expect(page.locator("#driver-card")).to_be_in_viewport()
        expect(page.locator("#drivers tr[aria-current=true] button")).to_have_text(driver["vehicle_id"])
        expect(page.locator("#drivers tr[aria-current=true]")).to_contain_text("second")
        menus = [page.input_value(f"#road-{menu}") for menu in ("place", "direction", "lane")]
        assert menus == ["1", "1", str(own["lane"].mode().min())]
        assert trace(page, "diagram", name)["x"] == pytest.approx((own["frame"] / 10).to_list())
        seen = [driver["first_frame"] / 10, (driver["last_frame"] + 1) / 10]
        assert time_span(page, "motion") == time_span(page, "diagram") == seen
    ring, line = trace(page, "map", name), trace(page, "diagram", name)
    point = next((x, y) for x, y in list(zip(line["x"], line["y"], strict=True))[20:] if y is not None)
    expect(hover_text(page, "diagram", *point)).to_contain_text("simulated second")
    expect(hover_text(page, "map", ring["x"][0], ring["y"][0])).to_contain_text(name)
    expect(page.locator("#plot-map .hovertext")).to_contain_text("simulated ")


def test_a_dot_on_the_map_brings_the_table_to_its_row_and_back_undoes_it(two_roads, report, visit):
    page = visit(report)
    before = page.inner_text("#driver-name")
    page.fill("#search", "nobody")
    x, y, row = outermost_dot(page)
    page.mouse.click(*on_screen(page, "map", x, y))
    expect(page.locator("#drivers tr[aria-current=true] button")).to_have_text(two_roads.drivers["vehicle_id"][row])
    expect(page.locator("#plot-map")).to_be_in_viewport()
    assert page.inner_text("#driver-name") != before
    page.go_back()
    expect(page.locator("#driver-name")).to_have_text(before)
    expect(page.locator("#search")).to_have_value("nobody")
    page.goto(page.url + "#vehicle=nobody")
    expect(page.locator("#unknown-vehicle")).to_be_in_viewport()


def test_a_persons_trip_is_chosen_from_their_row_and_set_beside_their_others(data, show):
    page = show(with_study(data))
    trips = plotted(page, "trips")[0]
    page.mouse.click(*on_screen(page, "trips", trips["x"][0], trips["y"][0]))
    name = f"Vehicle {data.drivers['vehicle_id'][trips['customdata'][0]]}"
    expect(page.locator("#driver-name")).to_have_text(name)
    expect(page.locator("#driver-place")).to_contain_text("person: Ann · fleet: fast")
    assert trace(page, "trips", name)["x"] == pytest.approx(trips["x"][:1], abs=0.051)
    others = trace(page, "peers", "this person's other trips")
    following = [x for x, trait in zip(others["x"], others["y"], strict=True) if trait == "Close following"]
    assert following == pytest.approx(data.drivers["close_following"][[4, 8]].to_list(), abs=1e-3)


def test_zooming_the_motion_or_the_road_zooms_both(report, visit):
    page = visit(report)
    start, end = whole = time_span(page, "motion")
    for name in ("motion", "diagram"):
        drag_across(page, name)
        page.wait_for_function("start => selection.span[0] > start", arg=start)
        expected = pytest.approx([start + 0.3 * (end - start), start + 0.7 * (end - start)], abs=0.5)
        assert time_span(page, "motion") == time_span(page, "diagram") == expected
        page.locator(f"#plot-{name} + figcaption .zoom-out").click()
        assert time_span(page, "motion") == time_span(page, "diagram") == whole


def test_a_double_click_on_a_driver_zooms_out_and_chooses_nobody(report, visit):
    page = visit(report)
    before, whole = page.inner_text("#driver-name"), time_span(page, "map")
    drag_across(page, "map")
    page.wait_for_function("least => document.getElementById('plot-map').layout.xaxis.range[0] > least", arg=whole[0])
    dots = plotted(page, "map")[0]
    x, y = min(zip(dots["x"], dots["y"], strict=True), key=lambda dot: dot[0] ** 2 + dot[1] ** 2)
    expect(hover_text(page, "map", x, y)).to_contain_text("Vehicle")
    scrolled = page.evaluate("scrollY")
    page.mouse.dblclick(*on_screen(page, "map", x, y))
    page.wait_for_timeout(1000)  # longer than a single click takes to count
    assert time_span(page, "map") == pytest.approx(whole)
    assert (page.inner_text("#driver-name"), page.evaluate("scrollY")) == (before, scrolled)


def test_the_road_opens_on_traffic_though_the_highest_score_is_alone_on_its_carriageway(sample, reference, show):
    few = first_vehicles(sample[0], 20)
    lone = few.frames["vehicle_id"][0]
    direction = pl.when(vehicle_id=lone).then(-1).otherwise(1).cast(pl.Int8).alias("direction")
    data = scored(reference, [changed(few, direction), changed(few, direction, name="z", complete_traffic=False)])
    scores = "aggressiveness_score", "score_low", "score_high"
    highest = (pl.when(vehicle_id=lone).then(100.0).otherwise(name).alias(name) for name in scores)
    page = show(dataclasses.replace(data, drivers=data.drivers.with_columns(highest)))
    expect(page.locator("#road-direction")).to_have_value("1")
    page.select_option("#road-place", "1")
    settle(page)
    expect(page.locator("#road-direction")).to_have_value("1")
    expect(page.locator("#diagram-reading")).to_contain_text("lacks some of the traffic")


def test_the_diagram_shows_one_recording_direction_and_lane(two_roads, report, visit):
    frames = two_roads.recordings()[1].frames.filter(direction=1)
    page, lane = visit(report), frames["lane"].max()
    expect(page.locator("#road-direction")).to_be_hidden()
    page.select_option("#road-time", "all")
    for menu, value in {"place": "1", "direction": "1", "lane": str(lane), "colour": "score"}.items():
        page.select_option(f"#road-{menu}", value)
        settle(page)
    expect(page.locator("#plot-diagram .cbtitle")).to_contain_text("Score")
    drawn = {row for line in plotted(page, "diagram") for row in line.get("customdata", []) if row is not None}
    there = two_roads.drivers.with_row_index().filter(recording="second")
    assert drawn == set(there.join(frames.filter(lane=lane), on="vehicle_id", how="semi")["index"])


def test_the_table_searches_sorts_filters_and_pages(two_roads, report, visit):
    page, drivers = visit(report), two_roads.drivers
    vehicle = min(drivers["vehicle_id"], key=int)
    page.fill("#search", f"Vehicle {vehicle}")
    assert column(page, "Vehicle")[0] == vehicle
    page.fill("#search", "")
    scores = drivers["aggressiveness_score"].drop_nulls().sort(descending=True).round().cast(int)
    page.click("#drivers-pager :text('Next')")
    assert column(page, "Score") == [str(score) for score in scores[12:24]]
    page.click("#drivers th:has-text('Vehicle') button")
    assert column(page, "Vehicle") == sorted(drivers["vehicle_id"], key=int)[:12]
    page.fill("#filter-low", "50")
    expect(page.locator("#drivers-pager span")).to_have_text(f"1 to 12 of {(scores >= 50).sum()}")
    page.fill("#filter-low", "")
    style = drivers["style"].drop_nulls()[0]
    page.select_option("#filter-style", style)
    assert set(column(page, "Style")) == {style}
    page.fill("#search", "nobody")
    expect(page.locator("#drivers-pager span")).to_have_text("No driver matches.")


def test_links_and_choices_work_in_a_sandboxed_frame(report, visit, tmp_path):
    (tmp_path / "host.html").write_text('<iframe sandbox="allow-scripts" width=900 height=600></iframe>')
    host = visit(tmp_path / "host.html", ready="iframe")
    host.evaluate(  # as MLflow shows an artifact
        "text => { document.querySelector('iframe').src = URL.createObjectURL(new Blob([text], {type: 'text/html'})) }",
        report.read_text(encoding="utf-8"),
    )
    inside = host.frame_locator("iframe")
    inside.locator(DRAWN).wait_for()
    vehicle = inside.locator("#drivers tbody button").last.inner_text()
    inside.locator("#drivers tbody button").last.click()
    expect(inside.locator("#driver-name")).to_have_text(f"Vehicle {vehicle}")
    inside.locator("nav a", has_text="Road").click()
    expect(inside.locator("#plot-diagram")).to_be_in_viewport()
