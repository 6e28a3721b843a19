"""A home's tables, as the report takes them."""

from fingerprint_dag.drivers.reference.population import Reference
from fingerprint_dag.report.data import ReportData
from fingerprint_dag.store.results import TABLES, Results

REPORTED = [
    "quality",
    "drivers",
    "events",
    "labels",
    "metrics",
    "predictions",
    "early_calls",
    "cross_site",
    "validation",
]


def report_data(results: Results) -> ReportData:
    made = [table for table in REPORTED if all(stage in results.pieces for stage in TABLES[table])]
    return ReportData(
        settings=results.plan.settings,
        simulated=results.plan.simulated,
        recordings=results.recordings,
        # Not the whole profiler, whose network would import torch for nothing.
        reference=Reference.load(results.folder("profiler") / "profiler"),
        **{table: results.table(table) for table in made},
    )
