"""The tutorial, the page on Python and the API's docstrings, run as a reader would, but with quick training."""

import contextlib
import doctest
import os
import re
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from fingerprint_dag import api
from fingerprint_dag.api import results, sources, training
from fingerprint_dag.scoring import model
from fingerprint_dag_tests.homes import quick_home

DOCS = Path(__file__).parent.parent / "docs"

pytestmark = pytest.mark.services


def follow(page, folder):
    """Run the page's commands and cells in order, and return the cells' variables."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {name: value for name, value in os.environ.items() if not name.startswith("FINGERPRINT_")}
    variables = {}
    with contextlib.chdir(folder):
        for language, code in re.findall(r"^```(sh|python)\n(.*?)^```", (DOCS / page).read_text(), re.M | re.S):
            if language == "sh":
                subprocess.run(["bash", "-ec", code], check=True, env=environment | {"PATH": path, "BROWSER": "true"})
            else:
                exec(compile(code, page, "exec"), variables)
    return variables


def test_every_command_and_cell_runs_and_gives_what_the_pages_say(tmp_path):
    home = quick_home(tmp_path / "fingerprint_home")
    found = follow("tutorial.md", tmp_path)

    assert "711" in found["highest"]["vehicle_id"]
    lanes = pl.read_csv(tmp_path / "lanes.csv").rows_by_key("measure", named=True, unique=True)
    assert min(lanes["mean_speed_mps"]["low"], lanes["median_time_gap_s"]["low"]) > 0
    auc = dict(api.table("rating_agreement", home.root).filter(rating="aggressive").select("measure", "value").rows())
    assert auc["aggressiveness_score"] > auc["label_share"]
    accuracy = dict(found["models"].select("model", "accuracy").rows())
    assert accuracy["combined"] >= max(accuracy["score"], 0.76)
    assert 0.75 < found["right"] < 0.87
    assert pl.read_csv(tmp_path / "headway.csv")["difference_high"][-1] < 0
    assert "headway" in home.report.read_text()

    assert follow("python.md", tmp_path)["lanes"].height
    with contextlib.chdir(tmp_path):
        for module in (api, results, sources, training, model):
            outcome = doctest.testmod(module, globs={"api": api, "pl": pl})
            assert (outcome.failed, outcome.attempted > 0) == (0, True), module.__name__


def test_the_fleet_tutorial_runs_and_gives_what_it_says(tmp_path, capfd):
    follow("fleet.md", tmp_path)

    said = " ".join(capfd.readouterr().out.split())
    assert all(habit in said for habit in ("takes corners faster", "brakes harder", "drives faster"))
    card = pl.read_csv(tmp_path / "scorecard.csv")
    assert (card["driver"].n_unique(), card["period"].n_unique()) == (12, 4)
    ratios = pl.read_csv(tmp_path / "weeks.csv").drop_nulls("rate_ratio")
    assert ((ratios["ratio_low"] < 1) & (ratios["ratio_high"] > 1)).to_list() == [True] * 4
    people = api.table("people", tmp_path / "fingerprint_home").sort("score_low", descending=True)["driver"]
    assert (people[0], people.len()) == ("driver_05", 11)
