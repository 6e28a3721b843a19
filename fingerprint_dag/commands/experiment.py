"""`fingerprint experiment`."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from fingerprint_dag.commands.console import say, show_table
from fingerprint_dag.engine.run import Run, require_recordings
from fingerprint_dag.errors import FingerprintError, UsageError
from fingerprint_dag.exports import check_destination, check_unnamed, provenance, write_table
from fingerprint_dag.models.names import is_chosen
from fingerprint_dag.schema import VEHICLE_KEY
from fingerprint_dag.settings import result_values
from fingerprint_dag.settings.loading import parse_assignments
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.pieces import digest
from fingerprint_dag.store.plan import deciding_values
from fingerprint_dag.store.results import Results, info_in
from fingerprint_dag.study.experiment import BASELINE, FOLDER, Outcome, experiment_table, grid
from fingerprint_dag.tracking.studies import log_experiment

NAME = re.compile(r"\w([\w .-]{0,58}\w)?")

log = logging.getLogger(__name__)


def run_experiment(home: Home, overrides: Mapping[str, Any], name: str, vary: Sequence[str], out: Path | None) -> None:
    if not NAME.fullmatch(name):
        raise UsageError(f"{name!r} cannot name an experiment. Use up to 60 letters, digits, spaces, - and _.")
    if out:
        check_destination(home, out)
    check_unnamed(kept := home.root / FOLDER / f"{name}.parquet", kept)
    variants = _variants(home, overrides, vary)
    baseline = variants[BASELINE]
    with home.create().exclusively():
        require_recordings(baseline.prepare())
        identity = digest(name, baseline.plan.data_digest, {key: _identity(run) for key, run in variants.items()})
        with baseline.tracked(name, identity) as parent:
            earlier = parent.tracker.finished_run(identity)
            found = _train(
                {key: replace(run, mlflow_parent=earlier or parent.id, variant=key) for key, run in variants.items()}
            )
            table = experiment_table(name, found, baseline.settings.seed)
            if table["f1"].is_null().all():
                raise FingerprintError(f"No variant could be trained. {table['note'][0]}")
            changes = {key: _changes(run, baseline) for key, run in variants.items()}
            record = {"table": "experiment", "variants": changes, **provenance(baseline.plan, None)}
            write_table([table], kept, record)
            if not earlier:
                log_experiment(parent, table, changes, kept)
    _show(table, f"{name}{' (simulated data)' if baseline.plan.simulated else ''}")
    if out:
        write_table([table], out, record)
        say(f"Wrote the table to {out}.")
    say(f"MLflow has it as the run {name!r}, and the next `fingerprint run` adds it to the report.")


def _variants(home: Home, overrides: Mapping[str, Any], vary: Sequence[str]) -> dict[str, Run]:
    """Each different variant once. Whatever is wrong with one is refused here, before any is trained."""
    variants: dict[str, Run] = {}
    for name, assignments in grid(vary).items():
        varied = parse_assignments(assignments)
        run = Run(home, home.settings(), [overrides, varied])
        if idle := set(varied) - set(deciding_values(run.settings)):
            raise UsageError(f"{min(idle)} changes no result, so there is nothing to compare. Give it with --set.")
        if same := next((other for other, each in variants.items() if each.settings == run.settings), None):
            say(f"{name} has the settings of {same}, and is not run again.")
        else:
            variants[name] = run
    if not any(map(_models, variants.values())):
        raise UsageError("An experiment compares classifiers, and `models` names none. Add --set models=boosting.")
    return variants


def _models(run: Run) -> list[str]:
    return [name for name in run.graph.in_group("classifiers") if is_chosen(name, run.settings.models)]


def _identity(run: Run) -> object:
    return [result_values(run.settings), {name: asset.code_version for name, asset in run.graph.items()}]


def _changes(run: Run, baseline: Run) -> dict[str, Any]:
    usual = deciding_values(baseline.settings)
    return {name: value for name, value in deciding_values(run.settings).items() if value != usual[name]}


def _train(variants: Mapping[str, Run]) -> dict[tuple[str, str], Outcome]:
    """A variant that fails costs its own rows, and not the others' work."""
    found: dict[tuple[str, str], Outcome] = {}
    first_with: dict[str, str] = {}  # by piece, the variant that first used it
    for number, (name, run) in enumerate(variants.items(), start=1):
        if not (models := _models(run)):
            continue
        log.info("Variant %d of %d: %s", number, len(variants), name)
        try:
            results = run.make_unpublished(models)
        except FingerprintError as error:
            if name == BASELINE:
                raise
            found |= {(name, model): Outcome(None, str(error)) for model in models}
            continue
        for model in models:
            piece = results.piece(model)
            twin = first_with.setdefault(piece.folder.name, name)
            note = None if twin == name else f"It is the same fit as in {twin}: the change does not reach this model."
            predictions = None if piece.absence else _with_driver(piece.read("predictions"), results)
            found[name, model] = Outcome(predictions, piece.absence or note)
    return found


def _with_driver(predictions: pl.DataFrame, results: Results) -> pl.DataFrame:
    pieces = results.all_pieces("trajectories")
    people = pl.concat(info_in(piece).keyed(piece.read("vehicles", ["vehicle_id", "driver"])) for piece in pieces)
    return predictions.join(people, VEHICLE_KEY, "left", maintain_order="left")


def _show(table: pl.DataFrame, title: str) -> None:
    def cell(row: Mapping[str, Any], name: str, sign: str) -> str:
        numbers = [f"{each:{sign}.3f}" for end in ("", "_low", "_high") if (each := row[f"{name}{end}"]) is not None]
        return "{} ({} to {})".format(*numbers) if len(numbers) > 1 else "".join(numbers)

    notes = table["note"].drop_nulls().unique(maintain_order=True).to_list()
    for rows in table.partition_by("model", maintain_order=True):
        cells = [
            (
                row["variant"].replace(", ", "\n").replace(",", ", ")
                + (f" [{notes.index(row['note']) + 1}]" if row["note"] else ""),
                cell(row, "f1", ""),
                cell(row, "difference", "+"),
            )
            for row in rows.iter_rows(named=True)
        ]
        show_table(f"{title}: {rows['model'][0]}", ["variant", "macro F1", "less the baseline's"], cells)
    say("\nEach variant is tested against its own labels. The intervals are 95%, each for itself, over people.")
    for number, note in enumerate(notes, start=1):
        say(f"[{number}] {note}")
