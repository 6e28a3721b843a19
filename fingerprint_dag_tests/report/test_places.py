"""The map, and what a page keeps to itself."""

import dataclasses
import json

import numpy as np
import polars as pl
import pytest
from scipy.spatial.distance import cdist

from fingerprint_dag.drivers.observation.events import EVENT_KINDS
from fingerprint_dag.drivers.observation.observe import observe
from fingerprint_dag.report import event_map as maps
from fingerprint_dag.report.page import write_driver_page, write_report
from fingerprint_dag.report.privacy import PrivacyZones, without_folders
from fingerprint_dag.schema import Recording, RecordingInfo
from fingerprint_dag.settings import Settings
from fingerprint_dag.sources.sample.fleet import METRES_PER_DEGREE, Fleet
from fingerprint_dag.sources.sample.town import STOP_LINE_M, Town
from fingerprint_dag.trajectories.joining import join_recordings
from fingerprint_dag.trajectories.load import load_recordings
from fingerprint_dag_tests.report.pages import Page, scored

SPEED_MPS = 10
NORTH_M, EAST_M = 111_195, 111_195 / 2  # in a degree, at 60° north


def fixes(x_m, y_m):
    return {"latitude": 60 + np.asarray(y_m, float) / NORTH_M, "longitude": 10 + np.asarray(x_m, float) / EAST_M}


def paths(*tracks):
    """Each track is a straight drive from one (x, y) to another, by a vehicle whose every event is measured."""
    frames = []
    for number, (start, end) in enumerate(tracks):
        x, y = np.linspace(start, end, round(np.hypot(*np.subtract(end, start)) / SPEED_MPS) + 1).T
        frames.append(pl.DataFrame({"frame": 10 * np.arange(len(x)), "track": number, **fixes(x, y)}))
    frames = pl.concat(frames).with_columns(vehicle_id=pl.lit("car"), studied=True, speed_mps=SPEED_MPS)
    drivers = pl.DataFrame({"vehicle_id": "car"} | {kind.rate: 0.0 for kind in EVENT_KINDS})
    return [maps.paths_of(Recording(RecordingInfo(site="s", name="r"), frames), drivers)]


def brakings(x_m, y_m, trips=None):
    table = pl.DataFrame(fixes(x_m, y_m)).with_row_index("number")
    return table.with_columns(kind=pl.lit("hard_braking"), severity="number", row=pl.Series(trips or table["number"]))


def test_the_map_stops_short_of_every_trips_ends_even_for_a_trip_that_only_passes():
    tracks = [((0, 0), (6000, 0)), ((3000, 100), (3000, 4000))]
    found = maps.event_map(paths(*tracks), brakings([1500, 2800, 5900], [0, 0, 0]), 500)
    (spot,) = pl.DataFrame(found["kinds"]["all"]["spots"]).rows(named=True)
    assert (spot["worst"], found["shownEvents"], found["events"]) == (0, 1, 3)
    roads = pl.DataFrame(found["roads"])
    points = np.vstack([roads["x", "y"], roads["next_x", "next_y"]])
    points = 1000 * (points - (spot["x"], spot["y"])) + (1500, 0)
    nearest = cdist(np.reshape(tracks, (-1, 2)), points).min(axis=1)
    assert all(500 < metres < 1000 for metres in nearest)
    assert found["km"] == pytest.approx(9.9, abs=0.03)


@pytest.mark.parametrize("place", [(0, 0), (60.2, 10.1), (-16.8, 179.9999), (-25.4, -49.3), (78.2, -170)])
def test_a_zone_hides_its_radius_anywhere_on_earth_and_is_not_centred_on_the_end(place):
    random, angles = np.random.default_rng(0), np.linspace(0, 2 * np.pi, 60)

    def around(latitude, longitude, metres):
        east = metres * np.sin(angles) / NORTH_M / np.cos(np.radians(latitude))
        north = metres * np.cos(angles) / NORTH_M
        return pl.DataFrame({"latitude": latitude + north, "longitude": (longitude + east + 180) % 360 - 180})

    lopsided = []
    for end in place + random.uniform(-0.01, 0, (10, 2)):
        zones = PrivacyZones(around(*end, 0), 500)
        assert not zones.allow(around(*end, 500)).any()
        assert zones.allow(around(*end, 880)).all()
        lopsided.append(0 < zones.allow(around(*end, 690)).mean() < 1)
    assert np.mean(lopsided) > 0.8


