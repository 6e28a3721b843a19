"""One scene gives the same features in every format, and each format's own traps are met."""

import zipfile

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from pydantic import ValidationError

from fingerprint_dag.errors import InputError
from fingerprint_dag.schema import FRAMES, METRES_PER_FOOT, PLACE
from fingerprint_dag.settings import Settings
from fingerprint_dag.sources.read import read_file
from fingerprint_dag_tests import scenes
from fingerprint_dag_tests.scenes import as_ngsim, as_sumo, as_tgsim, features, load_all, load_one, saved, scene

ROWS = scene()


@pytest.fixture(scope="module")
def expected():
    return features(load_one(as_ngsim(ROWS))[0])


def assert_same_features(recording, expected, tolerance=0.02):
    assert recording.frames.drop(*PLACE, strict=False).schema == FRAMES
    found, wanted = (table.drop("vehicle_id", "time_of_day") for table in (features(recording), expected))
    assert_frame_equal(found, wanted, abs_tol=tolerance, rel_tol=tolerance / 4)


def test_the_scene_as_ngsim_has_its_closed_form_features(expected):
    assert expected["vehicle_id"].to_list() == [str(vehicle) for vehicle in (1, 2, 3, 5, 6) for _ in range(3)]
    assert expected["lane_change_count"].to_list() == [0] * 6 + [1] * 3 + [0] * 6
    np.testing.assert_allclose(expected["accel_max"], 0.75, atol=0.003)
    np.testing.assert_allclose(expected["speed_mean"], 20, atol=0.2)
    assert expected["time_of_day"][0] == pytest.approx((7 * 3600 + 49 * 60 + 38.9) / 86400)


@pytest.mark.parametrize("towards_minus_x", [False, True])
def test_highd_in_either_direction(towards_minus_x, expected, tmp_path):
    scenes.write_highd(tmp_path, scene(rate_hz=25), towards_minus_x)
    recording, counts = load_one(tmp_path)
    assert_same_features(recording, expected)
    assert (recording.info.site, recording.info.clock_s) == ("highd-2", 8 * 3600 + 38 * 60)
    assert recording.info.name == "01_tracks"
    assert counts["dropped_by_resampling"] == 6 * (1001 - 401)
    assert recording.frames["direction"].unique().to_list() == [-1 if towards_minus_x else 1]


def test_ad4che_does_not_pass_as_highd(expected, tmp_path):
    scenes.write_highd(tmp_path, scene(rate_hz=30), rate_hz=30, centred=True)
    (tmp_path / "01_recordingMeta.csv").unlink()
    recording, counts = load_one(tmp_path)
    assert_same_features(recording, expected)
    assert counts["file:read_as_ad4che"] == counts["file:rate_assumed"] == 1


def test_highd_finds_its_metadata_inside_an_archive(expected, tmp_path):
    scenes.write_highd(tmp_path, scene(rate_hz=20), rate_hz=20)
    with zipfile.ZipFile(tmp_path / "highd.zip", "w") as archive:
        for path in tmp_path.glob("*.csv"):
            archive.write(path, f"data/{path.name}")
    assert_same_features(load_one(tmp_path / "highd.zip")[0], expected)


@pytest.mark.parametrize("form", ["csv", "xml", "no leaders", "human time"])
def test_sumo(form, expected, tmp_path):
    table = as_sumo(ROWS)
    if form == "no leaders":
        table = table.drop("vehicle_leaderID", "vehicle_leaderGap")
    if form == "human time":
        table = table.with_columns(timestep_time=pl.format("00:00:{}", "timestep_time"))
    (tmp_path / "fcd").write_text(scenes.sumo_xml(table) if form == "xml" else table.write_csv(separator=";"))
    (tmp_path / "road.rou.xml").write_text(scenes.sumo_routes(ROWS))
    recording, _ = load_one(tmp_path)
    assert_same_features(recording, expected)
    assert recording.info.simulated
    assert recording.frames["lane"].to_list() == ROWS["lane"].to_list()


def test_sumo_without_routes_has_spacing_but_no_sizes():
    recording, counts = load_one(as_sumo(ROWS))
    np.testing.assert_allclose(recording.frames["spacing_m"], ROWS["spacing"], atol=0.02)
    assert recording.frames["length_m"].is_null().all()
    assert counts["vehicles_of_unknown_class"] == 6


