"""What each asset shows in Dagster: counts, a preview and plots."""

import base64
from collections import Counter
from typing import Any

import dagster as dg
import polars as pl
import polars.selectors as cs

from fingerprint_dag.behaviour.segments import PARTITIONS
from fingerprint_dag.settings import Settings
from fingerprint_dag.store.plan import Plan
from fingerprint_dag.store.results import Results

FIRST_ROWS = 5
MOST_PREVIEW_ROWS = 200

Metadata = dict[str, Any]


def asset_metadata(results: Results, name: str) -> Metadata:
    pieces, counts = [results.home.pieces[each] for each in results.pieces[name]], Counter[str]()
    if not pieces:
        return {"dagster/row_count": 0}
    for piece in pieces:
        counts.update(piece.facts["counts"])
    first = pieces[0].parts[0]
    metadata: Metadata = {"not made": first.absence} if first.absence else {}
    for key, value in first.facts.get("shown", {}).items():
        metadata[key] = dg.MetadataValue.md(f"```\n{value}\n```") if "\n" in str(value) else value
    for picture in sorted(first.folder.glob("artifacts/*.png")):
        encoded = base64.b64encode(picture.read_bytes()).decode()
        metadata[picture.stem] = dg.MetadataValue.md(f"![](data:image/png;base64,{encoded})")
    if first.has_table("preview"):
        metadata["preview"] = _table(first.read("preview").head(MOST_PREVIEW_ROWS), results.plan)
    elif first.has_table(name):
        metadata["preview"] = _table(first.read(name).head(FIRST_ROWS), results.plan)
    return metadata | {"dagster/row_count" if key == "rows" else key: count for key, count in counts.items()}


def partition_metadata(results: Results, name: str) -> dict[str, Metadata]:
    """Each partition's number of rows, and its first row in the first recording."""
    parts = [part for piece in results.pieces[name] for part in results.home.pieces[piece].parts]
    rows = [sum(part.facts["by_partition"][partition] for part in parts) for partition in range(PARTITIONS)]
    preview = parts[0].read("preview") if parts else pl.DataFrame(schema={"partition": pl.UInt8})
    table = _table(preview, results.plan)
    return {
        str(partition): {
            "dagster/row_count": sum(rows),
            "dagster/partition_row_count": count,
            "preview": dg.MetadataValue.table(
                [record for record in table.records if record.data["partition"] == partition], table.schema
            ),
        }
        for partition, count in enumerate(rows)
    }


def names_people(settings: Settings, plan: Plan | None) -> bool:
    """Then ids and files may be named after them, so Dagster's log gets no text from the data."""
    is_asked = "driver" in (*settings.column_map, *settings.attributes) or "{driver}" in (settings.name_pattern or "")
    conventions = (each.conventions for each in (plan.recordings if plan else ()))
    return is_asked or any(each.trip or each.cleaned or each.satellite_fixes for each in conventions)


def _table(table: pl.DataFrame, plan: Plan) -> dg.TableMetadataValue:
    personal = cs.string() | cs.temporal() | cs.by_name("x_m", "y_m", require_all=False)
    table = table.drop("latitude", "longitude", "driver", strict=False)
    table = table.drop(personal) if names_people(plan.settings, plan) else table
    # A table value, unlike Markdown, shows ids and file names as plain text. It takes only text and numbers.
    plain = table.select(~cs.nested()).with_columns(
        cs.float().cast(pl.Float64).fill_nan(None).round(4), (cs.temporal() | cs.decimal()).cast(pl.String)
    )
    columns = [dg.TableColumn(name, str(table.schema[name]).partition("(")[0]) for name in plain.columns]
    return dg.MetadataValue.table([dg.TableRecord(row) for row in plain.to_dicts()], dg.TableSchema(columns))
