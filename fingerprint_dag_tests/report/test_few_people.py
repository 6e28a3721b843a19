import dataclasses

import polars as pl
import polars.selectors as cs
import pytest

from fingerprint_dag.report.page import write_report
from fingerprint_dag_tests.report.pages import Page
from fingerprint_dag_tests.report.studies import with_study
from fingerprint_dag_tests.report.trips import as_a_run, named_trips


@pytest.mark.parametrize(("people", "trips"), [(1, 1), (1, 2), (2, 1), (2, 2), (1, 12), (3, 4), (4, 3), (12, 1)])
def test_any_few_people_and_trips_reach_the_page(people, trips, tmp_path):
    data = as_a_run([named_trips([f"person {number}" for number in range(people)] * trips)])
    write_report(data, tmp_path / "report.html")
    page = Page(tmp_path / "report.html")
    assert f"Trips {people * trips} People {people} " in page.text
    # A correlation takes ten scored trips, and its interval four people.
    enough = data.drivers["aggressiveness_score"].count() >= 10
    assert enough or people < 12
    assert ("driving correlate at" in page.text) == enough
    assert ("(too few people for an interval)" in page.text) == (enough and people < 4)
    assert {"None", "nan", "–)."}.isdisjoint(page.text.split())


def test_every_figure_can_do_without_its_interval(data, tmp_path):
    study = with_study(data)
    unknown = pl.when(False).then(cs.matches("(^|_)(low|high)$"))
    names = ("validation", "identification", "rating_agreement", "rating_metrics", "experiments")
    study = dataclasses.replace(study, **{name: getattr(study, name).with_columns(unknown) for name in names})
    write_report(study, tmp_path / "report.html")
    text = Page(tmp_path / "report.html").text
    assert text.count("too few people for an interval") == 3
    assert "interval –" not in text
