"""From cleaned recordings and the transformer to driver profiles and the report."""

import json

import polars as pl

from fingerprint_dag.pipeline.run import Task
from fingerprint_dag.pipeline.stages import checks
from fingerprint_dag.store.export import provenance
from fingerprint_dag.store.pieces import Facts
from fingerprint_dag.store.sources import source_files, truth_files
from fingerprint_dag.tracking.location import PROVENANCE_FILE


def observations(task: Task) -> Facts:
    from fingerprint_dag.drivers.observation.observe import observe

    tables = vars(observe(task.results.recording(task.index), task.settings)).copy()
    del tables["info"]
    task.store(**tables)
    return {"counts": {name: table.height for name, table in tables.items()}}


def reference(task: Task) -> Facts:
    from fingerprint_dag.drivers.reference.population import fit_reference

    fitted = fit_reference([task.results.observations(index) for index in task.results.indices], task.settings)
    fitted.save(task.folder / "reference")
    return {}


def profiler(task: Task) -> Facts:
    from fingerprint_dag.drivers.profiler import Profiler
    from fingerprint_dag.drivers.reference.population import Reference
    from fingerprint_dag.models.classifier import load_classifier

    results = task.results
    derived = [results.info(index).acceleration_derived for index in results.indices]
    Profiler(
        settings=task.settings,
        classifier=load_classifier(results.folder("transformer") / "artifacts" / "model"),
        reference=Reference.load(results.folder("reference") / "reference"),
        simulated=all(recording.simulated for recording in task.run.plan.recordings),
        acceleration_derived=2 * sum(derived) > len(derived),
    ).save(task.folder / "profiler")
    (task.folder / "profiler" / PROVENANCE_FILE).write_text(json.dumps(provenance(results), indent=1))
    return {}


def drivers(task: Task) -> Facts:
    results = task.results
    table = results.profiler().drivers(results.features(task.index), results.observations(task.index))
    task.store(drivers=table)
    return {"counts": {"rows": table.height}, "checks": {"unique_keys": checks.unique(table, ["vehicle_id"])}}


def validation(task: Task) -> Facts:
    from fingerprint_dag.drivers.reference.population import Reference
    from fingerprint_dag.drivers.validation.validate import validate

    results = task.results
    table = validate(
        results.recording,
        [results.observations(index) for index in results.indices],
        Reference.load(results.folder("profiler") / "profiler"),  # without the network, which would import torch
        results.table("drivers"),
        results.table("labels"),
        _planted_truth(task),
        task.settings,
    )
    task.store(validation=table)
    return {"counts": {"rows": table.height}}


def _planted_truth(task: Task) -> pl.DataFrame | None:
    home = task.run.home
    files = truth_files(home, source_files(home, task.run.plan.sources))
    schema = {"vehicle_id": pl.String, "aggressiveness": pl.Float64}
    try:
        tables = [pl.read_csv(file.read_bytes(), schema_overrides=schema).select(list(schema)) for file in files]
    except pl.exceptions.PolarsError:
        return None  # some other truth.csv; the validation table says that there were no planted values
    return pl.concat(tables).unique(maintain_order=True) if tables else None


def report(task: Task) -> Facts:
    from fingerprint_dag.report.page import write_report
    from fingerprint_dag.store.report_data import report_data

    write_report(report_data(task.results), task.folder / "report.html")
    return {"counts": {"bytes": (task.folder / "report.html").stat().st_size}}
