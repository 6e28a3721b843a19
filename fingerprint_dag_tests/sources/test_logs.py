"""What loggers write around the numbers, plain headers, GPX and NMEA."""

import math
from datetime import UTC, datetime
from functools import reduce
from operator import xor

import numpy as np
import polars as pl
import pytest

from fingerprint_dag.errors import InputError, SideFileError
from fingerprint_dag_tests.sources.logs import assert_is_drive, drive, parts_of, rows_of, stamped

DRIVE = drive()
HEADER, *LINES = DRIVE.write_csv(float_precision=7).splitlines()
MAP = {"time": "time", "speed": "speed_mps"}
START = datetime(2024, 5, 6, 23, 59, 30, tzinfo=UTC)

TEXTS = {
    "comments": ["# a logger", HEADER, *LINES[:9], "# Lap 1: 00:00:09,1", "#paused", *LINES[9:]],
    "a header in a comment": [f"# {HEADER}", *LINES],
    "a long preamble": [*(f"setting {number}" for number in range(400)), HEADER, *LINES],
    "a title with the columns' names": ["Log of time and speed_mps", HEADER, *LINES],
    "units and sources": [HEADER, "", "s,m/s,deg,deg", ",1: obd,2: gps,2: gps", *LINES],
    "NULs where the power failed": [HEADER, *LINES[:9], "\0" * 99 + LINES[9], *LINES[10:], "\0" * 99],
    "a comma after the header": [f"{HEADER},", *LINES],
    "files joined, and a last word": [HEADER, "s,m/s,,", *LINES[:9], HEADER, "s,m/s,,", *LINES[9:], "End of log"],
}


@pytest.mark.parametrize("settings", [{}, {"column_map": MAP}], ids=["plain", "mapped"])
@pytest.mark.parametrize("way", TEXTS)
def test_lines_that_are_no_data_change_nothing(way, settings):
    assert_is_drive(rows_of("\n".join(TEXTS[way]), **settings), DRIVE)


@pytest.mark.parametrize("cell", ["-", ".", "NO DATA", "#DIV/0!", "∞", "3.4e38"])
def test_a_stand_in_is_an_empty_cell_and_is_counted(cell):
    speed = pl.when(pl.col("time") < 30).then(pl.lit(cell)).otherwise(pl.col("speed_mps").cast(pl.String))
    ((_, rows),), findings = parts_of(DRIVE.with_columns(speed_mps=speed).write_csv())
    assert rows["speed"].is_null().arg_true().to_list() == list(range(30))
    assert findings["cells_unusable"].value == 30


@pytest.mark.parametrize(
    ("words", "cause"), [(["fast", "slow"], "is 'fast', which is not"), (["-"] * 2, "holds no number")]
)
def test_a_column_with_no_number_is_named(words, cause):
    with pytest.raises(InputError, match=f"speed_mps'? {cause}"):
        rows_of(pl.DataFrame({"time": [0, 1], "speed_mps": words}))


def test_a_spoilt_number_is_refused_with_its_line():
    with pytest.raises(InputError, match=r"line 4, speed_mps is '1\.2\.3'"):
        rows_of("\n".join([HEADER, LINES[0], "# a remark", "1,1.2.3,0,9", *LINES[2:]]))


@pytest.mark.parametrize("separator", [";", ",", "\t", None])
def test_decimal_commas_may_first_show_after_a_long_stand(separator):
    table = pl.DataFrame({"time": range(1500), "speed_mps": ["0"] * 1400 + ["13,5"] * 100})
    assert rows_of(table.write_csv(separator=separator) if separator else table)["speed"].max() == 13.5


def test_of_two_columns_with_one_name_the_evidence_chooses():
    def with_both(first):
        return DRIVE.select("time", first.alias("other"), "speed_mps").write_csv().replace("other", "speed_mps")

    assert_is_drive(rows_of(with_both(pl.lit(0)), column_map=MAP), DRIVE)
    assert_is_drive(rows_of(with_both(pl.col("speed_mps") + 0.005), column_map=MAP), DRIVE)
    with pytest.raises(InputError, match="named like 'speed_mps', and they disagree"):
        rows_of(with_both(pl.col("speed_mps") * 2), column_map=MAP)


def test_a_map_may_leave_out_the_unit_of_a_name_with_two_brackets():
    table = DRIVE.select(
        "time", (pl.col("speed_mps") + 1).alias("v (GPS)(m/s)"), pl.col("speed_mps").alias("v (OBD)(m/s)")
    )
    assert_is_drive(rows_of(table, column_map={"time": "time", "speed": "v (obd)"}), DRIVE)


def test_a_log_in_another_encoding_is_no_side_file():
    with pytest.raises(InputError, match="Save it as CSV UTF-8") as refusal:
        rows_of("\n".join(["記録、一", HEADER, *LINES]).encode("shift_jis"))
    assert not isinstance(refusal.value, SideFileError)


def test_a_no_break_space_makes_no_second_driver():
    names = pl.when(pl.col("time") < 9).then(pl.lit("Ann\u00a0Lee\u200b")).otherwise(pl.lit("Ann Lee"))
    assert rows_of(DRIVE.with_columns(driver=names))["driver"].unique().to_list() == ["Ann Lee"]


