import io

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats
from statsmodels.stats.weightstats import CompareMeans

from fingerprint_dag.drivers.reference.traits import TRAIT_NAMES
from fingerprint_dag.errors import TooLittleDataError, UsageError
from fingerprint_dag.study.comparison.compare import compare
from fingerprint_dag.study.comparison.figure import comparison_figure

SMOOTH = ["aggressiveness_score", *TRAIT_NAMES[:6], "mean_speed_mps"]


def drivers(seed, side, driver=None, recording=None, recording_spread=0.0):
    """Correlated, skewed and rare measures, of which a person keeps a part from trip to trip. No group differs."""
    random, size = np.random.default_rng(seed), len(side)
    person = np.arange(size) if driver is None else np.asarray(driver)
    recording = np.zeros(size, int) if recording is None else np.asarray(recording)

    def draw(rows):
        return 0.6 * random.normal(size=(rows, 1)) + 0.8 * random.normal(size=(rows, len(SMOOTH) + 2))

    values = draw(size)[person] + 0.6 * draw(size) + recording_spread * draw(size)[recording]
    return pl.DataFrame(
        {
            "site": "road",
            "recording": recording.astype(str),
            "driver": pl.Series([None] * size if driver is None else person.astype(str), dtype=pl.String),
            "side": side,
            **dict(zip(SMOOTH, values.T, strict=False)),
            "median_time_gap_s": np.exp(0.3 * values[:, -2]),
            "hard_braking_per_km": random.poisson(0.1 * np.exp(0.5 * values[:, -1])) / 0.6,
        }
    )


def row(table, measure="aggressiveness_score"):
    return table.filter(measure=measure).row(0, named=True)


