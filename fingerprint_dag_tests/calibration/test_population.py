import numpy as np
import polars as pl
from numpy.testing import assert_allclose

from fingerprint_dag.calibration.population import PROFILE_COLUMNS, population_table, typical_drivers
from fingerprint_dag.drivers.reference import idm

FLAGS = [f"{name}_identified" for name in idm.IDM_COLUMNS]
SHARP, BLIND = 1e4, 0


def population_of(logs, information, **columns):
    """Of vehicles whose likelihoods peak at these log parameters, with this information on each."""
    count = len(logs)
    information = np.broadcast_to(information, logs.shape)[:, :, None] * np.eye(5)
    errors = np.where(information.any(axis=(1, 2)), 1.0, np.nan)
    fits = idm.Fits(np.exp(logs), information, 0 * logs, errors, columns.pop("top_speed", np.zeros(count)))
    given = {"site": "s", "recording": "r", "vehicle_id": np.arange(count).astype(str), "following_s": 30.0, **columns}
    blank = {
        name: pl.lit(None, pl.String if name in ("driver", "vehicle_class") else pl.Float64) for name in PROFILE_COLUMNS
    }
    profiles = pl.DataFrame(given).with_columns(**{name: null for name, null in blank.items() if name not in given})
    return population_table(profiles, idm.Fits.of(fits.table()))


def test_a_parameter_that_was_not_seen_follows_those_that_correlate_with_it():
    random = np.random.default_rng(0)
    boldness = random.standard_normal((600, 1))
    logs = np.log(idm.TEXTBOOK) + 0.4 * boldness * [0, -1, 0, 1, 0] + 0.1 * random.standard_normal((600, 5))
    information = np.full(logs.shape, SHARP)
    information[300:, 3] = BLIND
    blind = population_of(logs, information)[300:]
    assert blind[FLAGS].sum().row(0) == (300, 300, 300, 0, 300)
    assert np.corrcoef(np.log(blind["idm_accel_mps2"]), logs[300:, 3])[0, 1] > 0.9


def test_trips_add_up_to_identify_a_person():
    logs = np.log(np.tile([25, 2.0, 2, 1.2, 1.8], (9, 1)))
    table = population_of(logs, [0, 2, 0, 0, 0], driver=["Ann"] * 8 + [None]).sort("trips")
    assert table["trips", "vehicle_id", "driver", "idm_time_gap_s_identified"].rows() == [
        (1, "8", None, False),
        (8, None, "Ann", True),
    ]
    assert idm.TEXTBOOK[1] < table["idm_time_gap_s"][0] < table["idm_time_gap_s"][1] < 2


def test_a_truck_of_which_nothing_was_seen_is_a_typical_truck():
    logs = np.log([[30, 1.0, 2, 1.5, 2]] * 60 + [[24, 2.0, 4, 0.6, 1.2]] * 41)
    information = np.array([[SHARP]] * 100 + [[BLIND]])
    table = population_of(logs, information, vehicle_class=["car"] * 60 + ["truck"] * 41)
    assert_allclose(table[idm.IDM_COLUMNS].row(-1), np.exp(logs[-1]), rtol=0.15)
    assert not any(table[FLAGS].row(-1))
    assert_allclose(typical_drivers(table)["idm_time_gap_s"], [1, 2], rtol=0.03)


def test_nobody_desires_less_than_they_drove():
    assert (
        population_of(np.log([[20, 1, 2, 1, 2]]), SHARP, top_speed=np.array([24.0]))["idm_desired_speed_mps"][0] == 24
    )


def test_with_no_following_no_parameter_is_known():
    table = population_of(np.zeros((2, 5)), BLIND, following_s=0.0)
    assert table[idm.IDM_COLUMNS].rows() == [(None,) * 5] * 2
    assert not table.select(pl.col("^.*_identified$")).to_numpy().any()


def test_scores_give_the_thirds_and_traits_the_lane_changing():
    scores, trait = [90.0, 10, 50, None], [1.0, -1, 0, None]
    table = population_of(
        np.zeros((4, 5)), BLIND, aggressiveness_score=pl.Series(scores), lane_changing=pl.Series(trait)
    )
    assert table["temper"].to_list() == ["aggressive", "calm", "middle", None]
    assert_allclose(table["speed_gain_factor"], np.exp([0.8, -0.8, 0, 0]))
    assert table["speed_gain_factor_identified"].to_list() == [True, True, True, False]