def test_other_routes_make_another_part(tmp_path):
    def part_name(routes):
        (tmp_path / "road.rou.xml").write_text(routes)
        return read_file(path, Settings(), lambda part, rows: None).parts[0].name

    path = saved(as_sumo(ROWS), tmp_path / "fcd.csv")
    assert part_name(scenes.sumo_routes(ROWS)) != part_name("<routes/>")


def test_a_ring_road_keeps_reported_leaders_and_has_no_lateral_position():
    angle = pl.col("vehicle_x") / 100
    ring = as_sumo(ROWS).with_columns(vehicle_x=100 * angle.cos(), vehicle_y=100 * angle.sin())
    recording, counts = load_one(ring)
    np.testing.assert_allclose(recording.frames["spacing_m"], ROWS["spacing"], atol=0.5)
    assert recording.frames["lateral_m"].is_null().all()
    assert counts["no_single_road"] == 1


@pytest.mark.parametrize(("heading", "radius"), [(0, None), (90, None), (200, None), (30, 1200), (250, -900)])
def test_tgsim_on_any_axis_and_on_a_curve(heading, radius, expected):
    assert_same_features(load_one(as_tgsim(ROWS, heading, radius))[0], expected, 0.1 if radius else 0.02)


def test_tgsim_runs_stay_apart_and_fillers_go(tmp_path):
    first, second = as_tgsim(ROWS, run=1), as_tgsim(ROWS, heading_deg=180, run=2)
    fillers = first[:700].with_columns(speed_kf=0.0, acceleration_kf=-20.0)
    table = pl.concat([fillers, first, second]).rename(
        lambda name: name.replace("_", "-").replace("id", "ID", 1) if name != "width_smoothed" else name
    )
    (one, quality), (two, _) = load_all(saved(table, tmp_path / "a.csv"))
    assert one.frames.height == two.frames.height == ROWS.height
    assert "0" in one.frames["leader_id"]
    assert quality.filter(measure="dropped_filler")["value"].item() == 700


MAP = {"vehicle": "Car", "time": "t [ms]", "position": "s", "lateral": "d", "speed": "v", "accel": "a", "lane": "Spur"}
MAP |= {"class": "Art", "length": "l", "width": "b"}
MAPPED = {
    "column_map": MAP,
    "map_time_unit": "ms",
    "map_speed_unit": "km/h",
    "map_length_unit": "feet",
    "map_reference": "centre",
    "map_classes": {"PKW": "car", "LKW": "truck"},
}


def own_table(rate_hz, start_ms=0):
    return scene(rate_hz=rate_hz).select(
        (start_ms + pl.col("time") * 1000).alias("t [ms]"),
        Car=pl.format("=<b>../{}", "vehicle"),
        s=(pl.col("position") - pl.col("length") / 2) / METRES_PER_FOOT,
        d=pl.col("lateral") / METRES_PER_FOOT,
        v=pl.col("speed") * 3.6,
        a=pl.col("accel") / METRES_PER_FOOT,
        l=pl.col("length") / METRES_PER_FOOT,
        b=pl.col("width") / METRES_PER_FOOT,
        Spur="lane",
        Art=pl.when("truck").then(pl.lit("LKW")).otherwise(pl.lit("PKW")),
    )


@pytest.mark.parametrize("rate_hz", [10, 30, 50])
def test_a_column_map_reads_any_table_beside_known_formats(rate_hz, expected, tmp_path):
    saved(own_table(rate_hz), tmp_path / "mine.csv")
    saved(as_ngsim(ROWS), tmp_path / "ngsim.csv")
    (mine, _), (ngsim, _) = load_all(tmp_path, **MAPPED, site="a9")
    assert (mine.info.site, ngsim.info.site, mine.frames["vehicle_id"][0]) == ("a9", "us-101", "=<b>../1")
    assert_same_features(mine, expected)


def test_mapped_unix_times_give_the_time_of_day(expected):
    recording, _ = load_one(own_table(10, scenes.US101_ORIGIN_MS), **MAPPED, time_zone="America/Los_Angeles")
    np.testing.assert_allclose(features(recording)["time_of_day"], expected["time_of_day"], atol=1e-7)