trips, platoons = np.arange(160), np.arange(16 * 10)
DESIGNS = {
    "vehicles": ({"side": trips % 2}, None),
    "a small group": ({"side": np.arange(300) < 15}, None),
    "four trips a person": ({"side": trips // 4 % 2, "driver": trips // 4, "recording": trips}, None),
    "people in both groups": ({"side": trips % 2, "driver": trips // 4, "recording": trips}, None),
    "pairs": ({"side": trips[:48] % 2, "driver": trips[:48] // 4, "recording": trips[:48]}, "driver"),
    "recordings": ({"side": trips // 20 % 2, "recording": trips // 20, "recording_spread": 0.7}, None),
    "one recording against seven": ({"side": trips < 20, "recording": trips // 20, "recording_spread": 0.7}, None),
    "groups mixed unevenly in recordings": (
        {"side": trips % 4 < 1 + 2 * (trips // 80), "recording": trips // 80, "recording_spread": 2},
        None,
    ),
    "the same cars in every recording": (
        {"side": platoons // 10 % 2, "driver": platoons % 10, "recording": platoons // 10, "recording_spread": 0.7},
        "driver",
    ),
}


def miss_rates(design, seeds):
    """The share of comparisons in which any simultaneous interval misses 0, and of single intervals that do."""
    layout, pair = DESIGNS[design]
    tables = [compare(drivers(seed, **layout), "side", pair=pair) for seed in range(seeds)]
    any_missed = np.mean([(table["low"] * table["high"] > 0).any() for table in tables])
    return any_missed, pl.concat(tables).select((pl.col("single_low") * pl.col("single_high") > 0).mean()).item()


@pytest.mark.parametrize(
    "design",
    [
        name if name in ("vehicles", "four trips a person") else pytest.param(name, marks=pytest.mark.acceptance)
        for name in DESIGNS
    ],
)
def test_with_no_true_difference_the_intervals_miss_as_often_as_they_say(design):
    any_missed, single_missed = miss_rates(design, 200)
    assert 0.02 <= any_missed <= 0.08
    assert 0.02 <= single_missed <= 0.08


def test_independent_groups_get_welchs_interval_and_cohens_d():
    table = drivers(0, ["a", "b"] * 30)
    a, b = (table.filter(side=side)["aggressiveness_score"].to_numpy() for side in "ab")
    found = row(compare(table, "side"))
    expected = stats.ttest_ind(b, a, equal_var=False).confidence_interval()
    assert (found["single_low"], found["single_high"]) == pytest.approx(tuple(expected))
    assert found["effect_size"] == pytest.approx((b.mean() - a.mean()) / np.sqrt((a.var(ddof=1) + b.var(ddof=1)) / 2))
    assert found["low"] < found["single_low"]
    assert (found["group"], found["baseline"], found["units"], found["unit"]) == ("b", "a", 60, "vehicles")


@pytest.mark.parametrize(("sizes", "trips_each"), [((5, 5), 1), ((5, 15), 1), ((40, 6), 1), ((5, 8), 3)])
def test_small_groups_of_unequal_spread_get_the_interval_of_statsmodels(sizes, trips_each):
    person = np.arange(sum(sizes)).repeat(trips_each)
    table = drivers(11, person >= sizes[0], driver=person).with_columns(pl.col(SMOOTH) * (1 + 3 * pl.col("side")))
    means = table.group_by("side", "driver").agg(pl.col("aggressiveness_score").mean())
    group, baseline = (means.filter(side=side)["aggressiveness_score"].to_numpy() for side in (True, False))
    found = row(compare(table, "side"))
    expected = CompareMeans.from_data(group, baseline).tconfint_diff(usevar="unequal")
    assert (found["single_low"], found["single_high"]) == pytest.approx(expected)


def test_recordings_of_one_road_need_no_note():
    table = drivers(8, ["a", "b"] * 30).with_columns(recording="side")
    assert compare(table.with_columns(reference_road=0), "side")["note"].is_null().all()
    assert "recording" in row(compare(table.with_columns(reference_road=pl.col("side").rank("dense")), "side"))["note"]


def test_pairs_get_the_paired_t_interval_and_a_lone_trip_is_left_out():
    table = drivers(1, ["a", "b"] * 12 + ["a"], driver=np.arange(25) // 2)
    a, b = (table.head(24).filter(side=side)["aggressiveness_score"].to_numpy() for side in "ab")
    found = row(compare(table, "side", pair="driver"))
    assert (found["single_low"], found["single_high"]) == pytest.approx(stats.ttest_rel(b, a).confidence_interval())
    assert (found["units"], found["unit"]) == (12, "pairs")


def test_repeating_a_persons_trips_adds_no_certainty():
    once = drivers(2, ["a", "b"] * 15, driver=range(30)).drop("hard_braking_per_km")
    often = pl.concat([once, *[once.head(7)] * 5])
    columns = ["difference", "single_low", "single_high", "units"]
    assert_frame_equal(compare(often, "side").select(columns), compare(once, "side").select(columns))


def test_groups_that_share_recordings_are_compared_within_them():
    side = ["a"] * 18 + ["b"] * 2 + ["a"] * 2 + ["b"] * 18
    table = drivers(3, side, recording=np.arange(40) // 20).with_columns(
        mean_speed_mps=10.0 + 20 * (pl.col("recording") == "1") + (pl.col("side") == "b")
    )
    assert row(compare(table, "side"), "mean_speed_mps")["difference"] == pytest.approx(1)


def test_a_group_that_is_one_recording_is_said_to_be():
    found = row(compare(drivers(4, np.arange(40) // 20, recording=np.arange(40) // 20), "recording"))
    assert found["unit"] == "vehicles"
    assert "too few recordings" in found["design"]


def test_the_order_of_rows_changes_nothing():
    table = drivers(5, trips % 2, driver=trips // 3)
    assert_frame_equal(compare(table.sample(fraction=1, shuffle=True, seed=1), "side"), compare(table, "side"))


def test_a_real_difference_is_found_and_the_others_are_not():
    table = drivers(6, trips % 2).with_columns(pl.col("median_time_gap_s") + 0.5 * pl.col("side"))
    assert compare(table, "side").filter(pl.col("low") * pl.col("high") > 0)["measure"].to_list() == [
        "median_time_gap_s"
    ]


def test_what_is_unknown_is_null():
    table = drivers(7, ["a"] * 20 + ["b"] * 20 + ["c"]).with_columns(
        hard_braking_per_km=0.0, mean_speed_mps=pl.when(side="a").then("mean_speed_mps")
    )
    found = compare(table, "side")
    unseen, constant = (row(found, name) for name in ("mean_speed_mps", "hard_braking_per_km"))
    assert (unseen["difference"], unseen["units"]) == (None, 0)
    assert (constant["difference"], constant["low"], constant["effect_size"]) == (0, None, None)
    assert compare(table.tail(2), "side")["low"].is_null().all()
    comparison_figure(found, "$\\nosuch{$").savefig(io.BytesIO())


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"site": pl.col("side")}, "road"),
        ({"recording": pl.col("side")}, "recording"),
        ({"main_lane": pl.col("side")}, "lane"),
        ({"traffic_speed_mps": pl.col("mean_speed_mps") + 9 * (pl.col("side") == "b")}, "speed of the traffic"),
    ],
)
def test_a_contrast_that_the_adjustment_absorbs_is_noted_on_the_adjusted_measures(change, cause):
    table = drivers(8, ["a", "b"] * 30)
    assert compare(table, "side")["note"].is_null().all()
    found = compare(table.with_columns(**change), "side")
    assert cause in row(found)["note"]
    assert row(found, "median_time_gap_s")["note"] is None


def test_groups_sort_as_numbers_and_are_named_in_any_case():
    table = drivers(9, ["10", "2", "9", None] * 10).with_columns(mode=pl.col("side").replace({"2": "Manual"}))
    assert compare(table, "SIDE").select("group", "baseline").unique(maintain_order=True).rows() == [
        ("9", "2"),
        ("10", "2"),
    ]
    chosen = compare(table, "mode", baseline="manual", groups=[10], measures=["Mean_Speed_mps"])
    assert chosen.select("measure", "group", "baseline").rows() == [("mean_speed_mps", "10", "Manual")]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"by": "sid"}, UsageError, "Did you mean side"),
        ({"by": "site"}, TooLittleDataError, "only the value 'road'"),
        ({"by": "mean_speed_mps"}, UsageError, "at most 50 groups"),
        ({"by": "side", "baseline": "z"}, UsageError, "Its values are a and b"),
        ({"by": "side", "pair": "driver"}, TooLittleDataError, "make no pair"),
        ({"by": "side", "measures": ["driver"]}, UsageError, "not a column of numbers"),
    ],
)
def test_a_comparison_that_cannot_be_made_says_why(arguments, error, message):
    with pytest.raises(error, match=message):
        compare(drivers(10, ["a", "b"] * 30, driver=range(60)), **arguments)


def with_events(table, seed, ratio, rate=0.15):
    """People's rates differ widely, trips are of very unequal length, and the group's rate is `ratio` times as high."""
    random = np.random.default_rng(seed)
    person = np.arange(table.height) if table["driver"].has_nulls() else table["driver"].cast(int).to_numpy()
    km = random.lognormal(2, 0.8, table.height)
    expected = rate * km * random.gamma(2, 0.5, table.height)[person] * np.where(table["side"], ratio, 1)
    return table.with_columns(distance_km=km, hard_braking_per_km=random.poisson(expected) / km)


def ratio_of(table, pair=None):
    found = row(compare(table, "side", pair=pair, measures=["hard_braking_per_km"]), "hard_braking_per_km")
    return found["rate_ratio"], found["ratio_low"], found["ratio_high"]


def test_a_rate_ratio_weighs_by_distance_and_stays_within_pairs():
    table = pl.DataFrame(
        {"driver": list("aabbcc"), "side": [0, 1] * 3, "distance_km": [100.0, 10, 10, 100, 50, 50]}
    ).with_columns(hard_braking_per_km=pl.Series([2.0, 1, 0.2, 0.1, 0.8, 0.4]))
    assert ratio_of(table, "driver")[0] == pytest.approx(0.5)
    assert ratio_of(table)[0] == pytest.approx((10 + 10 + 20) / (200 + 2 + 40))


def test_a_group_with_no_event_gives_a_ratio_with_one_bound():
    table = with_events(drivers(0, trips % 2), 0, ratio=0)
    ratio, low, high = ratio_of(table)
    assert ratio == low == 0 < high < 0.2
    ratio, low, high = ratio_of(table.with_columns(side=1 - pl.col("side")))
    assert (ratio, low > 5, high) == (None, True, None)
    assert ratio_of(table.with_columns(hard_braking_per_km=0.0)) == (None, None, None)


@pytest.mark.acceptance
@pytest.mark.parametrize("design", ["vehicles", "a small group", "four trips a person", "pairs"])
def test_the_interval_of_a_rate_ratio_holds_the_true_one(design):
    layout, pair = DESIGNS[design]
    found = np.array([ratio_of(with_events(drivers(seed, **layout), seed, 0.6), pair) for seed in range(200)])
    assert 0.92 <= np.mean((found[:, 1] < 0.6) & (found[:, 2] > 0.6)) <= 0.99


def test_too_few_trips_give_a_rate_ratio_no_bounds_and_one_pair_no_effect_size():
    rates = {"hard_braking_per_km": [0.01, 0.2, 0.02, 4, 0.02]}
    table = pl.DataFrame({"driver": "a", "side": [0, 0, 0, 1, 1], "distance_km": 100.0, **rates})
    assert ratio_of(table) == (pytest.approx(2.01 / (0.23 / 3)), None, None)
    assert row(compare(table, "side", pair="driver"), "hard_braking_per_km")["effect_size"] is None


def test_a_group_that_shares_nobody_with_the_baseline_is_left_out_of_the_pairs():
    table = pl.DataFrame({"driver": list("aabbc"), "week": [1, 3, 1, 3, 2], "mean_speed_mps": [10.0, 11, 20, 23, 5]})
    assert compare(table, "week", pair="driver").select("group", "difference").rows() == [("3", pytest.approx(2))]
