import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from fingerprint_dag.errors import InputError
from fingerprint_dag_tests.scenes import TRUCK, US101_ORIGIN_MS, as_ngsim, load_all, load_one, saved, scene

ROWS = scene(6, 10)
TABLE = as_ngsim(ROWS)
NEXT_PERIOD_MS = 1118847842000


@pytest.mark.parametrize("unit_m", [1.0, 0.3048])
@pytest.mark.parametrize("vehicles", [range(1, 7), [TRUCK]])
@pytest.mark.parametrize("without", [[], ["v_Width"]])
def test_the_unit_is_told_from_vehicle_sizes(unit_m, vehicles, without):
    rows = ROWS.filter(pl.col("vehicle").is_in(vehicles))
    recording, counts = load_one(as_ngsim(rows, unit_m=unit_m).drop(without))
    np.testing.assert_allclose(recording.frames["speed_mps"], rows["speed"], atol=0.01)
    assert ("file:read_as_metres" in counts) == (unit_m == 1)


def test_without_sizes_feet_are_assumed_aloud_and_a_setting_overrides():
    table = as_ngsim(ROWS, unit_m=1).drop("v_Length", "v_Width", "Lane_ID")
    assert load_one(table)[1]["file:units_assumed"] == 1
    np.testing.assert_allclose(load_one(table, ngsim_units="metres")[0].frames["speed_mps"], ROWS["speed"], atol=0.01)


def test_the_site_comes_from_the_location_then_the_date_then_the_setting():
    def site(table, **settings):
        return load_one(table, **settings)[0].info.site

    elsewhen = as_ngsim(ROWS, origin_ms=1_700_000_000_000)
    assert site(as_ngsim(ROWS, location="I80"), site="a9") == "i-80"
    assert site(TABLE, site="a9") == "us-101"
    assert (site(elsewhen, site="a9"), site(elsewhen)) == ("a9", "unknown")


def test_a_clock_at_an_unknown_site_needs_a_zone():
    table = as_ngsim(ROWS, origin_ms=1_700_000_000_000)
    assert load_one(table)[0].info.clock_s is None
    assert load_one(table, time_zone="Europe/Berlin")[0].info.clock_s == 23 * 3600 + 13 * 60 + 20


def test_simulated_files_are_marked_and_use_us101s_ramps():
    info = load_one(as_ngsim(ROWS, location="simulated"))[0].info
    assert (info.simulated, info.ramp_lanes, info.clock_s) == (True, (7, 8), 28178.9)


def test_periods_and_sites_that_reuse_ids_stay_apart():
    tables = [as_ngsim(ROWS, origin, site) for origin in (US101_ORIGIN_MS, NEXT_PERIOD_MS) for site in ("us-101", "x")]
    recordings = [recording for recording, _ in load_all(pl.concat(tables).sample(fraction=1, shuffle=True, seed=0))]
    assert [(each.info.site, each.info.name[11:], each.frames.height) for each in recordings] == [
        (site, name, ROWS.height) for site in ("us-101", "x") for name in ("07:49:38", "08:04:02")
    ]


def test_a_drifting_clock_does_not_shatter_a_recording():
    recording, _ = load_one(TABLE.with_columns(pl.col("Global_Time") + 700 * pl.col("Frame_ID")))
    assert_frame_equal(recording.frames, load_one(TABLE)[0].frames)


def test_peachtrees_short_clock_gives_its_periods():
    tables = [as_ngsim(ROWS, origin_ms=origin) for origin in (1163018600, 1163030300)]
    infos = [recording.info for recording, _ in load_all(pl.concat(tables))]
    assert [(info.site, info.clock_s) for info in infos] == [("peachtree", 45800), ("peachtree", 57500)]


def test_rows_with_an_empty_clock_stay_with_their_file():
    recording, _ = load_one(TABLE.with_columns(pl.when(pl.col("Frame_ID") != 7).then("Global_Time")))
    assert_frame_equal(recording.frames, load_one(TABLE)[0].frames)


@pytest.mark.parametrize(("column", "error"), [("Global_Time", -9_000), ("Global_Time", 10**9), ("Frame_ID", 7)])
def test_one_bad_clock_or_frame_neither_moves_nor_splits_the_recording(column, error):
    recording, counts = load_one(TABLE.with_columns(TABLE[column].clone().scatter(50, TABLE[column][50] + error)))
    assert (recording.info, counts["file:dropped_clock_against_frame"]) == (load_one(TABLE)[0].info, 1)


