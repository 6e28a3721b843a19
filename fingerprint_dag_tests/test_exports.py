import csv
import json
import struct
from datetime import UTC, datetime

import polars as pl
import pyarrow.parquet as pq
import pytest

from fingerprint_dag.errors import UsageError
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


PLACED = pl.DataFrame(
    {
        "vehicle_id": ["Zoë", "b"],
        "time": [datetime(2024, 5, 31, 17, 45, 0, 100_000, UTC), None],
        "latitude": [45.5, None],
        "longitude": [-9.25, None],
    }
)


def test_geojson_has_a_point_for_each_row_with_a_fix(tmp_path):
    assert write_table([PLACED, PLACED], tmp_path / "out.geojson", {}) == 4
    features = json.loads((tmp_path / "out.geojson").read_bytes())["features"]
    assert [each["geometry"] for each in features] == [{"type": "Point", "coordinates": [-9.25, 45.5]}, None] * 2
    assert features[0]["properties"]["vehicle_id"] == "Zoë"
    assert datetime.fromisoformat(features[0]["properties"]["time"]) == PLACED["time"][0]


def test_geoparquet_declares_its_points(tmp_path):
    write_table([PLACED], tmp_path / "out.geoparquet", {})
    declared = json.loads(pq.read_metadata(tmp_path / "out.geoparquet").metadata[b"geo"])
    point, none = pl.read_parquet(tmp_path / "out.geoparquet")[declared["primary_column"]]
    assert (struct.unpack("<BIdd", point), none) == ((1, 1, -9.25, 45.5), None)


@pytest.mark.parametrize("name", ["out.geojson", "out.geoparquet"])
def test_rows_with_no_fix_at_all_make_no_map_and_no_rows_make_an_empty_one(name, tmp_path):
    with pytest.raises(UsageError, match="no row has a latitude"):
        write_table([PLACED[1], PLACED[1]], tmp_path / name, {})
    assert not list(tmp_path.iterdir())
    assert write_table([PLACED[:0]], tmp_path / name, {}) == 0
