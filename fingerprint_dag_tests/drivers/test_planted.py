"""The score against what is known of drivers, on other data than it was tuned on."""

import functools

import pytest

from benchmarks import score

SMALL_RUNS = functools.cache(score.simulated.__wrapped__)


@pytest.fixture(
    params=[
        pytest.param("small", marks=pytest.mark.services),
        pytest.param("as documented", marks=pytest.mark.acceptance),
    ]
)
def size(request, monkeypatch):
    pytest.importorskip("sumo")
    if request.param == "small":
        monkeypatch.setattr(score, "VEHICLES", 600)
        monkeypatch.setattr(score, "SEEDS", score.SEEDS[:3])
        monkeypatch.setattr(score, "simulated", SMALL_RUNS)


def named(figures, ending):
    return [value for name, value in figures.items() if name.endswith(ending)]


def test_the_score_finds_planted_drivers_far_better_than_the_label(size):
    figures = score.planted(None)
    assert figures["mean"] > max(0.75, figures["the paper's label"] + 0.2)


@pytest.mark.acceptance
def test_the_same_drivers_score_alike_in_free_and_in_congested_traffic():
    pytest.importorskip("sumo")
    assert max(map(abs, named(score.traffic(None), "difference"))) < 3


def test_the_interval_holds_nine_in_ten_for_ten_seconds_and_for_a_minute(size):
    assert all(0.85 <= share <= 0.95 for share in named(score.intervals(None), "s, coverage"))


@pytest.mark.acceptance
def test_speed_and_gap_tell_a_short_cruise_control_setting_from_a_long_one(reference_data):
    figures = score.acc(reference_data)
    assert figures["scored"] == figures["trips"]
    assert figures["both tracks"] >= 0.95


@pytest.mark.acceptance
def test_no_bad_cell_reshuffles_the_drivers(reference_data):
    assert score.bad_cells(reference_data, 40)["lowest"] >= 0.99
