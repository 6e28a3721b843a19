"""However a file is saved again, it gives the same frames."""

import gzip
import zipfile

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from fingerprint_dag.settings import Settings
from fingerprint_dag.sources.decoding import delimited
from fingerprint_dag.sources.inputs import Upload
from fingerprint_dag.trajectories import load
from fingerprint_dag.trajectories.load import load_recordings
from fingerprint_dag_tests.scenes import as_ngsim, load_one, saved, scene

TABLE = as_ngsim(scene(4, 20))
CSV = TABLE.write_csv()
HEADER, *LINES = CSV.splitlines()
ZONES = dict.fromkeys(["O_Zone", "D_Zone", "Int_ID", "Section_ID", "Direction", "Movement"], 0)


def grouped(table, marks=",."):
    def spell(number):
        return f"{number:,}".translate(str.maketrans(",.", marks))

    return pl.DataFrame({column.name: [spell(number) for number in column] for column in table})


def spaced(table):
    return "".join("".join(f"  {cell:>6}" for cell in row) + " \r\n" for row in table.rows())


TEXTS = {
    "semicolons and decimal commas": lambda: TABLE.write_csv(separator=";", decimal_comma=True),
    "tabs and decimal commas": lambda: TABLE.write_csv(separator="\t", decimal_comma=True),
    "quoted decimal commas": lambda: TABLE.write_csv(decimal_comma=True),
    "semicolons": lambda: TABLE.write_csv(separator=";"),
    "tabs": lambda: TABLE.write_csv(separator="\t"),
    "spaces": lambda: TABLE.write_csv(separator=" "),
    "a space after each comma": lambda: CSV.replace(",", ", "),
    "thousands separators": lambda: grouped(TABLE).write_csv(),
    "points for thousands": lambda: grouped(TABLE, ".,").write_csv(separator=";"),
    "spaces for thousands": lambda: grouped(TABLE, "\u202f,").write_csv(separator=";"),
    "all cells quoted": lambda: TABLE.write_csv(quote_style="always"),
    "byte-order mark and CRLF": lambda: TABLE.write_csv(include_bom=True, line_terminator="\r\n"),
    "bare CR": lambda: TABLE.write_csv(line_terminator="\r"),
    "empty rows": lambda: "\n".join(["", HEADER, "", *LINES[:9], "," * 17, "", *LINES[9:], "", ""]),
    "a title": lambda: f"US-101, morning\nexported; by someone\n\n{CSV}",
    "no last line end": CSV.strip,
    "a comma after each line": lambda: "".join(f"{line},\n" for line in [HEADER, *LINES]),
    "two files joined": lambda: "\n".join([HEADER, *LINES[:300], HEADER, *LINES[300:], ""]),
    "lower case, reversed": lambda: TABLE.select(reversed(TABLE.columns)).rename(str.lower).write_csv(),
    "per-period spellings": lambda: CSV.replace("Preceding", "Preceeding").replace("_Headway", "_Hdwy"),
    "an index column": lambda: TABLE.with_row_index("").write_csv(),
    "whole numbers as floats": lambda: TABLE.cast(pl.Float64).write_csv(),
    "headerless freeway text": lambda: spaced(TABLE),
    "headerless arterial text": lambda: spaced(TABLE.select(*TABLE.columns[:14], **ZONES).hstack(TABLE[:, 14:])),
    "clock in seconds": lambda: TABLE.with_columns(pl.col("Global_Time") / 1000).write_csv(),
}


