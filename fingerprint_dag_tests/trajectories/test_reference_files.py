"""Real NGSIM pieces and SUMO's own output give the counts that were worked out for them separately."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from fingerprint_dag.errors import InputError
from fingerprint_dag_tests.scenes import features, load_all, load_one

FIRST, CHANGERS = "us101_first_two_minutes.csv", "us101_lane_changers.csv"
HEADWAYS = ["Preceding", "Following", "Space_Headway", "Time_Headway"]


@pytest.mark.parametrize(
    ("names", "rows", "cars", "cars_with_segments", "segments", "complete"),
    [
        ([FIRST], 63_605, 145, 137, 484, True),
        ([CHANGERS], 155_604, 290, 289, 1_529, False),
        ([FIRST, CHANGERS], 208_651, 410, 402, 1_938, False),
        (["i80_reconstructed_metres.parquet"], 66_799, 138, None, 577, False),  # one missing frame is bridged
        (["lankershim_saved_by_excel.csv"], 1_037, 1, 1, 15, False),
    ],
)
def test_counts(names, rows, cars, cars_with_segments, segments, complete, reference_data):
    recording, counts = load_one([reference_data / "ngsim" / name for name in names])
    table = features(recording)
    assert (counts["rows_kept"], recording.frames["studied"].sum(), counts["vehicles_studied"]) == (rows, rows, cars)
    assert table.height == segments
    assert cars_with_segments in (None, table["vehicle_id"].n_unique())
    assert recording.info.complete_traffic == complete


def test_the_head_of_the_portals_export_holds_two_recordings(reference_data):
    loaded = load_all(reference_data / "ngsim" / "portal_export_head.csv")
    quality = pl.concat(rows for _, rows in loaded).filter(pl.col("file").is_null())
    assert quality.filter(measure="rows_read")["value"].to_list() == [7_619, 2_381]
    assert [quality.filter(measure=name)["value"].sum() for name in ("vehicles", "rows_kept")] == [229, 9_802]
    assert pl.concat(recording.frames for recording, _ in loaded)["vehicle_id"].n_unique() == 223
    assert sum(features(recording).height for recording, _ in loaded) == 49


def test_derived_leaders_are_ngsims_on_every_frame(us101_files):
    table = pl.read_csv(us101_files[0])
    reported, derived = load_one(table)[0].frames, load_one(table.drop(HEADWAYS))[0].frames
    assert derived["leader_id"].to_list() == reported["leader_id"].to_list()
    np.testing.assert_allclose(derived["spacing_m"], reported["spacing_m"], atol=0.1)


def test_the_i80_subset_gets_no_derived_leaders(reference_data):
    table = pl.read_parquet(reference_data / "ngsim" / "i80_reconstructed_metres.parquet")
    assert load_one(table.drop("preceding", "space_headway", "time_headway"))[0].frames["spacing_m"].is_null().all()


def test_sumos_csv_and_xml_agree_and_hold_the_lane_changes_of_its_log(reference_data):
    from_csv, from_xml = (load_one(reference_data / "sumo" / f"rich_10hz.{kind}")[0].frames for kind in ("csv", "xml"))
    assert_frame_equal(from_csv, from_xml, check_exact=True)
    log = pl.read_lines(reference_data / "sumo" / "rich_10hz.lanechanges.xml").to_series()
    logged = log.str.extract_groups(r'<change id="([^"]+)".* time="([^"]+)"').struct.unnest().drop_nulls().rows()
    found = from_csv.filter("lane_change").select("vehicle_id", "frame").rows()
    assert len(found) == 17
    assert sorted(found) == sorted((vehicle, round(10 * float(time))) for vehicle, time in logged)


def test_sumos_parquet_gets_derived_leaders(reference_data):
    _, counts = load_one(reference_data / "sumo" / "noleader_10hz.parquet")
    assert (counts["vehicles"], counts["vehicles_studied"], counts["lane_changes"]) == (12, 11, 17)
    assert counts["leader_derived_rows"] > 0


@pytest.mark.parametrize("name", ["default_1hz.csv", "default_1hz.xml", "humantime_1hz.csv"])
def test_sumos_default_rate_gives_speeds_but_no_spread_of_acceleration(name, reference_data):
    recording, _ = load_one(reference_data / "sumo" / name)
    table = features(recording)
    assert recording.info.rate_hz == 1
    assert (table["speed_mean"].count(), table["accel_var"].count()) == (table.height, 0) != (0, 0)


def test_tgsims_real_header_is_recognised(reference_data):
    frames = load_one(reference_data / "tgsim" / "i294_12_rows.csv")[0].frames
    assert frames["frame"].to_list() == list(range(381, 393))


def test_without_frame_numbers_peachtrees_overlapping_periods_are_refused(reference_data):
    table = pl.read_csv(reference_data / "ngsim" / "portal_export_head.csv", infer_schema=False)
    with pytest.raises(InputError, match="two places at once"):
        load_all(table.drop("Frame_ID"))
