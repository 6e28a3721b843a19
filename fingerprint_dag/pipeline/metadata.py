"""What each asset shows in Dagster: counts, a preview and plots."""

import base64
from collections import Counter
from collections.abc import Sequence
from typing import Any

import dagster as dg
import polars as pl
import polars.selectors as cs

from fingerprint_dag.store.pieces import Piece

FIRST_ROWS = 5
MOST_PREVIEW_ROWS = 200

Metadata = dict[str, Any]


def asset_metadata(name: str, pieces: Sequence[Piece]) -> Metadata:
    first, counts = pieces[0], Counter[str]()
    for piece in pieces:
        counts.update(piece.facts["counts"])
    metadata: Metadata = {"not made": first.absence} if first.absence else {}
    for key, value in first.facts.get("shown", {}).items():
        metadata[key] = dg.MetadataValue.md(f"```\n{value}\n```") if "\n" in str(value) else value
    for picture in sorted(first.folder.glob("artifacts/*.png")):
        encoded = base64.b64encode(picture.read_bytes()).decode()
        metadata[picture.stem] = dg.MetadataValue.md(f"![](data:image/png;base64,{encoded})")
    if first.has_table("preview"):
        metadata["preview"] = _table(first.read("preview").head(MOST_PREVIEW_ROWS))
    elif first.has_table(name):
        metadata["preview"] = _table(first.read(name).head(FIRST_ROWS))
    return metadata | {"dagster/row_count" if key == "rows" else key: count for key, count in counts.items()}


def partition_metadata(pieces: Sequence[Piece], partitions: Sequence[str]) -> dict[str, Metadata]:
    """Each partition's number of rows, and its first row in the first recording."""
    preview = _table(pieces[0].read("preview"))
    return {
        partition: {
            "dagster/row_count": sum(piece.facts["counts"]["rows"] for piece in pieces),
            "dagster/partition_row_count": sum(piece.facts["by_partition"][int(partition)] for piece in pieces),
            "preview": dg.MetadataValue.table(
                [record for record in preview.records if record.data["partition"] == int(partition)], preview.schema
            ),
        }
        for partition in partitions
    }


def _table(table: pl.DataFrame) -> dg.TableMetadataValue:
    # A table value, unlike Markdown, shows ids and file names as plain text. It takes only text and numbers.
    plain = table.select(~cs.nested()).with_columns(
        cs.float().cast(pl.Float64).fill_nan(None).round(4), (cs.temporal() | cs.decimal()).cast(pl.String)
    )
    columns = [dg.TableColumn(name, str(table.schema[name]).partition("(")[0]) for name in plain.columns]
    return dg.MetadataValue.table([dg.TableRecord(row) for row in plain.to_dicts()], dg.TableSchema(columns))
