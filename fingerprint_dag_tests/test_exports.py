import csv

import polars as pl
import pyarrow.parquet as pq

from fingerprint_dag.exports import write_table

IDS = ["=cmd()", "+a", "-a", "@a", "-5", "a=b", None]


def test_no_csv_cell_is_a_formula(tmp_path):
    write_table([pl.DataFrame({"vehicle_id": IDS, "number": -1.5})], tmp_path / "out.csv", {})
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert [row["vehicle_id"] for row in rows] == ["'=cmd()", "'+a", "'-a", "'@a", "-5", "a=b", ""]
    assert {row["number"] for row in rows} == {"-1.5"}


def test_parquet_keeps_every_part_as_it_is_and_carries_the_record(tmp_path):
    part, file = pl.DataFrame({"vehicle_id": IDS}), tmp_path / "out.parquet"
    assert write_table([part, part], file, {"table": "drivers"}) == 14
    assert pl.read_parquet(file)["vehicle_id"].to_list() == IDS * 2
    assert b'"table": "drivers"' in pq.read_metadata(file).metadata[b"fingerprint-dag"]
