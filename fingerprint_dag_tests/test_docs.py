import re
import runpy
from pathlib import Path

import pytest
from typer.main import get_command

from fingerprint_dag.cli import app

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_settings_page_is_current():
    page = runpy.run_path(str(ROOT / "docs" / "settings_page.py"))["page"]()
    assert (ROOT / "docs" / "settings.md").read_text() == page, "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_and_option_exists(page):
    commands = get_command(app).commands
    for name, rest in re.findall(r"(?:^|`|code )fingerprint ([a-z]+)((?:\\\n|[^`#\n])*)", page.read_text(), re.M):
        options = {option for parameter in commands[name].params for option in parameter.opts}
        assert set(re.findall(r"(?<= )--[a-z-]+", rest)) <= options


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_module_and_test_that_is_named_exists(page):
    text = page.read_text()
    modules = [name.replace(".", "/") for name in re.findall(r"python -m ([\w.]*\w)", text)]
    for path in modules + re.findall(r"\b(?:\w+/)+\w+\.py\b", text):
        places = (ROOT / folder / path for folder in ("", "fingerprint_dag", "fingerprint_dag_tests"))
        assert any(place.exists() or place.with_suffix(".py").exists() for place in places), path
