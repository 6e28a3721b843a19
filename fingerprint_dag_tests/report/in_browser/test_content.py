"""What the page says of the data, the model and each event."""

import dataclasses

import polars as pl
import pytest
from playwright.sync_api import expect

from fingerprint_dag.drivers.observation.observe import observe
from fingerprint_dag.drivers.reference.scores import fit_reference
from fingerprint_dag.report import traces
from fingerprint_dag.report.data import ModelOrigin
from fingerprint_dag.report.page import write_driver_page
from fingerprint_dag.settings import Settings
from fingerprint_dag.trajectories.load import load_recordings
from fingerprint_dag_tests.report.in_browser.reader import (
    address,
    column,
    hover_text,
    plotted,
    search_and_choose,
    settle,
    time_span,
    trace,
)
from fingerprint_dag_tests.report.pages import (
    MARKUP,
    bare,
    changed,
    first_vehicles,
    made_up_verdict,
    scored,
    with_markup,
    without,
)
from fingerprint_dag_tests.scenes import as_ngsim, scene

pytestmark = pytest.mark.services


def test_on_ngsim_the_traces_reach_what_the_text_says_and_the_road_follows_to_the_other_site(reference_data, show):
    files = [reference_data / "ngsim" / n for n in ("us101_first_two_minutes.csv", "i80_reconstructed_metres.parquet")]
    settings = Settings()
    recordings = [recording for recording, _ in load_recordings(files, settings)]
    data = scored(fit_reference([observe(one, settings) for one in recordings], settings), recordings, settings)
    page = show(data, address="#site=us-101&vehicle=115")
    least = min(gap for gap in trace(page, "motion", "Time gap")["y"] if gap > 0)
    assert least < 0.4
    expect(page.locator("#driver-reasons")).to_contain_text(f"reached a time gap of {least:.2f} s")
    expect(page.locator("#vehicles-card")).to_contain_text("That leaves out 7 trucks and 1 motorcycle.")
    expect(page.locator("footer")).to_contain_text("CC BY-SA 3.0")

    braking = data.events.filter(kind="hard_braking").sort("peak").row(-1, named=True)
    page.goto(page.url.partition("#")[0] + address(braking))
    expect(page.locator("#driver-name")).to_have_text(f"Vehicle {braking['vehicle_id']}")
    lowest = min(value for value in trace(page, "motion", "Acceleration")["y"] if value < 0)
    assert lowest == pytest.approx(-braking["peak"], abs=0.011)

    (i80,) = (one.info.name for one in recordings if one.info.site != "us-101")
    search_and_choose(page, f"vehicle 116 {i80}")
    expect(page.locator("#road-place option:checked")).to_contain_text(i80)
    assert all(i80 in "".join(trace(page, name, "Vehicle 116")["text"]) for name in ("map", "diagram"))


def test_every_event_is_listed_and_leads_to_its_moment(two_roads, report, visit):
    event = two_roads.events.filter(forced=True, kind="tailgating").row(0, named=True)
    own = two_roads.events.filter(recording=event["recording"], vehicle_id=event["vehicle_id"]).sort("start_frame")
    page = visit(report, address(event))
    starts = [f"{frame / 10:.1f}" for frame in own["start_frame"]]
    assert column(page, "Begins at (s)", "events") == starts
    assert column(page, "Forced", "events") == ["yes" if forced else "no" for forced in own["forced"]]

    page.locator("#events tbody button").nth(starts.index(f"{event['start_frame'] / 10:.1f}")).click()
    page.reload()
    moment = pytest.approx([event["start_frame"] / 10 - 5, (event["end_frame"] + 1) / 10 + 5])
    assert time_span(page, "motion") == time_span(page, "diagram") == moment
    expect(page.locator("#plot-motion")).to_be_in_viewport()
    marks = trace(page, "motion", "tailgating, forced")
    assert marks["y"][0] == pytest.approx(event["peak"], abs=1e-3)
    hover = hover_text(page, "motion", marks["x"][0], marks["y"][0], marks["yaxis"].replace("y", "yaxis"))
    expect(hover).to_contain_text(f"Tailgating, forcedtime gap {event['peak']:.2f} s")

    page.select_option("#events-scope", "all")
    expect(page.locator("#events-pager span")).to_contain_text(f"of {two_roads.events.height}")


def test_every_event_is_counted_where_it_began(two_roads, report, visit):
    (cells,) = plotted(visit(report), "clusters")
    stretch = ((pl.col("position_m") - cells["x0"]) / cells["dx"] + 0.5).floor().cast(int)
    expected = two_roads.events.filter(recording="first").group_by(pl.col("lane").cast(str), stretch).len()
    counts = {(lane, at, n) for lane, row in zip(cells["y"], cells["z"], strict=True) for at, n in enumerate(row) if n}
    assert counts == set(expected.rows())


