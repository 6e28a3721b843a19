"""What a reader does with the page in Playwright, and what they then see."""

from urllib.parse import urlencode

from playwright.sync_api import expect

DRAWN = "body[data-state=drawn]"
PATIENCE_MS = 90_000
expect.set_options(timeout=PATIENCE_MS)


def address(driver):
    return "#" + urlencode({"site": driver["site"], "recording": driver["recording"], "vehicle": driver["vehicle_id"]})


def settle(page):
    page.wait_for_selector(DRAWN)


def plotted(page, name):
    """The figure's traces, once every figure is drawn."""
    settle(page)
    return page.evaluate("name => document.getElementById(`plot-${name}`).data", name)


def trace(page, plot, name):
    return next(each for each in plotted(page, plot) if each.get("name") == name)


def time_span(page, name):
    settle(page)
    return page.evaluate("name => document.getElementById(`plot-${name}`).layout.xaxis.range", name)


def column(page, title, table="drivers"):
    number = page.locator(f"#{table} th").all_inner_texts().index(title) + 1
    return page.locator(f"#{table} td:nth-child({number})").all_inner_texts()


def search_and_choose(page, text):
    page.fill("#search", text)
    page.locator("#drivers tbody button").first.click()
    settle(page)


def on_screen(page, name, x, y, axis="yaxis"):
    """Scrolls to a figure, and gives the pixel of a point in its data."""
    page.locator(f"#plot-{name}").evaluate("plot => plot.scrollIntoView({block: 'center'})")
    return page.locator(f"#plot-{name}").evaluate(
        """(plot, [x, y, axis]) => {
            const [box, across, up] = [plot.getBoundingClientRect(), plot._fullLayout.xaxis, plot._fullLayout[axis]];
            return [box.left + across._offset + across.d2p(x), box.top + up._offset + up.d2p(y)];
        }""",
        [x, y, axis],
    )


def hover_text(page, name, x, y, axis="yaxis"):
    page.mouse.move(*on_screen(page, name, x, y, axis), steps=2)
    return page.locator(f"#plot-{name} .hovertext")


def drag_across(page, name):
    """Zooms into the middle of a figure's first panel."""
    area = page.locator(f"#plot-{name} .nsewdrag").first
    area.evaluate("area => area.scrollIntoView({block: 'center'})")
    box = area.bounding_box()
    page.mouse.move(box["x"] + 0.3 * box["width"], box["y"] + 0.2 * box["height"])
    page.mouse.down()
    page.mouse.move(box["x"] + 0.7 * box["width"], box["y"] + 0.8 * box["height"], steps=4)
    page.mouse.up()