def write_zip(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("../../period/part 1.csv", "\n".join([HEADER, *LINES[:300], ""]))
        archive.writestr("period/part 2.csv.gz", gzip.compress("\n".join([HEADER, *LINES[300:], ""]).encode()))
        archive.writestr("period/notes.txt", "About this data")
        archive.writestr("__MACOSX/period/._part 1.csv", b"\0\5")


BINARIES = {
    "parquet": TABLE.write_parquet,
    "parquet of categories": TABLE.cast(pl.String).cast(pl.Categorical).write_parquet,
    "xlsx": lambda path: (
        TABLE.write_excel(path.with_suffix(".xlsx"), position="B3") and path.with_suffix(".xlsx").rename(path)
    ),
    "UTF-16": lambda path: path.write_bytes(TABLE.write_csv(separator="\t", line_terminator="\r\n").encode("utf-16")),
    "Windows-1252": lambda path: path.write_bytes(f"Straße – früh\n{CSV}".encode("cp1252")),
    "gz": lambda path: path.write_bytes(gzip.compress(CSV.encode())),
    "zip": write_zip,
}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return load_one(saved(TABLE, tmp_path_factory.mktemp("original") / "a.csv"))[0]


def assert_same(source, original):
    recording, _ = load_one(source)
    assert recording.info == original.info
    assert_frame_equal(recording.frames, original.frames, check_exact=True)


@pytest.mark.parametrize("way", TEXTS)
def test_text_gives_the_same_frames(way, original, tmp_path):
    (tmp_path / "data").write_bytes(TEXTS[way]().encode())
    assert_same(tmp_path / "data", original)


@pytest.mark.parametrize("way", BINARIES)
def test_containers_are_told_by_content_and_give_the_same_frames(way, original, tmp_path):
    BINARIES[way](tmp_path / "data")
    assert_same(tmp_path / "data", original)
    assert [path.name for path in tmp_path.iterdir()] == ["data"]


def test_rows_in_memory_give_the_same_frames(original):
    assert_same(TABLE, original)
    assert_same(TABLE.cast(pl.String), original)


def test_separators_may_first_appear_in_a_late_block(original, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 9_000)
    text = TABLE[:500].write_csv() + grouped(TABLE[500:]).write_csv(include_header=False)
    (tmp_path / "a.csv").write_text(text)
    assert_same(tmp_path / "a.csv", original)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
@pytest.mark.parametrize("ids", [["MÜ-A1", "MÖ-A1"], ["é", "€°"], ["ÀÉÎ±²§", "Ã"]])
def test_accents_survive_wherever_they_first_appear(encoding, line_end, ids, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 9_000)
    names = ["1", "2", *ids]
    table = scene(4, 20).select("time", "speed", vehicle=pl.col("vehicle").replace_strict(range(1, 5), names))
    (tmp_path / "a.csv").write_bytes(table.write_csv(line_terminator=line_end).encode(encoding))
    recording, _ = load_one(tmp_path / "a.csv", column_map={name: name for name in table.columns}, map_speed_unit="m/s")
    assert set(recording.frames["vehicle_id"]) == set(names)


def test_ids_that_differ_by_stray_spaces_are_one_id():
    spaced_ids = pl.when(pl.col("Frame_ID") % 2 == 0).then(pl.format(" car {}\u00a0", "Vehicle_ID"))
    table = TABLE.with_columns(Vehicle_ID=spaced_ids.otherwise(pl.format("car {}", "Vehicle_ID"))).drop("Preceding")
    assert load_one(table)[1]["vehicles"] == 4


def test_a_clock_rounded_in_another_locale_is_only_a_ruined_clock(tmp_path):
    path = saved(TABLE.with_columns(Global_Time=pl.lit("1,11885E+12")), tmp_path / "a.csv", separator=";")
    recording, counts = load_one(path)
    assert (recording.frames.height, counts["file:clock_ruined"]) == (TABLE.height, 1)


@pytest.mark.parametrize(
    "content", [lambda: CSV.encode(), lambda: gzip.compress(TEXTS["semicolons"]().encode("utf-16"))]
)
def test_an_upload_is_read_as_a_file_is(content, original):
    ((recording, _),) = load_recordings(Upload(content()), Settings())
    assert_frame_equal(recording.frames, original.frames, check_exact=True)


def test_rows_that_wait_on_disk_come_back_the_same(original, monkeypatch):
    monkeypatch.setattr(load, "IN_MEMORY_BYTES", 1)
    assert_same(TABLE, original)