def test_a_hot_spot_has_many_events_for_its_distance_and_on_several_trips():
    busy, quiet = ((0, 0), (10_000, 0)), ((0, 3000), (10_000, 3000))
    # Six events in every square of the busy road, and five in each of two of the quiet one: one of those on one trip.
    along = np.repeat(np.arange(100, 10_000, 250), 6)
    x, y = [*along, *[2100] * 5, *[7100] * 5], [0] * len(along) + [3000] * 10
    events = brakings(x, y, [*range(len(along) + 5), *[0] * 5])
    found = maps.event_map(paths(*[busy] * 200, *[quiet] * 5), events, 0)["kinds"]["hard_braking"]
    first, second = pl.DataFrame(found["spots"]).head(2).rows(named=True)
    assert (found["hot"], first["worst"], first["trips"], second["trips"]) == (1, len(along) + 4, 5, 1)
    assert first["rate"] == pytest.approx(5 / (5 * 0.25), rel=0.1)
    assert found["usual"] == pytest.approx(events.height / 2050, rel=0.02)


def test_the_hot_spots_of_the_simulated_fleet_are_its_planted_black_spots(tmp_path):
    fleet, settings = Fleet(drivers=8, trips=80, minutes=6), Settings()
    fleet.write(tmp_path)
    recordings = list(join_recordings(one for one, _ in load_recordings([tmp_path], settings)))
    observed = [observe(one, settings) for one in recordings]
    events = pl.concat(one.events for one in observed).with_row_index("number")
    events = events.filter(kind="hard_braking").with_columns(row=pl.col("vehicle_id").rle_id())
    found = maps.event_map(
        [maps.paths_of(one, seen.vehicles) for one, seen in zip(recordings, observed, strict=True)], events, 0
    )
    hot = (
        pl.DataFrame(found["kinds"]["hard_braking"]["spots"])
        .filter("hot")
        .join(events, left_on="worst", right_on="number")
    )

    town = Town.draw(np.random.default_rng([fleet.seed, 1]))
    junctions = np.argwhere(town.hazard[1:-1, 1:-1] > 1) @ [1, 1j] + (1 + 1j)
    routes = [town.route([junction - 1, junction, junction + 1]) for junction in junctions]
    planted = np.array([route.place[route.stop_lines[0] + STOP_LINE_M] for route in routes if len(route.stop_lines)])
    passes = sum(np.abs(motion.place[::10, None] - planted).min(axis=0) < 50 for *_, motion in fleet.drives())
    places = METRES_PER_DEGREE * (hot["longitude"].to_numpy() + 30 + 1j * (hot["latitude"].to_numpy() - 1))
    metres = np.abs(places[:, None] - planted)
    # A surprise makes a driver brake over the last 145 m before the junction.
    assert (metres.min(axis=1) < 150).all()
    assert (metres.min(axis=0)[passes > 5] < 150).tolist() == [True, True]


def test_many_roads_are_drawn_more_coarsely_and_short_trips_leave_no_map(monkeypatch):
    monkeypatch.setattr(maps, "MOST_STROKES", 500)
    found = maps.event_map(paths(*(((0, y), (9000, y)) for y in range(0, 9000, 300))), brakings([], []), 500)
    assert 100 < len(found["roads"]["x"]) <= 500
    assert maps.event_map(paths(((0, 0), (900, 0))), brakings([450], [0]), 500)["roads"] is None