def test_a_clock_ruined_by_excel_still_gives_the_site(tmp_path):
    recording, counts = load_one(saved(TABLE.with_columns(Global_Time=pl.lit("1.11885E+12")), tmp_path / "a.csv"))
    assert (recording.info.site, recording.info.clock_s, counts["file:clock_ruined"]) == ("us-101", None, 1)
    assert recording.frames.height == ROWS.height


def test_recordings_mixed_with_no_clock_are_refused(tmp_path):
    mixed = pl.concat([TABLE, TABLE[:10].with_columns(pl.col("Local_Y") + 50)]).drop("Global_Time")
    with pytest.raises(InputError, match=r"mixed\.csv: .* two places at once on 10 frames"):
        load_all(saved(mixed, tmp_path / "mixed.csv"))


def test_frames_are_counted_on_the_clock_across_the_hour():
    table = as_ngsim(ROWS, origin_ms=1118847595000)  # 07:59:55
    counted, numbered = load_one(table.drop("Frame_ID"))[0], load_one(table)[0]
    assert_frame_equal(counted.frames.with_columns(pl.col("frame") - 1), numbered.frames)
    assert counted.info.clock_s == pytest.approx(numbered.info.clock_s - 0.1)


def test_a_file_without_frames_joins_the_same_recording_with_them(tmp_path):
    saved(TABLE.filter(pl.col("Vehicle_ID") < 5), tmp_path / "a.csv")
    saved(TABLE.filter(pl.col("Vehicle_ID") > 2).drop("Frame_ID"), tmp_path / "b.csv")
    assert_frame_equal(load_one(tmp_path)[0].frames, load_one(TABLE)[0].frames)


def test_without_frames_an_id_that_returns_is_another_vehicle():
    table = pl.concat([TABLE, as_ngsim(ROWS, US101_ORIGIN_MS + 200_000)]).drop("Frame_ID")
    recording, counts = load_one(table)
    assert (counts["vehicles"], counts["ids_reused"], counts["leaders_present_share"]) == (12, 6, 1)
    assert recording.frames.filter(vehicle_id="3#2")["leader_id"].unique().to_list() == ["1#2"]


def test_the_reconstructed_layout_is_read():
    names = {"v_Vel": "Mean_Speed", "v_Acc": "Mean_Accel", "v_Length": "Vehicle_Length", "v_Class": "Vehicle_Class_ID"}
    table = as_ngsim(ROWS, unit_m=1).select(
        "Vehicle_ID", "Frame_ID", "Lane_ID", "Local_Y", *names, Leader_ID="Preceding"
    )
    frames = load_one(table.rename(names))[0].frames
    np.testing.assert_allclose(frames["time_headway_s"], ROWS["spacing"] / ROWS["speed"], atol=0.005)
    assert frames["lateral_m"].is_null().all()


def test_ids_may_be_text_or_large():
    for ids in (pl.format("car {}", "Vehicle_ID"), pl.col("Vehicle_ID") + 10**6, pl.col("Vehicle_ID") + 10**12):
        table = TABLE.with_columns(Vehicle_ID=ids).drop("Preceding")
        assert load_one(table)[0].frames["vehicle_id"].to_list() == table["Vehicle_ID"].cast(pl.String).to_list()


def test_without_sizes_the_lanes_tell_the_unit():
    _, counts = load_one(as_ngsim(ROWS, unit_m=1).drop("v_Length", "v_Width"))
    assert counts["file:read_as_metres"] == 1


def test_a_file_converted_only_in_part_is_refused():
    with pytest.raises(InputError, match=r"sizes are in feet.*ngsim_units"):
        load_all(as_ngsim(ROWS, unit_m=1).with_columns(TABLE["v_Length", "v_Width"]))


def test_peachtrees_clock_ruined_by_excel_does_not_shatter_it():
    recording, counts = load_one(as_ngsim(ROWS, location="peachtree").with_columns(Global_Time=1.16337e9))
    assert (recording.frames.height, counts["file:clock_ruined"]) == (ROWS.height, 1)


def test_a_unit_in_the_header_counts():
    table = as_ngsim(ROWS, unit_m=1).select("Vehicle_ID", "Frame_ID", **{"v_Vel [m/s]": "v_Vel"})
    np.testing.assert_allclose(load_one(table)[0].frames["speed_mps"], ROWS["speed"], atol=0.01)
    with pytest.raises(InputError, match=r"in feet, but its column 'v_Vel \[m/s\]' is in metres"):
        load_all(TABLE.drop("v_Vel").with_columns(table["v_Vel [m/s]"]))
    with pytest.raises(InputError, match=r"is in kilometres.*column_map"):
        load_all(table.rename({"v_Vel [m/s]": "v_Vel (km/h)"}))
