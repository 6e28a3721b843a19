"""What a researcher and their colleague do with a report of awkward data."""

import polars as pl
import pytest
from playwright.sync_api import expect

from fingerprint_dag.study.comparison.compare import compare
from fingerprint_dag_tests.report.in_browser.awkward import LONG, SECRET, STYLES, UNSCORED
from fingerprint_dag_tests.report.in_browser.reader import column, plotted, search_and_choose, settle, trace
from fingerprint_dag_tests.report.pages import Page, with_a_near_touch

pytestmark = pytest.mark.services


def found(page):
    return int(page.inner_text("#drivers-pager span").rpartition(" of ")[2])


def test_the_page_shows_what_is_known_and_says_what_is_not(awkward_data, awkward_report, sample, visit):
    vehicle, _ = with_a_near_touch(sample[0])
    page, drivers = visit(awkward_report, f"#vehicle={vehicle}"), awkward_data.drivers

    (cells,) = plotted(page, "styles")
    gaps = cells["x"].index("Tight gaps accepted")
    assert [row[gaps] for row in cells["text"]] == ["–", *["−1.2"] * 7]
    assert cells["z"][1][0] == pytest.approx(drivers.filter(style=STYLES[1])["close_following"].mean(), abs=1e-3)
    assert page.locator("#plot-styles .heatmap-label").count() == len(STYLES) * len(cells["x"])

    read, *steps, kept = (int(n.replace("−", "-").replace(",", "")) for n in column(page, "Rows", "rows-card"))
    assert -1 in steps
    assert read + sum(steps) == kept

    line = trace(page, "motion", "Time gap")
    assert 0 in line["customdata"]
    lowest, highest = page.evaluate(
        "axis => byId('plot-motion').layout[axis].range", line["yaxis"].replace("y", "yaxis")
    )
    assert 0.05 < 10**lowest <= 0.1
    gaps = [gap for gap in line["y"] if gap > 0]
    assert min(gaps) == 0.1
    assert max(*gaps, 2) < 10**highest

    expect(page.locator("#cautions-card")).to_contain_text("It cannot be used, and is left out.")
    expect(page.locator("#cautions-card")).to_contain_text("passwords.csv")
    assert SECRET not in Page(awkward_report).source
    expect(page.locator("#findings")).to_contain_text("“ablation”")
    expect(page.locator("#findings")).not_to_contain_text("“earlier”")
    expect(page.locator("#experiment-2-card")).to_contain_text("other files than this page's")

    page.locator("#findings a[href='#events-card']").click()
    expect(page.locator("#events-pager span")).to_contain_text(f"of {awkward_data.events.height}")

    page.select_option("#filter-style", "no distinct style")
    assert found(page) == drivers.filter(pl.col("style").is_null()).height - UNSCORED
    page.select_option("#filter-style", "no score")
    assert column(page, "Events") == ["not measured"] * UNSCORED


def test_comparisons_hide_nothing_and_the_keyboard_reaches_them_and_people(awkward_data, awkward_report, visit):
    page, baseline = visit(awkward_report), "the long-distance lorry drivers"
    card = page.locator(".card", has_text="Do drivers differ by team?")
    expect(card).to_contain_text("Left out, with no team: 1 driver. Left out, with under 5 drivers: “tiny” (2).")
    table = compare(awkward_data.drivers, "team", baseline, groups=[baseline, "outer", "pair"])
    drawn, traces = (
        table.drop_nulls(["effect_size", "low"]),
        plotted(page, card.get_attribute("id").removesuffix("-card")),
    )
    hollow = [symbol.endswith("-open") for each in traces if "error_x" in each for symbol in each["marker"]["symbol"]]
    assert hollow == drawn["note"].is_not_null().to_list()
    assert drawn.filter(measure="aggressiveness_score")["note"].is_not_null().to_list() == [True, False]
    arrows = [x for each in traces if "error_x" not in each for x in each["x"]]
    assert len(arrows) == (drawn["effect_low"] < min(arrows)).sum() + (drawn["effect_high"] > max(arrows)).sum()

    card.locator("summary").press("Enter")
    expect(card.locator("tbody tr:visible")).to_have_count(table.height)
    assert card.locator("td", has_text="[1]").count() == sum(hollow)
    for name in ("identification", "mistaken"):
        page.locator(f"#{name}-card summary").press("Enter")
        expect(page.locator(f"#{name}-card table")).to_be_visible()
    page.locator("#persons button", has_text=LONG).press("Enter")
    expect(page.locator("#person-name")).to_be_focused()
    page.locator("#person-trips").press("Enter")
    assert column(page, "Person") == [LONG] * 3
    expect(page.locator("#drivers-card h3")).to_be_focused()


def test_search_takes_words_attributes_filter_and_back_keeps_both(awkward_report, visit):
    page = visit(awkward_report)
    for text, count in {"male": 40, "FEM": 40, "male fast": 13, "wolfeschlegelstein": 3, "(": 0, "emale": 0}.items():
        page.fill("#search", text)
        expect(page.locator("#drivers-pager span")).to_contain_text(f" of {count}" if count else "No driver matches.")
    page.locator("#filters").get_by_label("team").select_option("outer")
    search_and_choose(page, "male")
    first = page.inner_text("#driver-name")
    page.locator("#driver-similar button").first.click()
    expect(page.locator("#driver-name")).not_to_have_text(first)
    for _ in range(2):
        name = page.inner_text("#driver-name")
        page.go_back()
        expect(page.locator("#driver-name")).not_to_have_text(name)
        settle(page)
        assert (page.input_value("#search"), found(page)) == ("male", 7)
    expect(page.locator("#drivers")).to_be_in_viewport()
