"""Every number that the page draws, against the tables. A card that the oracle does not know fails."""

import dataclasses
import json
from pathlib import Path
from types import SimpleNamespace

import polars as pl
import pytest

from fingerprint_dag import api
from fingerprint_dag.report.data import ReportData
from fingerprint_dag.report.page import write_report
from fingerprint_dag.store.results import Results, reference_in
from fingerprint_dag.trajectories.load import load_recordings
from fingerprint_dag_tests.homes import fingerprint, table, table_names, write_recording
from fingerprint_dag_tests.report.in_browser.oracle import SCORE, Oracle, says
from fingerprint_dag_tests.report.in_browser.reader import address
from fingerprint_dag_tests.report.studies import with_study

pytestmark = pytest.mark.services

EVERY_PAGE = {"header", "recordings", "scores", "traits", "drivers", "peers", "reasons", "events", "motion"}


@pytest.fixture
def check(visit):
    """Opens the page on the scored driver with the most events, and gives the names of the cards that agreed."""

    def check_page(path, data):
        counts = data.events.group_by("recording", "vehicle_id").len()
        drivers = data.drivers.drop_nulls(SCORE).join(counts, on=["recording", "vehicle_id"], maintain_order="left")
        driver = drivers.row(drivers["len"].arg_max(), named=True)
        page, oracle = visit(path, address(driver)), Oracle(data, driver)
        page.select_option("#events-scope", "all")
        cards = json.loads(page.evaluate(Path(__file__).with_name("cards.js").read_text()))
        for name, card in cards.items():
            getattr(oracle, name.replace("-", "_"))(SimpleNamespace(**card))
        return set(cards)

    return check_page


def of_home(home, tables, recordings):
    results = Results.published(home)
    reference = reference_in(results.piece("driver_reference"))
    return ReportData.of(tables, settings=results.plan.settings, recordings=lambda: recordings, reference=reference)


def test_the_report_of_a_run(trained_once, check):
    names = {field.name for field in dataclasses.fields(ReportData)} & set(table_names(trained_once))
    tables = {name: table(trained_once, name) for name in names}
    data = of_home(trained_once, tables, list(Results.published(trained_once).recordings()))
    cards = check(trained_once.root / "reports" / "report.html", data)
    assert cards >= {*EVERY_PAGE, "map", "rows", "styles", "diagram", "validation", "models", "calibration", "early"}


@pytest.mark.filterwarnings("ignore::fingerprint_dag.api.FindingWarning")
def test_the_report_of_files_that_the_model_has_not_seen(trained, check, tmp_path):
    file, page = write_recording(tmp_path / "new.csv", 1), tmp_path / "new.html"
    outputs = {name: tmp_path / f"{name}.parquet" for name in ("drivers", "fingerprints")}
    fingerprint(
        trained, "score", file, "--out", outputs["drivers"], "--fingerprints", outputs["fingerprints"], "--report", page
    )
    results = Results.published(trained)
    tables = {name: pl.read_parquet(path) for name, path in outputs.items()}
    tables |= {
        "events": api.events(file),
        "conflicts": api.conflicts(file),
        "quality": api.findings(file),
        "labels": results.rule().table(api.features(file)),
    }
    data = of_home(trained, tables, [recording for recording, _ in load_recordings([file], results.plan.settings)])
    assert check(page, data) >= {*EVERY_PAGE, "rows", "styles", "diagram", "traffic"}


def test_the_report_of_a_fleet(fleet, check):
    cards = check(*fleet)
    assert cards >= {*EVERY_PAGE, "persons", "person", "trend", "moments", "places", "doubtful"}
    assert cards.isdisjoint({"diagram", "plan", "traffic", "models", "styles"})


def test_the_report_of_named_trips(joined_trips, check, tmp_path):
    write_report(joined_trips, tmp_path / "report.html")
    assert check(tmp_path / "report.html", joined_trips) >= {
        *EVERY_PAGE,
        "trips",
        "persons",
        "identification",
        "mistaken",
    }


def test_the_report_of_a_study(data, check, tmp_path):
    sites = {"train_site": "a", "test_site": "b", "f1": 0.61, "accuracy": 0.72, "always_normal_accuracy": 0.53}
    study = dataclasses.replace(with_study(data), cross_site=pl.DataFrame([sites]))
    write_report(study, tmp_path / "report.html")
    assert check(tmp_path / "report.html", study) >= {"ratings", "comparison-1", "experiment-1", "cross-site"}


@pytest.mark.parametrize(
    "text", ["Ann: 0.72 of 1,200", "Ann: 0.71 of 1,201", "Bob: 0.71 of 1,200", "Ann: 0.71", "Ann: 71% of 1,200 in 5"]
)
def test_the_oracle_refuses_a_wrong_missing_or_extra_number(text):
    says("Ann: 0.71 of 1,200", "Ann", 0.7123, 1200)
    with pytest.raises(AssertionError):
        says(text, "Ann", 0.7123, 1200)
