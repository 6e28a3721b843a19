import dataclasses

import plotly.graph_objects as go
import polars as pl
import pytest

from fingerprint_dag.report.comparisons import comparison_blocks
from fingerprint_dag.report.page import write_report
from fingerprint_dag.report.people import people_blocks
from fingerprint_dag.report.studies import rating_blocks
from fingerprint_dag.study.comparison.compare import compare
from fingerprint_dag_tests.report.pages import Page
from fingerprint_dag_tests.report.studies import with_margins, with_study


@pytest.fixture(scope="module")
def study(data):
    return with_study(data)


@pytest.fixture(scope="module")
def page(study, tmp_path_factory):
    path = tmp_path_factory.mktemp("study") / "report.html"
    write_report(study, path)
    return Page(path)


def test_each_part_of_a_study_leads_with_its_finding(page):
    lead = page.text[: page.text.index("What data is this")]
    assert "4 people have several scored trips. A person's score typically varies by 12 points" in lead
    assert "From 60 s of a held-out trip, the fingerprint names the right person 75% of the time" in lead
    assert "Against the rating “pushy”, the score has an AUC of 0.88 (95% interval 0.80 to 0.95)" in lead
    assert "By fleet, the largest clear difference is in mean speed (m/s)" in lead
    assert "F1 is −0.200 (95% interval −0.250 to −0.150), for the forest model with folds=3" in lead


def test_what_could_not_be_compared_or_trained_is_named(page):
    assert "Which attributes are not compared? plate:" in page.text
    assert "No model could be trained for folds=99." in page.text


def test_the_figures_are_valid_plotly_and_hold_names_as_text(page):
    figures = page.content["figures"]
    assert {"trips", "identification", "mistaken", "rating-models", "comparison-1", "experiment-1"} <= set(figures)
    assert all("<img" not in go.Figure(figure).to_json().replace("\\u003c", "<") for figure in figures.values())


def test_a_persons_row_holds_their_own_trips_beside_their_pooled_score(study, page):
    figure = page.content["figures"]["trips"]
    trips, pooled = figure["data"]
    assert (figure["layout"]["yaxis"]["ticktext"][0], pooled["x"][0]) == ("Bob", 80)
    assert (pooled["error_x"]["arrayminus"][0], pooled["error_x"]["array"][0]) == (10, 15)
    first_row = [row for row, place in zip(trips["customdata"], trips["y"], strict=True) if round(place) == 0]
    assert study.drivers[first_row]["driver"].to_list() == ["Bob"] * 3


def test_the_confusion_matrix_has_the_true_driver_in_rows(page):
    (cells,) = page.content["figures"]["mistaken"]["data"]
    assert (cells["y"][1:], cells["x"]) == (["2. Ann", "3. Bob"], [1, 2, 3])
    assert cells["z"][1:] == [[0, 60, 40], [0, 0, 100]]
    assert "The commonest mistake is Ann for Bob, in 40%." in page.text


def test_a_comparison_shows_what_the_command_gives_against_the_largest_group(study, page):
    (dots,) = page.content["figures"]["comparison-1"]["data"]
    expected = compare(study.drivers, "fleet", "usual").row(0, named=True)
    assert (dots["name"], dots["y"][0]) == ("fleet: fast", "Score")
    assert dots["x"][0] == pytest.approx(expected["effect_size"], abs=1e-4)
    assert dots["x"][0] + dots["error_x"]["array"][0] == pytest.approx(expected["effect_high"], abs=2e-4)


def test_many_groups_are_compared_by_their_score_alone(data):
    drivers = data.drivers.with_columns(depot=(pl.int_range(pl.len()) % 6).cast(pl.String), same=pl.lit("x"))
    (block,) = comparison_blocks(drivers, ["depot", "same"])
    (dots,) = block.figure["data"]
    assert dots["y"] == ["1", "2", "3", "4", "5"]


def test_ratings_that_are_numbers_show_a_correlation_and_an_error(study):
    agreement = study.rating_agreement[1].with_columns(statistic=pl.lit("rank_correlation"), rating=None)
    metrics = with_margins(
        study.rating_metrics.with_columns(accuracy=None, mean_absolute_error=2.5), "mean_absolute_error"
    )
    table, plot = rating_blocks(dataclasses.replace(study, rating_agreement=agreement, rating_metrics=metrics))
    assert table.finding.startswith("Against the ratings, the score has a rank correlation of 0.88")
    assert plot.figure["data"][0]["x"] == [2.5, 2.5]


def test_empty_tables_add_nothing(study):
    names = ("people", "identification", "identification_confusion", "rating_agreement", "rating_metrics")
    empty = dataclasses.replace(study, **{name: getattr(study, name).clear() for name in names})
    assert people_blocks(empty) + rating_blocks(empty) == []
