import numpy as np
import polars as pl
import pytest
from sklearn.metrics import f1_score

from fingerprint_dag.commands.experiment import _show
from fingerprint_dag.study.experiment import Outcome, experiment_table, grid


def predictions(wrong, driver=None):
    """Five segments of each of 60 vehicles. A vehicle's are all called wrongly, or none."""
    vehicle = np.arange(60).repeat(5)
    label = vehicle % 2 == 0
    return pl.DataFrame(
        {"site": "road", "recording": "day", "vehicle_id": vehicle.astype(str), "aggressive": label}
        | {"probability": (label ^ np.isin(vehicle, wrong)) * 1.0}
    ).with_columns(driver=pl.lit(None, pl.String) if driver is None else pl.Series(driver(vehicle)).cast(str))


def test_a_repeated_key_gives_alternatives_and_several_a_grid():
    assert list(grid(["a=1", "b = x,y", "a=2", "a=1"])) == ["baseline", "a=1, b=x,y", "a=2, b=x,y"]


def test_a_paired_difference_is_surer_than_either_f1():
    usual, better = predictions(range(20)), predictions(range(5, 20))
    found = {("baseline", "m"): Outcome(usual), ("v", "m"): Outcome(better), ("v", "other"): Outcome(better)}
    baseline, variant, unmatched = experiment_table("e", found, 0).iter_rows(named=True)
    assert baseline["f1"] == pytest.approx(f1_score(usual["aggressive"], usual["probability"] > 0.5, average="macro"))
    assert variant["f1_low"] < baseline["f1"] < variant["f1"] < baseline["f1_high"]
    assert 0 < variant["difference_low"] < variant["difference"] < variant["difference_high"]
    assert baseline["difference"] is unmatched["difference"] is None


def test_a_model_that_is_never_wrong_is_shown_with_no_interval(capsys):
    _show(experiment_table("e", {("baseline", "m"): Outcome(predictions([]))}, 0), "e")
    printed = capsys.readouterr().out
    assert "1.000" in printed
    assert "1.000 (" not in printed


def test_trips_of_one_person_are_resampled_together():
    def width(driver):
        table = experiment_table("e", {("baseline", "m"): Outcome(predictions(range(18), driver))}, 0)
        return (table["f1_high"] - table["f1_low"]).item()

    assert width(lambda vehicle: vehicle // 6) > 2 * width(None)
