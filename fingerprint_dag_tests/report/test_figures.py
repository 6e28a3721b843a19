import base64
import dataclasses
import zlib

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fingerprint_dag.report.agreement import agreement_blocks
from fingerprint_dag.report.provenance import provenance_blocks
from fingerprint_dag.report.scores import population_blocks, trait_map
from fingerprint_dag.report.traces import MISSING, MOST_SAMPLES, MOST_TRACED, pack_integers, thin
from fingerprint_dag.report.validity import speed_bands
from fingerprint_dag.schema import QUALITY
from fingerprint_dag_tests.report.pages import unpack_integers


def named(blocks, name):
    return next(block for block in blocks if block.name == name)


def test_the_steps_of_cleaning_count_a_files_and_a_recordings_rows_once(data):
    rows = [
        ("/private/a.csv", None, None, "rows_read", 110, None),
        ("/private/a.csv", None, None, "dropped_cut_line", 10, "/private/a.csv is cut short."),
        ("/private/a.csv", None, None, "rows_kept", 100, None),
        (None, "s", "r", "rows_read", 100, None),
        (None, "s", "r", "dropped_by_resampling", -900, None),
        (None, "s", "r", "dropped_duplicate", 0, None),
        (None, "s", "r", "dropped_not_selected", 50, None),
        (None, "s", "r", "rows_kept", 950, None),
    ]
    blocks = provenance_blocks(dataclasses.replace(data, quality=pl.DataFrame(rows, QUALITY, orient="row")), [], [])
    assert [count for _, count in named(blocks, "rows").table.rows] == ["110", "−10", "+900", "−50", "950"]
    assert named(blocks, "cautions").table.rows == [("a.csv is cut short.", "a.csv")]
    assert "/private" not in repr(blocks)


def test_the_histogram_and_the_map_hold_every_scored_driver_even_one_with_no_style(data):
    first = pl.int_range(pl.len()) == 0
    score = pl.when(first).then(100.0).when(pl.int_range(pl.len()) < 79).then(40.0)
    drivers = data.drivers.with_columns(style=pl.when(~first).then("style"), aggressiveness_score=score)
    blocks = population_blocks(drivers, data.reference, trait_map(drivers, data.reference).block)
    assert sum(sum(bars["y"]) for bars in named(blocks, "scores").figure["data"]) == 79
    assert sorted(row for dots in named(blocks, "map").figure["data"] for row in dots["customdata"]) == list(range(79))


def test_the_confusion_matrix_has_the_rule_in_rows_and_the_model_in_columns(data):
    metrics = data.metrics.with_columns(true_negative=1, false_positive=2, false_negative=3, true_positive=4)
    block = named(agreement_blocks(dataclasses.replace(data, metrics=metrics)), "confusion")
    assert block.figure["data"][0]["z"] == [[1, 2], [3, 4]]
    assert "misses 3" in block.reading


def test_calibration_sets_each_bins_mean_probability_against_its_share(data):
    calls = {"model": "transformer", "probability": [0.0, 0.04, 0.9375, 1.0], "aggressive": [False, True, True, True]}
    blocks = agreement_blocks(dataclasses.replace(data, predictions=pl.DataFrame(calls)))
    curve = named(blocks, "calibration").figure["data"][1]
    assert (curve["x"], curve["y"]) == (pytest.approx([0.02, 0.96875], abs=1e-4), [0.5, 1.0])


def test_our_figures_stand_beside_the_papers(data):
    rows = named(agreement_blocks(data), "model-table").table.rows
    f1 = data.metrics.filter(model="transformer", fold="all")["f1"].item()
    assert (rows[-2][0], rows[-2][-1]) == ("transformer", f"{f1:.3f}")
    assert rows[-1] == ["transformer, in the paper", "0.97", "0.97", "0.96", "0.97"]


def test_speed_bands_show_a_label_that_follows_the_traffic_and_a_score_that_does_not():
    keys = pl.DataFrame({"site": "s", "recording": "r", "vehicle_id": [str(number) for number in range(10)]})
    speed = pl.Series([9.0, 8, 7, 6, 5, 4, 3, 2, 1, 0])
    drivers = keys.with_columns(traffic_speed_mps=speed, aggressiveness_score=40 + 20 * (speed % 2))
    bands = speed_bands(drivers, keys.with_columns(aggressive=speed >= 5))
    assert bands["speed"].to_list() == [0.5, 2.5, 4.5, 6.5, 8.5]
    assert bands["label"].to_list() == [0, 0, 50, 100, 100]
    assert bands["score"].to_list() == [50] * 5
    assert bands["score_margin"].to_list() == pytest.approx([19.6] * 5)


@pytest.mark.parametrize(("count", "seconds"), [(12_000, 100.0), (120_000, 100.0), (120_000, 10.0), (2_000, 3_000.0)])
def test_thinning_bounds_the_page_and_leaves_no_recording_out(count, seconds):
    number = pl.int_range(count)
    drivers = pl.select(recording=number % 100, first_frame=-number, aggressiveness_score=number).with_columns(
        site=0, duration_s=seconds, driver=None, start_date=pl.lit(None, pl.Date)
    )
    thinning = thin(drivers)
    kept = drivers.filter(thinning.in_diagram)
    assert kept.height * seconds * 10 / thinning.step <= MOST_SAMPLES
    assert kept.height <= MOST_TRACED
    assert kept["recording"].n_unique() == 100
    assert thinning.traced.all() == (count == 12_000)


@given(st.lists(st.tuples(*[st.none() | st.integers(MISSING + 1, -MISSING - 1)] * 2), max_size=20))
def test_packed_integers_come_back_exactly(rows):
    table = pl.DataFrame(rows, {"a": pl.Int32, "b": pl.Int32}, orient="row")
    assert unpack_integers(zlib.decompress(base64.b64decode(pack_integers(table))), "ab").rows() == rows


def test_a_test_on_another_site_stands_beside_calling_everything_normal(data):
    tests = data.metrics.head(1).with_columns(
        train_site=pl.lit("a"), test_site=pl.lit("b"), f1=0.9, accuracy=0.95, always_normal_accuracy=0.7
    )
    block = named(agreement_blocks(dataclasses.replace(data, cross_site=tests)), "cross-site")
    assert block.table.rows == [("a", "b", "0.900", "0.950", "0.700")]
    assert "says little" not in block.reading
    one_sided = dataclasses.replace(data, cross_site=tests.with_columns(always_normal_accuracy=0.001))
    block = named(agreement_blocks(one_sided), "cross-site")
    assert block.table.rows[0][1] == "b *"
    assert "says little" in block.reading