def test_the_page_says_who_was_left_out_and_names_a_model_from_simulation(reference, show):
    settings = Settings(lanes=[2], max_speed_mps=40)
    ((recording, quality),) = load_recordings(as_ngsim(scene()), settings)
    model = ModelOrigin("driver-profiler version 7", True, {"version": "0.1.0", "inputs": [{"file": "/a/sim.csv"}]})
    page = show(dataclasses.replace(scored(reference, [recording], settings), quality=quality, model=model))
    rows = [" ".join(row.split()) for row in page.locator("#vehicles-card tbody tr").all_inner_texts()]
    assert rows[:4] == [
        "Read 6",
        "Left out: not in a studied lane −2",
        "Left out: not of a studied class −1",
        "Profiled 3",
    ]
    expect(page.locator("#vehicles-card")).to_contain_text("The selection is cars, in lane 2. That leaves out 1 truck.")
    expect(page.locator("#rows-card")).to_contain_text("40.0 m/s")
    expect(page.locator("#model")).to_contain_text("Real drivers, scored by a model from simulation.")
    expect(page.locator("#model")).to_contain_text(
        "“driver-profiler version 7”, trained with fingerprint-dag 0.1.0 on 80 simulated vehicles from sim.csv."
    )
    expect(page.locator("#plot-peers .gtitle")).to_have_text("scored by a model from simulated data")


def test_a_vehicle_id_with_markup_shows_as_text(sample, reference, show):
    data = scored(reference, [with_markup(first_vehicles(sample[0], 5))])
    page = show(data)
    assert sorted(column(page, "Vehicle")) == sorted(data.drivers["vehicle_id"])
    search_and_choose(page, data.drivers["vehicle_id"][1])
    page.reload()
    settle(page)
    expect(page.locator("#driver-name")).to_have_text(f"Vehicle {data.drivers['vehicle_id'][1]}")
    ring = plotted(page, "map")[-1]
    expect(hover_text(page, "map", ring["x"][0], ring["y"][0])).to_contain_text(MARKUP)
    assert MARKUP.replace(" ", "") in page.text_content("#plot-diagram .legend").replace(" ", "")  # its lines wrap
    assert page.locator("img, b").count() == 0
    assert MARKUP in page.title()


def test_what_a_lone_vehicle_lacks_is_said_on_both_pages(sample, reference, show, visit, tmp_path):
    data = scored(reference, [without(bare(sample[0]), "position_m")])
    driver = data.drivers.row(0, named=True)
    write_driver_page(data, driver, None, tmp_path / "driver.html")
    for page in (show(data), visit(tmp_path / "driver.html")):
        expect(page.locator("#motion-absent")).to_contain_text("The data gives no lane.")
        expect(page.locator("#motion-absent")).to_contain_text("No leader is known")
        expect(page.locator("#driver-reasons")).to_contain_text(driver["unscored_reason"])
        expect(page.locator("#events-pager")).to_contain_text("Not measured")


def test_a_drivers_page_draws_the_same_view_with_attributions(data, visit, tmp_path):
    write_driver_page(data, data.drivers.row(3, named=True), made_up_verdict(), tmp_path / "driver.html")
    page = visit(tmp_path / "driver.html")
    expect(page.locator("#driver-name")).to_have_text(f"Vehicle {data.drivers['vehicle_id'][3]}")
    expect(page.locator(".plot .main-svg:first-child")).to_have_count(3)


def test_a_driver_who_was_thinned_away_says_so(sample, reference, show, monkeypatch):
    monkeypatch.setattr(traces, "MOST_TRACED", 10)
    monkeypatch.setattr(traces, "HIGHEST_SCORES", 1)
    few = first_vehicles(sample[0], 10)
    data = scored(reference, [few, changed(few, pl.col("vehicle_id", "leader_id") + "b", name="z", simulated=False)])
    traced = traces.thin(data.drivers).traced
    page = show(data)
    expect(page.locator("#plot-scores .gtitle")).to_have_text("partly simulated data")
    search_and_choose(page, data.drivers.filter(~traced)["vehicle_id"][0])
    expect(page.locator("#motion-absent")).to_contain_text("thinned away")
    expect(page.locator("#plot-motion")).to_be_hidden()
    search_and_choose(page, data.drivers.filter(traced)["vehicle_id"][0])
    expect(page.locator("#plot-motion .js-line").first).to_be_visible()
