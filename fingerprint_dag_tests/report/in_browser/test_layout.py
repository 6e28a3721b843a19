"""No text prints over another, and none is cut, on the narrowest phone."""

import dataclasses
from pathlib import Path

import polars as pl
import pytest

from fingerprint_dag.behaviour.features import FEATURE_NAMES
from fingerprint_dag.report.page import write_driver_page
from fingerprint_dag_tests.report.in_browser.reader import DRAWN
from fingerprint_dag_tests.report.pages import made_up_verdict

pytestmark = pytest.mark.services

PHONE = 360
FAULTS = f"({Path(__file__).with_name('layout.js').read_text()})()"
UNFOLD = "document.querySelectorAll('details').forEach((each) => (each.open = true))"
# Two labels of a figure on one spot, and a heading that runs off the page.
SPOIL = """
const [first, second] = document.querySelectorAll("#plot-styles .xtick text");
second.setAttribute("transform", first.getAttribute("transform"));
document.querySelector("#styles-card h3").style.marginLeft = "300px";
document.querySelector("#styles-card h3").style.whiteSpace = "nowrap";
"""
SPOILT = [
    '"Which styles are there?" in styles-card is cut',
    '"Close following" in styles-card overlaps "Acceleration intensity" in styles-card',
]


def test_in_chromium(awkward_report, visit):
    page = visit(awkward_report, width=PHONE)
    page.evaluate(UNFOLD)
    assert page.evaluate(FAULTS) == []
    page.evaluate(SPOIL)
    assert page.evaluate(FAULTS) == SPOILT


def test_a_drivers_page_in_chromium(awkward_data, visit, tmp_path):
    shares = pl.DataFrame({"sub_window": range(10)}).with_columns(
        **dict.fromkeys(FEATURE_NAMES, pl.col("sub_window") / 99 - 0.05)
    )
    verdict = dataclasses.replace(made_up_verdict(), attributions=shares)
    write_driver_page(awkward_data, awkward_data.drivers.row(3, named=True), verdict, tmp_path / "one.html")
    assert visit(tmp_path / "one.html", width=PHONE).evaluate(FAULTS) == []


@pytest.mark.filterwarnings("ignore:setting remote_server_addr")  # Selenium's own call
def test_in_webkit_where_search_and_back_work_too(awkward_report, webkit, tmp_path):
    def find(selector):
        return webkit.find_element("css selector", selector)

    # Its window cannot be as narrow as a phone.
    (tmp_path / "phone.html").write_text(f'<iframe src="{awkward_report.as_uri()}" width={PHONE} height=500></iframe>')
    webkit.get((tmp_path / "phone.html").as_uri())
    webkit.switch_to.frame(0)
    find(DRAWN)
    assert webkit.execute_script("return innerWidth") == PHONE
    webkit.execute_script(UNFOLD)
    assert webkit.execute_script(f"return {FAULTS}") == []
    webkit.execute_script(SPOIL)
    assert webkit.execute_script(f"return {FAULTS}") == SPOILT

    webkit.get(awkward_report.as_uri())
    find("body[data-state]")
    find("#search").send_keys("bob")
    assert find("#drivers-pager span").text == "1 to 3 of 3"
    find("#drivers tbody button").click()
    find("#drivers [aria-current=true]")
    assert "person: Bob" in find("#driver-place").text
    webkit.execute_script("history.back()")
    find("#drivers:not(:has([aria-current=true]))")
    assert find("#search").get_property("value") == "bob"