def test_held_values_and_empty_cells_stay_as_they_came():
    table = drive(rate_hz=10).with_columns(pl.when(pl.col("time") % 1 == 0).then(pl.col("speed_mps", "lat")))
    rows = rows_of(table.with_columns(pl.col("lat").forward_fill()))
    assert (rows.height, rows["speed"].count(), rows["latitude"].n_unique()) == (901, 91, 91)


def test_a_table_that_nearly_fits_the_map_is_not_read_by_its_plain_names():
    with pytest.raises(InputError, match="no column radar"):
        rows_of(DRIVE, column_map=MAP | {"gap": "radar"})
    assert "map_not_used" in parts_of(DRIVE, column_map={"time": "t", "speed": "v"})[1]


def test_a_column_of_drivers_that_is_not_mapped_is_said():
    table = DRIVE.with_columns(Driver=pl.lit("anna"))
    assert 'driver = "Driver"' in parts_of(table, column_map=MAP)[1]["driver_not_mapped"].note
    assert not parts_of(table, column_map=MAP | {"driver": "Driver"})[1]
    assert rows_of(table)["driver"][0] == "anna"


def gpx(point, version="1.1"):
    rows = stamped(DRIVE, START, "%FT%TZ").rows()
    points = (f'<trkpt lat="{lat}" lon="{lon}"><time>{t}</time>{point.format(v)}</trkpt>' for t, v, lat, lon in rows)
    names = 'xmlns="urn:gpx" xmlns:app="urn:app" xmlns:g="urn:g"'
    return f'<?xml version="1.0"?><gpx version="{version}" {names}><trk><trkseg>{"".join(points)}</trkseg></trk></gpx>'


def nmea(kinds):
    lines = []
    for time, speed, latitude, _ in stamped(DRIVE, START).rows():
        place = f"00{latitude * 60:08.5f},N,00900.00000,E"
        sentences = {
            "GGA": f"GNGGA,{time:%H%M%S}.00,{place},1,08,0.9,5.0,M,46.9,M,,",
            "GSA": "GNGSA,A,3,04,05,,09,12,,,24,,,,,2.5,1.3,2.1",
            "RMC": f"GNRMC,{time:%H%M%S}.00,A,{place},{speed * 3600 / 1852:.3f},0.0,{time:%d%m%y},,,A",
        }
        lines += (f"${sentences[kind]}*{reduce(xor, sentences[kind].encode()):02X}\r\n" for kind in kinds)
    return "".join(lines)


RECEIVERS = {
    "GPX 1.0": lambda: gpx("<speed>{}</speed>", "1.0"),
    "GPX with an extension": lambda: gpx("<extensions><app:speed>{}</app:speed></extensions>"),
    "GPX with a nested one": lambda: gpx(
        "<extensions><g:TrackPointExtension><g:speed>{}</g:speed></g:TrackPointExtension></extensions>"
    ),
    "NMEA": lambda: nmea(["GGA", "GSA", "RMC"]),
    "NMEA among a phone's text": lambda: "# Header\n" + nmea(["RMC"]).replace("$", "NMEA,$").replace("\r", ",17"),
}


@pytest.mark.parametrize("kind", RECEIVERS)
def test_gpx_and_nmea_give_place_speed_and_utc_whatever_the_settings(kind):
    ((part, rows),), findings = parts_of(
        RECEIVERS[kind](), map_speed_unit="mph", time_zone="Asia/Tokyo", column_map=MAP
    )
    assert_is_drive(rows, DRIVE)
    np.testing.assert_allclose(rows.select("latitude", "longitude"), DRIVE.select("lat", "lon"), atol=1e-6)
    assert part.conventions.epoch_s + rows["frame"][0] / 1000 == START.timestamp()
    assert (part.conventions.trip, findings) == (True, {})


@pytest.mark.parametrize("text", [gpx(""), nmea(["GGA"])], ids=["GPX", "GGA"])
def test_places_alone_are_read(text):
    rows = rows_of(text)
    assert rows["frame"].diff().drop_nulls().to_list() == [1000] * 90
    np.testing.assert_allclose(rows["latitude"], DRIVE["lat"], atol=1e-6)


def test_nmea_drops_a_sentence_that_fails_its_checksum():
    ((_, rows),), findings = parts_of(nmea(["RMC"]).replace("235940.00,A", "235941.00,A"))
    assert (rows.height, findings["dropped_damaged_sentence"].value) == (90, 1)
    assert rows["heading"][0] == pytest.approx(math.pi / 2)


def test_gpx_that_is_cut_short_is_refused():
    with pytest.raises(InputError, match="damaged"):
        rows_of(gpx("")[:-900])


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ('[{"time": 0, "speed": 3}]', "JSON, which is not read"),
        ("<kml><Document/></kml>", "'kml'.*convert it to CSV"),
        ('<gpx version="1.1"><rte><rtept lat="1" lon="2"/></rte></gpx>', "no timed track"),
        ("time,z,y,x\n0,0,0,0\n", "column_map"),
        ("These logs hold time and speed\nof each car.\n", "column_map"),
        ("", "empty"),
        (b"\x89PNG\r\n\x1a\n\0\0\x81", "not Parquet, xlsx, or text"),
    ],
)
def test_what_holds_no_trip_is_a_side_file(text, advice):
    with pytest.raises(SideFileError, match=advice):
        rows_of(text)
