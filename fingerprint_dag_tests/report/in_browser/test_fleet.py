"""A fleet manager's way through the scorecard and the map."""

import dataclasses
import json
from pathlib import Path
from types import SimpleNamespace

import polars as pl
import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from fingerprint_dag_tests.report.in_browser.oracle import SCORE, Oracle
from fingerprint_dag_tests.report.in_browser.reader import column, on_screen, plotted, settle, time_span
from fingerprint_dag_tests.report.in_browser.test_layout import FAULTS, PHONE, UNFOLD

pytestmark = pytest.mark.services


def test_a_person_leads_to_their_worst_moment_and_back(fleet, visit):
    path, data = fleet
    page, ranked = visit(path), data.people.sort(SCORE, descending=True)["driver"]
    assert page.locator("nav a").all_inner_texts()[:2] == ["Scorecard", "Map"]
    expect(page.locator("#scorecard")).to_contain_text("not been checked against crashes")
    expect(page.locator("#person-name")).to_contain_text(ranked[0])
    page.locator("#persons button", has_text=ranked[1]).click()
    expect(page.locator("#person-name")).to_contain_text(ranked[1])
    page.locator("#moments tbody button").first.click()
    trips = data.drivers.filter(driver=ranked[1])
    worst = data.events.join(trips, "vehicle_id", "semi").top_k(1, by="severity").row(0, named=True)
    expect(page.locator("#driver-name")).to_have_text(f"Trip {worst['vehicle_id']}")
    assert time_span(page, "motion")[0] == pytest.approx(worst["start_frame"] / 10 - 5)
    page.go_back()
    page.go_back()
    expect(page.locator("#person-name")).to_contain_text(ranked[0])


def test_one_week_is_ranked_and_a_rate_has_a_trend(fleet, visit):
    path, data = fleet
    page, week = visit(path), data.scorecard["period"].min()
    page.select_option("#persons-period", str(week))
    page.select_option("#trend-measure", "hard_braking")
    settle(page)
    cards = json.loads(page.evaluate(Path(__file__).with_name("cards.js").read_text()))
    oracle = Oracle(data, data.drivers.row(0, named=True))
    oracle.persons(SimpleNamespace(**cards["persons"]), data.scorecard.filter(period=week))
    first = data.scorecard.filter(driver=data.people.top_k(1, by=SCORE)["driver"].item())
    assert cards["trend"]["traces"][-1]["y"] == pytest.approx(list(100 * first["hard_braking_per_km"]), abs=2e-3)


def test_a_dot_on_the_map_leads_to_an_event_of_the_chosen_kind(fleet, visit):
    page = visit(fleet[0])
    page.select_option("#places-kind", "hard_braking")
    _, dots = plotted(page, "places")
    page.mouse.click(*on_screen(page, "places", dots["x"][-1], dots["y"][-1]))
    expect(page.locator("#events [aria-current=true]")).to_contain_text("Hard braking")


def test_a_doubtful_trip_is_a_link(fleet, show):
    data = fleet[1]
    checks = data.trip_checks.drop_nulls("doubtful").with_columns(doubtful=pl.int_range(pl.len()) == 3)
    page = show(dataclasses.replace(data, trip_checks=checks))
    assert column(page, "Trip", "doubtful-card") == [checks["vehicle_id"][3]]
    page.locator("#doubtful-card button").click()
    expect(page.locator("#driver-name")).to_have_text(f"Trip {checks['vehicle_id'][3]}")


def test_on_a_phone_nothing_is_cut_and_nothing_bars_a_screen_reader(fleet, visit):
    page = visit(fleet[0], width=PHONE)
    page.evaluate(UNFOLD)
    assert page.evaluate(FAULTS) == []
    violations = Axe().run(page).response["violations"]
    assert [each["id"] for each in violations if each["impact"] in ("serious", "critical")] == []