@pytest.fixture(scope="module")
def in_folders(tmp_path_factory, reference):
    """Two files of one name. Each drives east, parks for three minutes at 2 km, and brakes hard at 100 m and 3 km."""
    home = tmp_path_factory.mktemp("trips")
    for number, folder in enumerate(("secret-anna", "secret-bert")):
        speed = np.concatenate([np.full(200, 10.0 + number / 10), np.zeros(180), np.full(200, 10.0)])
        speed[[10, 480]], speed[[11, 481]] = 4, 7
        (home / folder).mkdir()
        columns = {"time": np.arange(580), "speed_mps": speed, **fixes(speed.cumsum(), np.zeros(580))}
        pl.DataFrame(columns).write_csv(home / folder / "trip.csv")
    recordings, quality = zip(*load_recordings([home], Settings()), strict=True)
    return dataclasses.replace(scored(reference, list(join_recordings(recordings))), quality=pl.concat(quality))


def test_no_folder_is_named_in_either_page(in_folders, tmp_path):
    assert in_folders.drivers["vehicle_id"].to_list() == ["secret-anna/trip", "secret-bert/trip"]
    write_report(in_folders, tmp_path / "report")
    write_driver_page(in_folders, in_folders.drivers.row(1, named=True), None, tmp_path / "driver")
    report, driver = Page(tmp_path / "report"), Page(tmp_path / "driver")
    assert all("secret-" not in page.markup + json.dumps(page.content) for page in (report, driver))
    assert report.content["drivers"]["vehicle_id"] == ["trip (1)", "trip (2)"]
    assert set(report.content["events"]["row"]) == set(report.traces()["row"]) == {0, 1}
    assert "trip (2)" in driver.text


def test_a_run_that_is_named_by_its_date_keeps_its_slashes(in_folders):
    names = ["log run 26/8/2019", "a run 2/b/log run 26/8/2019 trip 2", "c/trip", "trip (1)"]
    data = dataclasses.replace(in_folders, quality=pl.DataFrame({"recording": names}))
    renamed = without_folders(data).quality["recording"].to_list()
    assert renamed == ["log run 26/8/2019", "log run 26/8/2019 trip 2 (1)", "trip (2)", "trip (1)"]


@pytest.mark.parametrize(("radius_m", "pieces"), [(500, 2), (0, 1)])
def test_a_log_gives_the_page_no_position_and_its_parking_is_cut_from_the_map(in_folders, radius_m, pieces, tmp_path):
    write_report(dataclasses.replace(in_folders, settings=Settings(private_radius_m=radius_m)), tmp_path / "report")
    page = Page(tmp_path / "report")
    assert page.traces()["position_m"].count() == 0
    assert set(page.content["events"]["position_m"]) == {None}
    gaps_km = np.diff(np.sort(page.content["eventMap"]["roads"]["x"]))
    assert 1 + (gaps_km > 1).sum() == pieces
    assert gaps_km[gaps_km <= 1].max() < 0.15


def test_a_report_hides_the_motion_near_a_trips_ends_and_a_page_with_no_map_does_not(in_folders, tmp_path):
    write_report(in_folders, tmp_path / "report")
    write_driver_page(in_folders, in_folders.drivers.row(0, named=True), None, tmp_path / "driver")
    hidden, whole = Page(tmp_path / "report").traces().filter(row=0), Page(tmp_path / "driver").traces()
    assert whole["speed_mps"].null_count() == 0
    assert hidden["accel_mps2"].is_null().equals(hidden["speed_mps"].is_null(), check_names=False)
    metres = whole.with_columns(shown=hidden["speed_mps"].is_not_null(), driven=pl.col("speed_mps").cum_sum() / 10)
    driven, shown = pl.col("driven"), pl.col("driven").filter("shown")
    cuts = metres.group_by("track").agg(start=shown.min() - driven.min(), end=driven.max() - shown.max())
    assert [500 < cut < 880 for cut in (*cuts["start"], *cuts["end"])] == [True] * 4
