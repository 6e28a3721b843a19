"""Headless Chromium, for tests marked `services`. Import the fixture where it is needed."""

import shutil

import pytest


@pytest.fixture(scope="module")
def browser():
    """Playwright's browser, from the Chromium on PATH, or else the one that `playwright install chromium` fetched."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield chromium
        chromium.close()
