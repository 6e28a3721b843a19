"""Tables written for use elsewhere, each with a record of how it was made."""

import json
from collections.abc import Iterable, Iterator
from importlib.metadata import version
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs
import pyarrow as pa
import pyarrow.parquet as pq

from fingerprint_dag.atomic import replace_text, replacing
from fingerprint_dag.behaviour.labels import LabelRule
from fingerprint_dag.errors import FingerprintError, UsageError
from fingerprint_dag.settings import result_values
from fingerprint_dag.sources.files import companion_names
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.inputs import path_of, remembered
from fingerprint_dag.store.manifest import read_manifest
from fingerprint_dag.store.plan import Plan
from fingerprint_dag.store.results import Results

RECORD_MARK = b'"exported_by": "fingerprint-dag'
TABLE_SUFFIXES = (".csv", ".parquet")
MAP_SUFFIXES = (".geojson", ".geoparquet")
_MAPPED_TABLES = ("trajectories", "events")
# With no `crs`, GeoParquet means longitude and latitude on WGS 84.
_GEOPARQUET = {
    "version": "1.1.0",
    "primary_column": "geometry",
    "columns": {"geometry": {"encoding": "WKB", "geometry_types": ["Point"]}},
}
_WKB_POINT = np.dtype([("little_endian", "u1"), ("type", "<u4"), ("x", "<f8"), ("y", "<f8")])


def export_table(results: Results, table: str, file: Path) -> int:
    """Write one of the home's tables, and return its number of rows."""
    check_destination(results.home, file, TABLE_SUFFIXES + (MAP_SUFFIXES if table in _MAPPED_TABLES else ()))
    record = provenance(results.plan, results.rule() if "labels" in results.pieces else None)
    state = {"out_of_date": bool(results.outdated), "published": results.time and results.time.isoformat()}
    return write_table(results.table_parts(table), file, {"table": table, **state, **record})


def provenance(plan: Plan, rule: LabelRule | None) -> dict[str, Any]:
    return {
        "version": plan.version,
        "simulated": plan.simulated,
        "inputs": [{"file": Path(s.input.name).name, "xxh128": s.digest} for s in plan.sources if s.digest],
        "thresholds": rule and rule.model_dump(),
        "settings": result_values(plan.settings),
    }


def check_destination(
    home: Home, file: Path, suffixes: tuple[str, ...] = TABLE_SUFFIXES, inputs: Iterable[Path] = ()
) -> None:
    """Refuse, before any work is done, a file of another kind or one that would replace or become an input."""
    if file.suffix.lower() not in suffixes or file.is_dir():
        raise UsageError(f"Cannot write {file}: give a file name that ends in {' or '.join(suffixes)}.")
    keep_clear_of_inputs(home, file, inputs)
    if file.suffix.lower() != ".html":
        _check_record(file)


def exported_files(folder: Path) -> list[Path]:
    """The tables that we wrote into the folder, each with its record."""
    tables = (record.with_suffix("") for record in sorted(folder.glob("*.*.json")))
    return [file for table in tables if _was_exported(table) for file in (table, _record_of(table)) if file.exists()]


def _check_record(file: Path) -> None:
    if (record := _record_of(file)).exists() and not _was_exported(file):
        raise UsageError(
            f"Cannot write {file}: its record would replace {record}, which is not ours. Choose another name."
        )


def check_unnamed(file: Path, table: Path) -> None:
    """Refuse to replace a file that the user did not name, unless it came with an earlier export of that table."""
    if file.exists() and not _was_exported(table):
        raise UsageError(
            f"Cannot write {file}: a file that is not ours has that name. Move it, or choose another name."
        )


def _was_exported(file: Path) -> bool:
    return (record := _record_of(file)).is_file() and RECORD_MARK in record.read_bytes()[:100]


def _record_of(file: Path) -> Path:
    return file.with_name(f"{file.name}.json")


