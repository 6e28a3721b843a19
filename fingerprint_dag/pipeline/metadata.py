"""What each asset shows in Dagster: counts, a preview, plots and a link to its MLflow run."""

import base64
from collections import Counter
from collections.abc import Sequence
from typing import Any

import dagster as dg
import polars as pl
import polars.selectors as cs

from fingerprint_dag.behaviour.features import features_of
from fingerprint_dag.models.names import MODELS
from fingerprint_dag.pipeline.catalogue import Artifact
from fingerprint_dag.pipeline.run import Run
from fingerprint_dag.schema import VEHICLE_KEY
from fingerprint_dag.store.results import TABLES
from fingerprint_dag.tracking.location import browser_url

PREVIEW_ROWS = 5
WHOLE_TABLE_ROWS = 200
BAR_WIDTH = 40

Metadata = dict[str, Any]


def source_metadata(run: Run) -> Metadata:
    plan = run.plan
    files = [{"file": s.input.name, "xxh128": s.digest, "problem": s.problem} for s in plan.sources]
    return {
        "files": len(files),
        "recordings": len(plan.recordings),
        "inputs": _table(pl.DataFrame(files)),
        **_kind(run),
    }


def asset_metadata(run: Run, artifact: Artifact) -> Metadata:
    name, results = artifact.name, run.results
    metadata = _kind(run) | _mlflow_link(run, artifact.stages[-1])
    if artifact.partitioned:
        return metadata
    if name in MODELS:
        return metadata | _model_metadata(run, name)
    counts: Counter[str] = Counter()
    for facts in results.all_facts(artifact.stages[0]):
        counts.update(facts.get("counts", {}))
    if name in ("metrics", "early_calls", "quality", "validation", "cross_site", "predictions"):
        table = results.table(name)
        shown = table.filter(pl.col("fold") == "all") if name == "metrics" else table
        rows = PREVIEW_ROWS if name == "predictions" else WHOLE_TABLE_ROWS
        return metadata | {"dagster/row_count": table.height, "preview": _table(shown.head(rows))}
    if name == "labels":
        metadata |= {"thresholds": dg.MetadataValue.json(results.rule().model_dump()), "shares": _label_bars(counts)}
    if name == "report":
        metadata["file"] = dg.MetadataValue.path(run.home.report)
    if name == "champion":
        metadata |= {key: results.facts(name)[key] or "none" for key in ("version", "champion", "decision")}
    if name in TABLES:
        counts = Counter(rows=counts[name]) if name in counts else counts
        metadata |= {"dagster/row_count": counts.pop("rows"), "preview": _table(results.preview(name, PREVIEW_ROWS))}
    return metadata | counts


def _kind(run: Run) -> Metadata:
    return {"data": "simulated" if run.plan.simulated else "real"}


def partition_metadata(run: Run, name: str, partitions: Sequence[str]) -> dict[str, Metadata]:
    """Each partition's number of rows, and its first row in the first recording."""
    results, rows_per_segment = run.results, 1
    if name == "sub_window_features":
        keys = _first_of_each(results.read("segments", "windows").with_row_index())
        features = features_of(results.read(name, "moments")[keys["index"]])
        firsts = keys.select(*VEHICLE_KEY, "partition", first_frame="start_frame").hstack(features)
        rows_per_segment = run.settings.windows_per_segment
    else:
        firsts = _first_of_each(results.read(name, name)).drop("first_window")
    counts = [facts["by_partition"] for facts in results.all_facts("segments")]
    table = _table(firsts)
    return {
        partition: {
            "dagster/partition_row_count": rows_per_segment * sum(each[int(partition)] for each in counts),
            "preview": dg.MetadataValue.table(
                [record for record in table.records if record.data["partition"] == int(partition)], table.schema
            ),
        }
        for partition in partitions
    }


def _first_of_each(table: pl.DataFrame) -> pl.DataFrame:
    return table.filter(pl.col("partition").is_first_distinct())


def _model_metadata(run: Run, name: str) -> Metadata:
    facts = run.results.facts(name)
    plots = {
        picture.stem: dg.MetadataValue.md(
            f"![](data:image/png;base64,{base64.b64encode(picture.read_bytes()).decode()})"
        )
        for picture in sorted((run.results.folder(name) / "artifacts").glob("*.png"))
    }
    scores = {key: facts["overall"][key] for key in ("accuracy", "precision", "recall", "f1")}
    return {**scores, "device": facts["device"], "training seconds": round(facts["seconds"], 1), **plots}


def _mlflow_link(run: Run, stage: str) -> Metadata:
    facts = run.results.facts(stage)
    if "run_id" not in facts:
        return {}
    url = f"{browser_url(run.settings, run.server)}/#/experiments/{facts['experiment_id']}/runs/{facts['run_id']}"
    links = {"MLflow run": dg.MetadataValue.url(url)}
    if "artifact" in facts:
        links["open"] = dg.MetadataValue.url(f"{url}/artifacts/{facts['artifact']}")
    return links


def _label_bars(counts: Counter[str]) -> dg.MetadataValue[str]:
    shares = {name: count / max(counts["rows"], 1) for name, count in counts.items() if name != "rows"}
    bars = [f"{name:<20}{'█' * round(share * BAR_WIDTH):<{BAR_WIDTH}} {share:.0%}" for name, share in shares.items()]
    return dg.MetadataValue.md("\n".join(["```", *bars, "```"]))


def _table(table: pl.DataFrame) -> dg.TableMetadataValue:
    # A table value, unlike Markdown, shows ids and file names as plain text.
    plain = table.with_columns(cs.float().cast(pl.Float64).fill_nan(None).round(4))
    columns = [dg.TableColumn(name, str(kind).partition("(")[0]) for name, kind in table.schema.items()]
    return dg.MetadataValue.table([dg.TableRecord(row) for row in plain.to_dicts()], dg.TableSchema(columns))
