"""Small files of the kinds that other people have, with their known results."""

import polars as pl
import pytest

from fingerprint_dag.drivers.observation.observe import observe
from fingerprint_dag.errors import InputError
from fingerprint_dag.settings import Settings
from fingerprint_dag_tests.scenes import features, load_all, load_one

COLUMNS = {"vehicle": "car", "time": "t", "position": "s", "speed": "v", "lane": "Spur", "class": "Art"}
MAPPED = {"column_map": COLUMNS, "map_speed_unit": "km/h"}


@pytest.fixture
def cases(reference_data):
    return reference_data.parent / "cases"


def events(recording):
    return observe(recording, Settings()).events


def cars(recording):
    return recording.table()["vehicle_id"].n_unique()


def test_renumbered_frames_give_way_to_the_clock(cases):
    recording, _ = load_one(cases / "ngsim_2hz_renumbered.txt")
    assert recording.info.rate_hz == pytest.approx(2)
    assert events(recording).remove(kind="conflict").height <= 12


def test_positions_in_metres_among_feet_are_refused(cases):
    with pytest.raises(InputError, match="positions were in metres and speeds in feet"):
        load_all(cases / "ngsim_position_in_metres.csv")


@pytest.mark.parametrize("name", ["ngsim_gap_as_spacing.csv", "ngsim_gap_as_spacing_control.csv"])
def test_a_gap_given_as_spacing_reads_as_its_control(name, cases):
    recording, _ = load_one(cases / name)
    assert recording.table()["spacing_m"].median() == pytest.approx(23.46, abs=0.01)
    assert events(recording)["kind"].to_list().count("tailgating") == 1


def test_highds_columns_at_10_hz_are_read_at_10_hz(cases):
    recording, _ = load_one(cases / "highd_layout_at_10hz.csv")
    assert recording.frames.height == 2985
    assert events(recording)["kind"].to_list().count("tailgating") == 1


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("sumo_persons/person_first.csv", 3),
        ("sumo_persons/vehicle_first.csv", 3),
        ("sumo_persons/vehicle_first.xml", 3),
        ("sumo_wizard", 3),
        ("tgsim_foggy_bottom.csv", 6),
        ("highd_fast", 193),
    ],
)
def test_only_cars_are_studied_and_all_of_them(name, count, cases):
    assert cars(load_one(cases / name)[0]) == count


def test_ad4ches_scenes_are_two_roads(cases):
    recordings = [recording for recording, _ in load_all(cases / "ad4che")]
    assert [(each.info.site, cars(each), each.info.clock_s) for each in recordings] == [
        ("ad4che-14", 4, 30_600),
        ("ad4che-17", 4, 30_600),
    ]
    assert pl.concat(map(features, recordings))["lateral_std"].max() < 0.05


def test_windows_1252_keeps_ids_and_classes_apart(cases):
    assert set(load_one(cases / "ids_cp1252.csv", **MAPPED)[0].frames["vehicle_id"]) == {
        "MÜ-A1",
        "MÖ-A1",
        "TÜ-A1",
        "TÖ-A1",
    }
    recording, _ = load_one(cases / "class_cp1252.csv", **MAPPED, map_classes={"PKW": "car", "Anhänger": "truck"})
    assert "Wagen 2" in recording.frames["vehicle_id"]
    assert "Wagen 2" not in recording.table()["vehicle_id"]


def test_excels_unicode_text_is_read(cases):
    assert load_one(cases / "ngsim_unicode_text.txt")[0].frames.height == 1597


def test_a_clock_with_a_decimal_comma_is_a_ruined_clock(cases):
    recording, counts = load_one(cases / "ngsim_comma_clock.csv")
    assert (recording.frames.height, cars(recording), counts["file:clock_ruined"]) == (1145, 6, 1)


def test_recordings_may_lie_months_apart(cases):
    found = load_all(cases / "two_months.csv", **MAPPED | {"column_map": COLUMNS | {"recording": "run"}})
    assert [recording.frames.height for recording, _ in found] == [1597, 1597]


def test_tgsims_centre_lines_are_no_trajectories(cases):
    assert sum(recording.frames.height for recording, _ in load_all(cases / "tgsim_folder")) == 3600


def test_sumos_degrees_keep_their_events(cases):
    seen = observe(load_one(cases / "sumo_geo.csv")[0], Settings())
    tailgating = seen.events.filter(pl.col("duration_s") > 20, kind="tailgating")
    assert set(tailgating["vehicle_id"]) == {"c1", "c2"}
    braking = seen.events.filter(kind="hard_braking")
    assert braking["peak"].abs().to_list() == pytest.approx([4] * 3, abs=0.1)
    assert seen.vehicles["distance_km"].to_list() == pytest.approx([0.668] * 3, abs=0.002)
