"""The formats with no lanes or with links, and who in each format is a car."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from fingerprint_dag.errors import InputError
from fingerprint_dag.settings import Settings
from fingerprint_dag.sources.decoding import floating_cars
from fingerprint_dag.sources.read import read_file
from fingerprint_dag_tests import scenes
from fingerprint_dag_tests.scenes import as_ngsim, as_sumo, as_tgsim, load_all, load_one, saved, scene

ROWS = scene(6, 20)
CARS = ["1", "2", "3", "5", "6"]
CENTRE = pl.col("position") - pl.col("length") / 2


def studied(recording):
    return recording.table()["vehicle_id"].unique().sort().to_list()


def parsed(path):
    batches = []
    read_file(path, Settings(), lambda part, rows: batches.append(rows))
    return pl.concat(batches).sort("vehicle", "frame")


def assert_motion_of_the_scene(recording, headways=True):
    np.testing.assert_allclose(recording.frames["speed_mps"], ROWS["speed"], atol=0.02)
    assert np.median(np.abs(recording.frames["accel_mps2"] - ROWS["accel"])) < 0.02
    if headways:
        assert (recording.frames["spacing_m"] - ROWS["spacing"]).abs().fill_null(0).quantile(0.95) < 0.1
        assert recording.frames["spacing_m"].count() >= 0.95 * ROWS["spacing"].count()


def write_levelx(folder, lanelets):
    rows = scene(6, 20, rate_hz=25)
    tracks = rows.select(
        recordingId=7,
        trackId=pl.col("vehicle") - 1,
        frame="step",
        xCenter=pl.col("lateral"),
        yCenter=CENTRE,
        heading=90.0,
        width="width",
        length="length",
        lonVelocity="speed",
        lonAcceleration="accel",
    )
    if lanelets:
        tracks = tracks.with_columns(
            laneletId=(rows["position"] // 50).cast(pl.Int32).cast(pl.String) + ";9",
            laneChange=rows.select(pl.col("lane").diff().over("vehicle").fill_null(0)).to_series(),
            leadId=rows["ahead_vehicle"].fill_null(0) - 1,
        )
    saved(tracks, folder / "07_tracks.csv")
    (folder / "07_tracksMeta.csv").write_text("trackId,class\n0,car\n1,car\n2,car\n3,truck_bus\n4,bicycle\n5,car\n")
    (folder / "07_recordingMeta.csv").write_text(
        "recordingId,locationId,frameRate,latLocation,lonLocation\n7,2,25,50.78,6.07\n"
    )


def test_exid_has_its_own_leaders_and_a_lanelet_is_no_lane(tmp_path):
    write_levelx(tmp_path, lanelets=True)
    recording, _ = load_one(tmp_path)
    assert_motion_of_the_scene(recording)
    assert (recording.info.site, recording.info.name, studied(recording)) == (
        "exid-2",
        "07_tracks",
        ["0", "1", "2", "5"],
    )
    assert recording.frames.filter("lane_change")["vehicle_id"].to_list() == ["2"]


def test_ind_and_round_are_told_apart_by_their_place(tmp_path):
    write_levelx(tmp_path, lanelets=False)
    recording, _ = load_one(tmp_path)
    assert_motion_of_the_scene(recording, headways=False)
    assert recording.info.site == "levelx-2 50.78 6.07"


def test_interaction():
    kind = pl.when("truck").then(pl.lit("pedestrian/bicycle")).otherwise(pl.lit("car"))
    table = ROWS.select(
        "length", "width", track_id="vehicle", timestamp_ms=100 * pl.col("step"), agent_type=kind, psi_rad=0.6435,
        x=0.8 * CENTRE + 0.6 * pl.col("lateral"), y=0.6 * CENTRE - 0.8 * pl.col("lateral"),
        vx=0.8 * pl.col("speed"), vy=0.6 * pl.col("speed"),
    )  # fmt: skip
    recording, _ = load_one(table)
    assert_motion_of_the_scene(recording, headways=False)
    assert studied(recording) == CARS


@pytest.mark.parametrize(("unit", "size"), [("", 1 / 3.6), ("[mph]", 0.44704)])
@pytest.mark.parametrize("without", [[], ["COORDFRONT"], ["POS"]])
def test_vissim_on_two_links_with_the_columns_that_the_user_chose(unit, size, without, tmp_path):
    link = pl.col("position") // 300
    columns = {
        "NO": "vehicle",
        "SIMSEC": "time",
        "LANE\\LINK\\NO": link.cast(pl.Int32) + 1,
        "LANE\\INDEX": 3 - pl.col("lane"),
        "POS": pl.col("position") % 300,
        "SPEED": pl.col("speed") / size,
        "COORDFRONT": pl.format("{} {} 0.000", "position", -pl.col("lateral")),
        "VEHTYPE": 100 + 100 * pl.col("truck"),
    }
    table = ROWS.sort("step").select(**columns).drop(without)
    comments = (
        f"$VISION\n* SPEED: Speed, Speed (at the end of the step) {unit}\n* {';'.join(table.columns).title()}\n*\n"
    )
    (tmp_path / "a.fzp").write_text(f"{comments}$VEHICLE:{table.write_csv(separator=';')}")
    recording, _ = load_one(tmp_path)
    assert_motion_of_the_scene(recording)
    assert (recording.info.simulated, studied(recording), recording.frames["lane_change"].sum()) == (True, CARS, 1)


@pytest.mark.parametrize("first", ["vehicle", "person"])
def test_sumos_persons_are_pedestrians_unless_they_ride(first):
    table = as_sumo(ROWS).with_columns(vehicle_edge=pl.lit(None, pl.String))
    rider = table.filter(vehicle_id="veh.1").with_columns(
        vehicle_type=pl.lit("walker"), vehicle_lane=None, vehicle_edge=pl.lit("down")
    )
    walker = rider.with_columns(pl.col("vehicle_x", "vehicle_speed") / 20, pl.col("vehicle_y") - 10)
    both = pl.concat([walker, rider.with_columns(vehicle_id=pl.lit("rider")), table], how="vertical_relaxed").rename(
        lambda name: name.replace("vehicle", first)
    )
    recording, counts = load_one(both)
    assert (recording.frames["studied"].sum(), counts["file:dropped_person"]) == (ROWS.height, rider.height)
    assert recording.frames.filter(vehicle_class="other")["vehicle_id"].to_list() == ["person:veh.1"] * walker.height


def test_sumos_xml_has_its_persons_too(tmp_path):
    person = '<person id="p" x="1" y="-9" speed="0"/></timestep>'
    (tmp_path / "a.xml").write_text(scenes.sumo_xml(as_sumo(scene(3, 3))).replace("</timestep>", person))
    others = load_one(tmp_path / "a.xml")[0].frames.filter(vehicle_class="other")
    assert others.select("vehicle_id", "studied").unique().rows() == [("person:p", False)]


def test_sumos_types_come_from_trip_files_their_own_names_or_the_settings(tmp_path):
    names = ["DEFAULT_VEHTYPE", "slow", "truck_truck", "mine", "DEFAULT_BIKETYPE", "veh_passenger@veh.6"]
    types = pl.col("vehicle_type").replace([f"type{number}" for number in range(1, 7)], names)
    saved(as_sumo(ROWS).with_columns(types), tmp_path / "fcd.csv")
    (tmp_path / "osm.bicycle.trips.xml").write_text('<routes><vType id="slow" vClass="bicycle"/></routes>')
    assert studied(load_one(tmp_path, map_classes={"mine": "truck"})[0]) == ["veh.1", "veh.6"]


XML_SPELLINGS = {
    "on one line": lambda text: text.replace("\n", ""),
    "an attribute a line": lambda text: text.replace('" ', '"\r\n\t').replace(" x=", " x = "),
    "with closing tags": lambda text: text.replace("/>", "></vehicle>"),
    "with comments": lambda text: text.replace("</timestep>", '<!-- <vehicle id="no" x="1"/> --></timestep>'),
    "with containers": lambda text: text.replace("</timestep>", '<container id="c" x="1" y="2"/></timestep>'),
    "with other attributes": lambda text: text.replace('id="veh.2" ', 'a="" b="" c="" d="" id="veh.2" '),
    "with entities": lambda text: text.replace("veh.", "veh&#46;"),
}


@pytest.mark.parametrize("spelling", XML_SPELLINGS)
def test_sumos_xml_gives_the_rows_of_its_csv(spelling, tmp_path, monkeypatch):
    monkeypatch.setattr(floating_cars, "BLOCK_BYTES", 3_001)
    table = as_sumo(scene(3, 3))
    (tmp_path / "a.xml").write_text(XML_SPELLINGS[spelling](scenes.sumo_xml(table)))
    assert_frame_equal(parsed(tmp_path / "a.xml"), parsed(saved(table, tmp_path / "a.csv")))


def test_foggy_bottom_has_speeds_by_axis_and_its_own_classes():
    table = as_tgsim(ROWS, heading_deg=36.87).drop("acc").with_columns(type_most_common=pl.col("id") + 1)
    by_axis = {
        f"{name}_{axis}": pl.col(name) * share
        for name in ("speed_kf", "acceleration_kf")
        for axis, share in (("x", 0.8), ("y", 0.6))
    }
    recording, _ = load_one(table.with_columns(**by_axis).drop("speed_kf", "acceleration_kf"))
    assert_motion_of_the_scene(recording, headways=False)
    assert studied(recording) == ["2", "3"]
    assert recording.vehicles.filter(automated="yes")["vehicle_id"].to_list() == ["3"]


def test_tgsims_centre_lines_mark_its_ramps(tmp_path):
    table = as_tgsim(ROWS).with_columns(-pl.col("lane_kf"))
    x = np.arange(1500.0, 2100)
    lines = {"x_1": x, "y_1": 1498.2, "ramp_1": 0, "x_2": x, "y_2": 1494.6, "ramp_2": 1 * (x < 1700)}
    saved(pl.DataFrame(lines), tmp_path / "I-90-moving-Run_1-geometry-with-ramps.csv")
    rows = parsed(saved(table, tmp_path / "I90.csv"))
    assert rows["ramp"].to_list() == ((rows["lane"] == 2) & (rows["x"] < 1699.5)).to_list()


def test_ad4ches_scenes_are_named_by_their_folders(tmp_path):
    for number, seconds in (("14", 3), ("17", 4)):
        (folder := tmp_path / number / "DJI_0001").mkdir(parents=True)
        scenes.write_highd(folder, scene(4, seconds, 30), rate_hz=30, centred=True).rename(
            folder / "01_tracks_pixel.csv"
        )
        (folder / "01_recordingMeta.csv").write_text("id,frameRate,locationId\n1,30,-1\n")
    found = [(each.info.site, each.info.own_road, studied(each)) for each, _ in load_all(tmp_path)]
    assert found == [(site, None, ["1", "2", "3"]) for site in ("ad4che-14", "ad4che-17")]


def test_highd_at_another_rate_with_no_metadata_is_read_at_that_rate(tmp_path):
    scenes.write_highd(tmp_path, ROWS, rate_hz=25)
    with pytest.raises(InputError, match="positions contradict speeds"):
        load_all(tmp_path)
    (tmp_path / "01_recordingMeta.csv").unlink()
    assert_motion_of_the_scene(load_one(tmp_path)[0])


@pytest.mark.parametrize("evidence", [{"Location": pl.lit("peachtree")}, {"Direction": 2}])
def test_ngsims_junction_codes_are_no_lanes(evidence):
    table = as_ngsim(ROWS).drop("Global_Time").with_columns(**evidence)
    crossing = table.with_columns(Lane_ID=pl.when(pl.col("Local_Y").is_between(500, 600)).then(0).otherwise("Lane_ID"))
    assert load_one(crossing)[0].frames["lane_change"].sum() == 1


RENUMBERED = {
    "thinned to 2 Hz": lambda table: table.filter(pl.col("Frame_ID") % 5 == 0).with_columns(pl.col("Frame_ID") // 5),
    "from 1 in each vehicle": lambda table: table.filter(pl.col("Frame_ID") >= 10 * pl.col("Vehicle_ID")).with_columns(
        pl.col("Frame_ID").rank("ordinal").over("Vehicle_ID")
    ),
}


@pytest.mark.parametrize("way", RENUMBERED)
def test_ngsim_frames_that_were_numbered_anew_give_way_to_the_clock(way):
    recording, _ = load_one(RENUMBERED[way](as_ngsim(ROWS)))
    ends = recording.frames.group_by("vehicle_id").agg(pl.col("frame").max())["frame"] / 10 + recording.info.clock_s
    np.testing.assert_allclose(ends, 28178.9 + 20)


def test_a_table_in_no_known_format_is_told_only_what_is_true():
    with pytest.raises(InputError, match="shares 4 column names with highD, but has no column width, and no height"):
        load_all(pl.DataFrame({name: [1] for name in ("id", "frame", "x", "y")}))