def test_a_mapped_rate_is_resampled_but_never_across_a_hole():
    rows = scene(1, 20, rate_hz=5).filter(~pl.col("step").is_between(20, 73))
    recording, _ = load_one(
        rows, column_map={"vehicle": "vehicle", "frame": "step", "speed": "speed"}, map_rate_hz=5, map_speed_unit="m/s"
    )
    assert recording.frames["frame"].to_list() == [*range(39), *range(148, 201)]
    np.testing.assert_allclose(
        recording.frames["speed_mps"], scene(1, 20)["speed"][recording.frames["frame"]], atol=0.003
    )


def test_a_mapped_column_that_is_missing_is_named():
    with pytest.raises(InputError, match="no column Spur"):
        load_all(own_table(10).drop("Spur"), **MAPPED)


@pytest.mark.parametrize("columns", [{"vehicle": "a", "time": "b"}, MAP | {"velocity": "v"}, MAP | {"x": "x"}])
def test_a_map_that_cannot_work_is_refused_as_a_setting(columns):
    with pytest.raises(ValidationError, match="column_map"):
        Settings(column_map=columns)


@pytest.mark.parametrize("spelling", ["%Y-%m-%d %H:%M:%S%.3f", "%Y-%m-%dT%H:%M:%S%.f%:z", None])
def test_mapped_times_may_be_dates(spelling, expected):
    times = pl.from_epoch(pl.col("t [ms]").round().cast(pl.Int64), "ms").dt.convert_time_zone("America/Los_Angeles")
    table = own_table(10, scenes.US101_ORIGIN_MS).with_columns(times.dt.to_string(spelling) if spelling else times)
    recording, _ = load_one(table, **MAPPED, time_zone="America/Los_Angeles")
    np.testing.assert_allclose(features(recording)["time_of_day"], expected["time_of_day"], atol=1e-7)


def test_mapped_speeds_may_be_signed(expected):
    assert_same_features(load_one(own_table(10).with_columns(-pl.col("s", "d", "v", "a")), **MAPPED)[0], expected)


def test_a_mapped_leader_saved_as_a_float_is_still_found(tmp_path):
    path = saved(ROWS.cast({"ahead_vehicle": pl.Float64}), tmp_path / "a.csv")
    columns = {"vehicle": "vehicle", "time": "time", "position": "position", "leader": "ahead_vehicle"}
    np.testing.assert_allclose(load_one(path, column_map=columns)[0].frames["spacing_m"], ROWS["spacing"], atol=1e-4)


def dated_table(spelling):
    times = pl.from_epoch(pl.col("t [ms]").round().cast(pl.Int64), "ms").dt.replace_time_zone("UTC")
    return own_table(10, scenes.US101_ORIGIN_MS).with_columns(times.dt.to_string(spelling))


def test_mapped_dates_may_be_spelled_in_several_ways_in_one_file():
    first, second = dated_table(" %F %T%.f"), dated_table("%FT%T%.3fZ")
    assert load_one(pl.concat([first[:500], second[500:]]), **MAPPED)[0].frames.height == ROWS.height


@pytest.mark.parametrize("spelling", ["2024-03-31 02:%M:%S%.3f", "2024-10-27 02:%M:%S%.3f"])
def test_a_mapped_date_that_is_not_one_moment_is_refused(spelling):
    table = pl.concat([dated_table("%F %T%.f")[:500], dated_table(spelling)[500:]])
    with pytest.raises(InputError, match="is not one certain moment"):
        load_all(table, **MAPPED, time_zone="Europe/Berlin")


def test_rows_with_a_blank_id_are_dropped_aloud():
    table = own_table(10).with_columns(Car=pl.when(pl.int_range(pl.len()) >= 5).then("Car").otherwise(pl.lit(" ")))
    dropped = load_all(table, **MAPPED)[0][1].filter(measure="dropped_no_vehicle_or_time")
    assert dropped.select("value", "note").rows() == [(5, "Rows with no vehicle or no time were dropped.")]


def test_mapped_dates_ask_for_their_zone():
    ((_, quality),) = load_all(dated_table("%F %T%.f"), **MAPPED)
    assert "time_zone" in quality.filter(measure="no_clock")["note"].item()
