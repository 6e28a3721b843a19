import dataclasses

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from fingerprint_dag.report import people, provenance
from fingerprint_dag.report.motion import driver_figure
from fingerprint_dag.report.page import write_driver_page, write_report
from fingerprint_dag.report.traces import MOST_TRACED, thin
from fingerprint_dag.schema import FRAMES, QUALITY, Recording, RecordingInfo
from fingerprint_dag_tests.report.pages import SETTINGS, Page, changed, scored
from fingerprint_dag_tests.report.trips import named_trips


def test_joined_trips_give_the_page_that_they_give_one_by_one(trips, joined_trips, tmp_path):
    write_report(trips, tmp_path / "apart.html")
    write_report(joined_trips, tmp_path / "joined.html")
    apart, joined = Page(tmp_path / "apart.html"), Page(tmp_path / "joined.html")
    assert joined.text == apart.text
    assert "12 recordings" in joined.text
    assert "Where on the road?" not in joined.text
    assert [place["traces"] for place in joined.content["places"]] == [0] * 12
    assert joined.content["events"]["row"]
    assert all(joined.content[part] == apart.content[part] for part in ("drivers", "events", "details", "figures"))
    assert_frame_equal(joined.traces().drop("track"), pl.concat(map(apart.traces, range(12))).drop("track"))


def test_one_of_joined_trips_has_its_own_page_and_figure(joined_trips, tmp_path):
    driver = joined_trips.drivers.row(4, named=True)
    write_driver_page(joined_trips, driver, None, tmp_path / "driver.html")
    page = Page(tmp_path / "driver.html")
    assert page.traces()["frame"].to_list() == list(range(driver["first_frame"], driver["last_frame"] + 1))
    assert len(page.content["events"]["row"]) == joined_trips.events.filter(recording="trip 004").height > 0
    (recording,) = joined_trips.recordings()
    assert driver_figure(recording, "4", SETTINGS).layout.title.text == "Vehicle 4, trip 004"


def test_many_recordings_share_a_row_and_so_do_their_notes(joined_trips, monkeypatch):
    monkeypatch.setattr(provenance, "MOST_RECORDINGS", 11)
    drivers, (recording,) = joined_trips.drivers, joined_trips.recordings()
    notes = [(None, "unknown", name, "rate", 1, f"It is {name}.") for name in drivers["recording"]]
    data = dataclasses.replace(joined_trips, quality=pl.DataFrame(notes, QUALITY, orient="row"))
    recordings, *_, cautions = provenance.provenance_blocks(data, recording.info.members, [])
    (row,) = recordings.table.rows
    assert row[1:5] == ("12 recordings", "real", "12", "14.0")
    assert float(row[5]) == pytest.approx(recording.frames["speed_mps"].mean(), abs=0.051)
    assert cautions.table.rows[2:] == [
        ("It is trip 002.", "trip 002"),
        ("9 more like the last.", "trip 003, trip 004 and 7 more"),
    ]


def test_what_cannot_be_used_is_named_and_counted_but_never_quoted(joined_trips, tmp_path):
    found = [
        ("a.csv", None, None, "rows_read", 900, None),
        ("a.csv", None, None, "unreadable", 1, "Left out: 'secret' is no time."),
        ("b.csv", None, None, "unreadable", 1, "b.csv: 'secret' is no speed."),
        (None, "unknown", "trip 000", "rows_read", 700, None),
        (None, "unknown", "trip 000", "rows_kept", 700, None),
        (None, "unknown", "spoilt", "unreadable", 1, "'secret' is no unit."),
    ]
    recordings = [
        *joined_trips.recordings(),
        Recording(RecordingInfo(site="unknown", name="spoilt"), FRAMES.to_frame()),
    ]
    quality = pl.DataFrame(found, QUALITY, orient="row")
    write_report(dataclasses.replace(joined_trips, quality=quality, recordings=lambda: recordings), tmp_path / "page")
    text = Page(tmp_path / "page").text
    assert "secret" not in text
    assert f"{provenance.PARTLY_USED} a.csv {provenance.LEFT_OUT} b.csv and spoilt" in text
    assert "Read 900 Dropped: whole files or trips −200 Kept 700" in text
    assert "12 recordings" in text


@pytest.mark.parametrize(("later", "logs", "has_road"), [(699, False, True), (700, False, False), (0, True, False)])
def test_only_vehicles_that_are_there_at_once_make_a_road(trips, later, logs, has_road, tmp_path):
    frame = pl.col("frame") + later * pl.col("vehicle_id").cast(pl.Int32)
    recording = changed(named_trips(["Ann"] * 2), frame, own_sensors=logs)
    write_report(scored(trips.reference, [recording]), tmp_path / "page")
    assert ("Where on the road?" in Page(tmp_path / "page").text) == has_road


def test_trips_are_thinned_to_each_persons_latest():
    number = pl.int_range(30_000)
    drivers = pl.select(recording=number.cast(str), driver=(number // 300).cast(str), aggressiveness_score=number)
    drivers = drivers.with_columns(site=0, first_frame=0, duration_s=60.0, start_date=(number % 300).cast(pl.Date))
    kept = drivers.filter(thin(drivers).in_diagram)
    assert kept["driver"].value_counts()["count"].to_list() == [MOST_TRACED // 100] * 100
    assert kept["start_date"].cast(int).min() == 300 - MOST_TRACED // 100


def test_a_persons_many_trips_are_drawn_in_part(trips, monkeypatch):
    monkeypatch.setattr(people, "MOST_DOTS", 6)
    block = people.people_blocks(trips)[0]
    drawn = trips.drivers[block.figure["data"][0]["customdata"]]
    assert drawn["driver"].value_counts()["count"].to_list() == [1] * 6
    assert "One trip in 2 is drawn." in block.reading


def test_chance_among_thousands_of_people_is_not_0(trips):
    tests = trips.identification.with_columns(chance=1 / 3000)
    block = people.people_blocks(dataclasses.replace(trips, identification=tests))[1]
    assert block.finding.endswith("chance is 0.03%).")
    assert block.table.rows[0][4] == "0.03%"


def test_a_log_that_gave_no_frames_has_no_reported_acceleration(trips):
    infos = [next(iter(trips.recordings())).info, RecordingInfo(site="unknown", name="empty")]
    recordings, *_ = provenance.provenance_blocks(trips, infos, [], logs=True)
    assert [row[-1] for row in recordings.table.rows] == ["derived", "–"]
