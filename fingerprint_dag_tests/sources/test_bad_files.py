"""Bad input gets one message that names the file and the cause."""

import contextlib
import gzip
import io
import zipfile

import numpy as np
import polars as pl
import pytest
import xlsxwriter

from fingerprint_dag.errors import InputError
from fingerprint_dag.settings import Settings
from fingerprint_dag.sources import layout
from fingerprint_dag.sources.decoding import containers, delimited
from fingerprint_dag.sources.read import read_file
from fingerprint_dag.trajectories.quality import total
from fingerprint_dag_tests import scenes
from fingerprint_dag_tests.scenes import as_ngsim, load_all, load_one, saved, scene

ROWS = scene(3, 3)
TABLE = as_ngsim(ROWS, location="us-101")
CSV = TABLE.write_csv().encode()
XML = scenes.sumo_xml(scenes.as_sumo(ROWS)).encode()


def with_cell(column, value, row=50):
    return TABLE.with_columns(TABLE[column].cast(pl.String).scatter(row, value)).write_csv().encode()


def zipped(content, name="a.csv"):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1 if len(content) < 1e6 else 6) as archive:
        archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def written(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def workbook(cells):
    def write(buffer):
        with xlsxwriter.Workbook(buffer) as book:
            sheet = book.add_worksheet()
            for place, value in cells.items():
                sheet.write(place, value)

    return written(write)


REFUSALS = {
    "it is empty": lambda: b"\n",
    "holds no rows": lambda: TABLE.clear().write_csv().encode(),
    "no column Vehicle_ID": lambda: TABLE.drop("Vehicle_ID").write_csv().encode(),
    "no column Local_Y or v_Vel": lambda: TABLE.drop("Local_Y", "v_Vel").write_csv().encode(),
    "not those of NGSIM.*column_map": lambda: b"a,b,c\n1,2,3\n",
    "line 52, v_Vel is 'fast', which is not a number": lambda: with_cell("v_Vel", "fast"),
    "line 52, v_Vel is '1,5'": lambda: with_cell("v_Vel", "1,5"),
    "line 52, Local_X .* likely size": lambda: with_cell("Local_X", "1e30", [50, 60]),
    "line 52, Vehicle_ID is 'car'": lambda: with_cell("Vehicle_ID", "car"),
    "line 52, Frame_ID is '1.5', which is not a whole number": lambda: with_cell("Frame_ID", "1.5", [50, 60]),
    "line 52, the cell after the last column": lambda: with_cell("Total_Frames", "1|156").replace(b"|", b","),
    "not Parquet, xlsx, or text": lambda: CSV + b"\x81\x9d\n",
    "damaged": lambda: gzip.compress(CSV)[:-40],
    "line is longer than the limit": lambda: CSV * 5 + b"9" * (containers.MOST_LINE_BYTES + 1) + b"\n" + CSV,
    "unpacks to more than": lambda: zipped(bytes(40 << 20)),
    "nested more than": lambda: zipped(zipped(zipped(zipped(CSV)))),
    "sheet spans more than": lambda: workbook({"A1": 1, "Y1048576": 1}),
    "2,000 columns": lambda: workbook({"A1": 1, "XFD2": 1}),
    "more text than the limit": lambda: workbook({f"A{row}": "x" * 32_000 for row in range(1, 4500)}),
    "value of over 200 bytes": lambda: written(TABLE.with_columns(Vehicle_ID=pl.lit("x" * 300)).write_parquet),
    "more cells than the limit": lambda: b"," * 3000 + CSV,
    "crowded with empty tags": lambda: XML.replace(b"</fcd-export>", b"<a/>" * 600_000),
    "nested deeper": lambda: b"<fcd-export>" + b"<a>" * 100,
    "DOCTYPE": lambda: b'<!DOCTYPE a [<!ENTITY b "c">]><fcd-export>&b;</fcd-export>',
    "element is longer": lambda: b'<fcd-export><a b="' + b"c" * (4 << 20),
    "'net' and not SUMO's fcd-export": lambda: b"<net/>",
    "every 2 s, which is too coarse": lambda: scenes.as_sumo(scene(3, 20, rate_hz=0.5)).write_csv().encode(),
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_a_refusal_names_the_file_and_the_cause(cause, tmp_path):
    (tmp_path / "mine.csv").write_bytes(REFUSALS[cause]())
    with pytest.raises(InputError, match=rf"mine\.csv: .*{cause}"):
        load_all(tmp_path / "mine.csv")


def test_a_gzip_bomb_is_refused_long_before_its_end(tmp_path, monkeypatch):
    monkeypatch.setattr(containers, "ALWAYS_UNPACKED_BYTES", 1 << 20)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 1 << 20)
    (tmp_path / "a.gz").write_bytes(gzip.compress(CSV + b"\n" * (8 << 20)) + b"never read")
    with pytest.raises(InputError, match="unpacks to more than"):
        load_all(tmp_path / "a.gz")


def test_a_block_of_many_empty_lines_is_parsed_in_pieces(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_LINES", 500)
    lines = CSV.splitlines(keepends=True)
    (tmp_path / "a.csv").write_bytes(b"".join([*lines[:50], b"\n" * 5000, *lines[50:]]))
    assert load_one(tmp_path / "a.csv")[0].frames.height == ROWS.height


def test_a_bad_cell_in_a_late_block_has_its_own_line_number(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 1_000)
    (tmp_path / "a.csv").write_bytes(b"Title\n" + with_cell("v_Acc", "?", row=80))
    with pytest.raises(InputError, match="line 83, v_Acc"):
        load_all(tmp_path / "a.csv")


@pytest.mark.parametrize("missing_bytes", [3, 8, 40])
def test_a_line_cut_short_is_dropped_and_reported(missing_bytes, tmp_path):
    (tmp_path / "a.csv").write_bytes(CSV[:-missing_bytes])
    _, counts = load_one(tmp_path / "a.csv")
    assert (counts["file:dropped_cut_line"], counts["rows_read"]) == (1, TABLE.height - 1)


def test_xml_cut_short_keeps_its_rows_and_is_reported(tmp_path):
    (tmp_path / "a.xml").write_bytes(XML[:-60])
    _, counts = load_one(tmp_path / "a.xml")
    assert (counts["file:cut_short"], counts["rows_read"]) == (1, ROWS.height - 1)


def test_a_file_that_ends_at_excels_limit_is_reported(tmp_path, monkeypatch):
    assert "file:cut_at_excel_limit" not in load_one(saved(TABLE, tmp_path / "a.csv"))[1]
    monkeypatch.setattr(layout, "EXCEL_ROWS", TABLE.height + 1)
    assert load_one(tmp_path / "a.csv")[1]["file:cut_at_excel_limit"] == 1


@pytest.mark.parametrize("cell", ["", "NA", "NaN", "inf", "#N/A"])
def test_a_missing_value_is_null(cell, tmp_path):
    (tmp_path / "a.csv").write_bytes(with_cell("v_Acc", cell))
    batches = []
    read_file(tmp_path / "a.csv", Settings(), lambda part, rows: batches.append(rows))
    assert pl.concat(batches)["accel"].is_null().arg_true().to_list() == [50]


@pytest.mark.parametrize(("column", "cell"), [("v_Class", "-9999"), ("Lane_ID", "1e9"), ("Local_X", "1e30")])
def test_one_number_that_its_column_cannot_mean_is_taken_as_empty(column, cell, tmp_path):
    (tmp_path / "a.csv").write_bytes(with_cell(column, cell))
    recording, counts = load_one(tmp_path / "a.csv")
    assert (counts["file:cells_unusable"], recording.table().height) == (1, ROWS.height)


def test_a_full_disk_is_not_blamed_on_the_file(tmp_path):
    def emit(part, rows):
        raise OSError("No space left on device")

    with pytest.raises(OSError, match="No space"):
        read_file(saved(TABLE, tmp_path / "a.csv"), Settings(), emit)


SAMPLES = {
    "csv": lambda: CSV,
    "text": lambda: TABLE.drop("Location").write_csv(separator=" ", include_header=False).encode(),
    "tgsim": lambda: scenes.as_tgsim(ROWS).write_csv().encode(),
    "sumo": lambda: scenes.as_sumo(ROWS).write_csv(separator=";").encode(),
    "xml": lambda: XML,
    "parquet": lambda: written(TABLE.write_parquet),
    "xlsx": lambda: written(TABLE.write_excel),
    "gz": lambda: gzip.compress(CSV, mtime=0),
    "zip": lambda: zipped(CSV),
}


def damaged(content, random):
    data = bytearray(content)
    for place in random.integers(len(data), size=random.integers(1, 4)):
        reach = random.choice([1, 1, 1, 30, len(data)], p=[0.3, 0.3, 0.25, 0.1, 0.05])
        data[place : place + reach] = random.choice(
            [random.bytes(1), b"9", b"99999", b"e30", b"-", b",", b'"', b"\n", b" "]
        )
    return bytes(data)


@pytest.mark.parametrize("kind", SAMPLES)
def test_damaged_bytes_are_read_or_refused_but_never_crash(kind, tmp_path):
    content, random, outcomes = SAMPLES[kind](), np.random.default_rng(0), []
    for _ in range(40):
        (tmp_path / "a").write_bytes(damaged(content, random))
        with contextlib.suppress(InputError):
            outcomes += load_all(tmp_path / "a")
    assert all(total(quality, "rows_read") <= ROWS.height for _, quality in outcomes)
