"""The page by keyboard, on a phone and in Firefox, and its figures once saved."""

import re
import subprocess
from xml.etree import ElementTree

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect
from pypdf import PdfReader

from fingerprint_dag_tests.report.in_browser.reader import DRAWN, PATIENCE_MS, address
from fingerprint_dag_tests.report.studies import with_study

pytestmark = pytest.mark.services

PHONE, LAPTOP = 360, 1280


@pytest.mark.parametrize("width", [LAPTOP, PHONE])
def test_the_page_fits_keeps_its_sample_sizes_and_has_no_serious_violation(two_roads, show, width):
    page = show(with_study(two_roads), address=address(two_roads.events.row(0, named=True)), width=width)
    expect(page.locator(".plot .main-svg:first-child")).to_have_count(page.locator(".card:not([hidden]) .plot").count())
    assert page.evaluate("document.documentElement.scrollWidth") == width
    page.locator("#comparison-1-card summary").click()
    page.locator("#validation-card").scroll_into_view_if_needed()
    expect(page.locator("#validation-card td", has_text="1,234")).to_be_in_viewport(ratio=0.99)
    violations = Axe().run(page).response["violations"]
    serious = [each for each in violations if each["impact"] in ("serious", "critical")]
    assert [(each["id"], each["nodes"][0]["target"]) for each in serious] == []


def test_the_keyboard_follows_links_and_choices_and_never_hides_under_the_bar(report, visit):
    page = visit(report)
    page.locator("nav a", has_text="Road").press("Enter")
    page.keyboard.press("Tab")
    expect(page.locator("#road-place")).to_be_focused()

    page.locator("#drivers-pager :text('Previous')").evaluate("button => (button.scrollIntoView(), button.focus())")
    for _ in range(12):
        page.keyboard.press("Shift+Tab")
        bar, focused = page.locator("nav").bounding_box(), page.locator("#drivers :focus").bounding_box()
        assert focused["y"] >= bar["y"] + bar["height"]
    page.keyboard.press("Enter")
    expect(page.locator("#driver h2")).to_be_focused()


def test_a_saved_figure_names_its_vehicle_and_every_mark_and_keeps_its_text(two_roads, report, visit, tmp_path):
    event = two_roads.events.filter(forced=True, kind="tailgating", recording="first").row(0, named=True)
    page, vehicle = visit(report, address(event), PHONE), event["vehicle_id"]
    legends = {
        "motion": ["tailgating, forced", "while an event lasts", "event threshold", "Time gap (s)"],
        "peers": ["middle 90% of drivers", "middle 50%", f"Vehicle {vehicle}"],
        "diagram": [f"Vehicle {vehicle}", "Speed (m/s)"],
        "map": [f"Vehicle {vehicle}"],
    }
    for name, legend in legends.items():
        with page.expect_download() as download:
            page.click(f"#plot-{name} + figcaption [data-save=svg]")
        assert download.value.suggested_filename.startswith(f"{name}-vehicle-{vehicle}-simulated-first")
        svg, pdf = download.value.path(), tmp_path / f"{name}.pdf"
        texts = ["".join(text.itertext()) for text in ElementTree.parse(svg).iterfind(".//{*}text")]
        assert set(legend) <= set(texts)
        subprocess.run(["rsvg-convert", "--format=pdf", f"--output={pdf}", svg], check=True)
        printed = PdfReader(pdf).pages[0].extract_text()
        assert all(words in printed for words in legend)
        # On a line of its own, which it would not be if it were printed over the title.
        assert re.search(f"^Vehicle {vehicle}, simulated first.* · simulated data$", printed, re.MULTILINE)
    with page.expect_download() as download:
        page.click("#scores-card [data-save=png]")
    assert download.value.path().read_bytes().startswith(b"\x89PNG")


def test_in_firefox_a_driver_is_found_followed_to_an_event_and_kept_over_a_reload(two_roads, report, firefox):
    event = two_roads.events.filter(recording="second").row(0, named=True)
    name = f"Vehicle {event['vehicle_id']}"

    def find(selector):
        return firefox.find_element("css selector", selector)

    firefox.timeout.implicit = PATIENCE_MS / 1000
    firefox.navigate(report.as_uri())
    find(DRAWN)
    find("#search").send_keys(f"{name} second")
    find("#drivers tbody button").click()
    find(DRAWN)
    find("#events tbody button").click()
    firefox.refresh()
    find(DRAWN)
    assert find("#driver-name").text == name
    assert "second" in find("#road-place option:checked").text
    assert find("#events tr[aria-current=true]").is_displayed()
    assert all(name in find(f"#plot-{plot} .legend").get_property("textContent") for plot in ("map", "diagram"))
    plots, drawn = (firefox.find_elements("css selector", each) for each in (".plot", ".plot .main-svg:first-child"))
    assert len(drawn) == len(plots)