def keep_clear_of_inputs(home: Home, file: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse a file or folder that would replace an input, or be taken for one. A new HTML page never is."""
    latest = read_manifest(home).plan_of(home)
    names = [*remembered(home), *(source.input.name for source in (latest.sources if latest else []))]
    if file.is_file() and file.name in companion_names(file.parent):
        raise UsageError(
            f"Cannot write {file}: it describes a trajectory file, and is never changed. Choose another name."
        )
    ratings = [*home.ratings_files(home.settings()), *(home.ratings_files(latest.settings) if latest else [])]
    for path in (home.landing, *(path_of(home, name) for name in names), *ratings, *inputs):
        if file.resolve().is_relative_to(path.resolve()) and (file.exists() or file.suffix.lower() != ".html"):
            raise UsageError(f"Cannot write {file}: {path} is input, and is never changed. Choose another place.")


def write_table(parts: Iterable[pl.DataFrame], file: Path, record: dict[str, Any]) -> int:
    """Write the parts as one file of the kind that its name says, and the record beside it as FILE.json."""
    _check_record(file)
    text = json.dumps({"exported_by": f"fingerprint-dag {version('fingerprint-dag')}", **record}, indent=1)
    with replacing(file) as attempt:
        match file.suffix.lower():
            case ".csv":
                rows = _write_csv(parts, attempt)
            case ".geojson":
                rows = _write_geojson(_with_points(parts, file), attempt, file.stem)
            case ".geoparquet":
                metadata = {"fingerprint-dag": text, "geo": json.dumps(_GEOPARQUET)}
                rows = _write_parquet(_with_points(parts, file), attempt, metadata)
            case _:
                rows = _write_parquet(parts, attempt, {"fingerprint-dag": text})
    replace_text(_record_of(file), text)
    return rows


def _write_csv(parts: Iterable[pl.DataFrame], file: Path) -> int:
    text = cs.string()
    # A spreadsheet would run such a cell as a formula; a leading apostrophe keeps it text.
    formula = text.str.contains(r"^\s*[=+\-@]|^[\t\r]") & ~text.str.contains(r"^[+-]\d+(\.\d+)?$")
    as_text = pl.when(formula).then(text.str.replace("^", "'")).otherwise(text)
    rows = 0
    with file.open("wb") as stream:
        for index, part in enumerate(parts):
            _spread_vectors(part).with_columns(as_text).write_csv(stream, include_header=index == 0)
            rows += part.height
    return rows


def _spread_vectors(table: pl.DataFrame) -> pl.DataFrame:
    """A cell cannot hold a vector, so `fingerprint` becomes `fingerprint_0`, `fingerprint_1` and so on."""
    for name, dtype in table.schema.items():
        if isinstance(dtype, pl.Array):
            fields = [f"{name}_{index}" for index in range(dtype.size)]
            table = table.with_columns(pl.col(name).arr.to_struct(fields)).unnest(name)
    return table


def _write_parquet(parts: Iterable[pl.DataFrame], file: Path, metadata: dict[str, str]) -> int:
    tables = map(_as_arrow, parts)
    first = next(tables)
    rows = first.num_rows
    with pq.ParquetWriter(file, first.schema.with_metadata(metadata), compression="zstd") as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)
            rows += table.num_rows
    return rows


def _as_arrow(part: pl.DataFrame) -> pa.Table:
    return part.with_columns(cs.enum().cast(pl.String)).to_arrow()


def _with_points(parts: Iterable[pl.DataFrame], file: Path) -> Iterator[pl.DataFrame]:
    """With `geometry` in well-known binary, which is null for a row with no fix."""
    rows = placed = 0
    for part in parts:
        points = np.ones(part.height, _WKB_POINT)
        points["x"], points["y"] = part["longitude"].to_numpy(), part["latitude"].to_numpy()
        geometry = pl.Series(pa.array(points.view(f"V{_WKB_POINT.itemsize}"), pa.binary(_WKB_POINT.itemsize)))
        yield part.with_columns(geometry=pl.when(pl.col("latitude").is_not_null()).then(geometry))
        rows, placed = rows + part.height, placed + part["latitude"].count()
    if rows and not placed:
        raise UsageError(f"Cannot write {file}: no row has a latitude and longitude. Export a .csv or .parquet file.")


def _write_geojson(parts: Iterable[pl.DataFrame], file: Path, layer: str) -> int:
    import pyogrio

    tables = map(_as_arrow, parts)
    first, counts, failures = next(tables), [], []

    def batches() -> Iterator[pa.RecordBatch]:
        try:
            for table in chain([first], tables):
                counts.append(table.num_rows)
                yield from table.to_batches()
        except FingerprintError as error:  # it would come back through GDAL without its message
            failures.append(error)

    stream = pa.RecordBatchReader.from_batches(first.schema, batches())
    pyogrio.write_arrow(
        stream, file, layer, "GeoJSON", geometry_name="geometry", geometry_type="Point", crs="EPSG:4326", RFC7946="YES"
    )
    if failures:
        raise failures[0]
    return sum(counts)
