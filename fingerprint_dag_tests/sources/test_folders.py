"""Folders of trips as they come: side files, bad trips, copies and people's names."""

import unicodedata
import zipfile

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from fingerprint_dag.errors import InputError
from fingerprint_dag_tests.scenes import as_ngsim, load_all, scene
from fingerprint_dag_tests.sources.logs import drive, parts_of

BY_FOLDER = {"name_pattern": "{driver}/*"}
COARSE = drive(20).with_columns(pl.col("time") * 10).drop("lat", "lon").write_csv()


def trip(number):
    return drive(20, mean_mps=10 + number).write_csv()


def written(folder, files, archive=None):
    if archive:
        (folder / archive).parent.mkdir(exist_ok=True)
        with zipfile.ZipFile(folder / archive, "w") as packed:
            for name, text in files.items():
                packed.writestr(name, text)
    for name, text in {} if archive else files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def loaded(folder, **settings):
    """The driver of each recording, and the quality table."""
    recordings, quality = zip(*load_all(folder, **settings), strict=True)
    return {each.info.name: each.vehicles["driver"][0] for each in recordings}, pl.concat(quality)


@pytest.mark.parametrize("archive", [None, "all.zip"])
def test_side_files_are_counted_and_each_bad_trip_is_named(archive, tmp_path):
    side = {"notes.txt": "Ten cars.", "index.csv": "file,km\na,3\n", "meta.json": "{}", "empty.csv": ""}
    bad = {"a_coarse.csv": COARSE, "spoilt.csv": trip(3).replace("\n5.0,", "\n5.0.0,"), "z_coarse.csv": COARSE + "\n"}
    bad["z_coarse.csv"] = bad["z_coarse.csv"].replace("15.0", "15.5")
    names, quality = loaded(written(tmp_path, {"b.csv": trip(1), "c.log": trip(2)} | side | bad, archive))
    assert list(names) == ["b", "c"]
    assert quality.filter(measure="side_files_skipped")["value"].sum() == 4
    notes = quality.filter(measure="unreadable")["note"]
    assert [notes.str.contains(name.removesuffix(".csv")).sum() for name in bad] == [1, 1, 1]


def test_with_no_usable_trip_one_error_names_them_all(tmp_path):
    written(tmp_path, {"a.csv": COARSE, "b.csv": "time,speed\n0,1\n", "c.csv": "time,speed\n0,2\n"})
    with pytest.raises(InputError, match=r"(?s)b\.csv, .*c\.csv: nothing states the unit.*a\.csv: .*too coarse"):
        load_all(tmp_path)


def test_a_bad_file_of_traffic_stops_the_others_but_a_side_file_does_not(tmp_path):
    traffic = as_ngsim(scene(2, 3))
    assert len(load_all(written(tmp_path, {"a.csv": traffic.write_csv(), "notes.txt": "Two cars."}))) == 1
    with pytest.raises(InputError, match=r"notes\.txt: its columns are not"):
        load_all([tmp_path / "a.csv", tmp_path / "notes.txt"])
    with pytest.raises(InputError, match=r"b\.csv: .*no column Vehicle_ID"):
        load_all(written(tmp_path, {"b.csv": traffic.drop("Vehicle_ID").write_csv()}))


def test_a_bad_trip_in_a_table_leaves_the_others():
    mixed = pl.concat([drive(), drive(mean_mps=25)]).sort("time").with_columns(trip=2)
    parts, findings = parts_of(pl.concat([drive().with_columns(trip=1), mixed]))
    assert [part.run for part, _ in parts] == ["1"]
    assert "'2'" in findings["unreadable"].note


def test_trips_reach_cleaning_alike_as_files_as_one_table_and_zipped(tmp_path):
    tables = {f"t{k}": drive(20, 5, 10 + k).with_columns(pl.col("time").floor() + 1.7e9 + 9e5 * k) for k in range(3)}
    files = {f"{name}.csv": table.write_csv() for name, table in tables.items()}
    joined = pl.concat(table.with_columns(trip=pl.lit(name)) for name, table in tables.items())
    alone = [parts_of(text)[0][0] for text in files.values()]
    for together in (joined.write_csv(), written(tmp_path, files, "all.zip") / "all.zip"):
        for (part, rows), (expected_part, expected) in zip(parts_of(together)[0], alone, strict=True):
            assert part.conventions == expected_part.conventions
            assert_frame_equal(rows, expected, check_exact=True)


@pytest.mark.parametrize(
    ("names", "settings"), [(["anna/1.csv", "bert/1.csv"], BY_FOLDER), (["anna.csv", "bert.csv"], {})]
)
@pytest.mark.parametrize("resaved", [False, True])
def test_one_trip_under_two_names_is_refused(names, settings, resaved, tmp_path):
    written(tmp_path, {names[0]: trip(1), names[1]: trip(1).replace(",", ";" if resaved else ",")})
    with pytest.raises(InputError, match=rf"(?s)same rows under different names.*{names[0]} and .*{names[1]}"):
        load_all(tmp_path, **settings)


def test_what_is_plainly_a_copy_counts_once(tmp_path):
    names = ["anna/rain_1.csv", "anna/rain_1 (2).csv", "anna/rain_1 - Copy.csv", "old/anna/rain_1.csv"]
    drivers, quality = loaded(written(tmp_path, dict.fromkeys(names, trip(1))), name_pattern="{driver}/{sky}_{number}")
    assert drivers == {"rain_1": "anna"}
    assert quality.filter(measure="copies_counted_once").height == 1


def test_exports_that_overlap_share_their_trips(tmp_path):
    days = [drive(20, mean_mps=10 + day).with_columns(pl.col("time") + 1.7e9 + day * 86400) for day in range(3)]
    written(tmp_path, {"tuesday.csv": pl.concat(days[:2]).write_csv(), "friday.csv": pl.concat(days).write_csv()})
    assert len(load_all(tmp_path)) == 3


def test_a_name_is_one_person_however_its_accent_is_encoded(tmp_path):
    composed, decomposed = (unicodedata.normalize(form, "José") for form in ("NFC", "NFD"))
    in_cell = drive(20).with_columns(driver=pl.lit(decomposed)).write_csv()
    written(tmp_path, {f"{composed}/a.csv": trip(1), f"{decomposed}/b.csv": trip(2), "other/c.csv": in_cell})
    assert loaded(tmp_path, **BY_FOLDER)[0] == dict.fromkeys("abc", composed)


def test_a_pattern_that_matches_at_another_depth_is_said(tmp_path):
    written(tmp_path, {"anna/a.csv": trip(1), "bert/b.csv": trip(2), "bert/may/c.csv": trip(3)})
    quality = loaded(tmp_path, **BY_FOLDER)[1]
    assert quality.filter(measure="name_pattern_elsewhere")["recording"].to_list() == ["c"]


def test_an_archive_is_a_folder_or_the_file_that_it_wraps(tmp_path):
    written(tmp_path, {"a.csv": trip(1)}, "anna.zip")
    written(tmp_path, {"b.csv": trip(2)}, "bert/b.zip")
    drivers, quality = loaded(tmp_path, **BY_FOLDER)
    assert drivers == {"a": "anna", "b": "bert"}
    assert "name_pattern_elsewhere" not in quality["measure"]
