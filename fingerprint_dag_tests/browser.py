"""Headless Chromium and Firefox, for tests marked `services`. Import a fixture where it is needed."""

import shutil
import socket

import pytest


@pytest.fixture(scope="module")
def browser():
    """Playwright's browser, from the Chromium on PATH, or else the one that `playwright install chromium` fetched."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield chromium
        chromium.close()


@pytest.fixture
def firefox(tmp_path):
    """The Firefox on PATH, through Marionette, since Playwright drives only a build of its own."""
    from marionette_driver.marionette import Marionette

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    assert program, "Firefox is not installed."
    session = Marionette(port=port, bin=program, headless=True, gecko_log=str(tmp_path / "firefox.log"))
    try:
        session.start_session()
        yield session
    finally:
        session.cleanup()
