import numpy as np
import polars as pl
import pytest
from scipy.stats import ks_2samp

from fingerprint_dag.calibration.driving import Simulated
from fingerprint_dag.calibration.evidence import DEFAULT, OURS, evidence_table, keep_evidence, read_evidence, verdicts
from fingerprint_dag.calibration.tuning import tune
from fingerprint_dag.report.calibration import calibration_blocks


def traffic(speed, time_gap, changes, seed=0, spread=0.3):
    """Fifty vehicles for 20 s each. So many of them change lane once."""
    unit, step = np.divmod(np.arange(2000), 40)
    time_gaps = time_gap * np.exp(spread * np.random.default_rng(seed).standard_normal(2000))
    moved = (step == 9) * (unit < changes) * (-1) ** unit
    return pl.DataFrame(
        {
            "unit": unit,
            "vehicle": unit,
            "speed_mps": float(speed),
            "gap_m": speed * time_gaps,
            "moved": moved,
            "lag_gap_m": 1.0,
        }
    )


@pytest.fixture(scope="module")
def evidence():
    simulated = {DEFAULT: Simulated(traffic(25, 1.5, 10, 1)), OURS: Simulated(traffic(21, 2, 10, 2), (3.0,))}
    return evidence_table("scenario", traffic(20, 1.5, 10), simulated)


def test_measures_agree_with_plain_arithmetic(evidence):
    ours = evidence.filter(drivers=OURS).rows_by_key("measure", named=True, unique=True)
    distance = ks_2samp(traffic(20, 1.5, 10)["gap_m"] / 20, traffic(21, 2, 10, 2)["gap_m"] / 21).statistic
    assert ours["time_gap_ks"]["value"] == pytest.approx(distance, abs=0.01)
    assert ours["time_gap_ks"]["low"] < distance < ours["time_gap_ks"]["high"]
    assert ours["lane_changes_per_km"]["value"] == pytest.approx(10 / (50 * 20 * 21 / 1000))
    assert ours["median_time_gap_s"]["value"] == pytest.approx(2, abs=0.05)
    assert ours["mean_speed_mps"]["error"] == pytest.approx(1)


def test_it_says_where_ours_is_worse(evidence):
    (sentence,) = verdicts(evidence)
    assert "better in mean speed" in sentence
    assert "worse in median time gap, time gaps, collisions" in sentence
    (block,) = calibration_blocks(evidence)
    assert sentence in block.reading
    assert [trace["x"][0] for trace in block.figure["data"]] == [25, 5]


def test_three_people_are_too_few_for_a_verdict():
    simulated = {DEFAULT: Simulated(traffic(25, 1, 0)), OURS: Simulated(traffic(2, 9, 0))}
    few = evidence_table("replay", traffic(2, 9, 0), simulated, np.arange(50) % 3)
    assert "too few" in verdicts(few)[0]
    assert few.filter(measure="median_time_gap_s")["value"][0] == pytest.approx(9, rel=0.03)


def test_the_home_keeps_it_for_that_population_alone(evidence, tmp_path):
    assert read_evidence(tmp_path / "kept.parquet", "one") is None
    keep_evidence(tmp_path / "kept.parquet", evidence, "one")
    assert read_evidence(tmp_path / "kept.parquet", "one").equals(evidence)
    assert read_evidence(tmp_path / "kept.parquet", "another") is None


def response(fit, seed):
    changes = round(6 * fit.lane_changing.get("lcSpeedGain", 0) ** 0.5)
    return Simulated(traffic(20 * fit.desired_speed_scale, 1.5 * fit.time_gap_scale, changes, seed, 0.3 * fit.spread))


def test_the_fit_finds_the_parameters_of_a_known_response():
    fit = tune(traffic(18, 1.8, 24, spread=0.4), response, 20, "a test")
    assert (fit.desired_speed_scale, fit.time_gap_scale) == pytest.approx((0.9, 1.2), rel=0.02)
    assert (fit.spread, fit.lane_changing["lcSpeedGain"]) == pytest.approx((4 / 3, 16), rel=0.1)


def test_with_hardly_a_lane_change_sumos_defaults_stay():
    assert tune(traffic(18, 1.8, 2), response, 8, "a test").lane_changing == {}
