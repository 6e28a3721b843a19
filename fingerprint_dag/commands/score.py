"""`fingerprint score`."""

from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fingerprint_dag.atomic import replacing
from fingerprint_dag.commands.console import say
from fingerprint_dag.commands.summary import print_findings
from fingerprint_dag.errors import UsageError
from fingerprint_dag.exports import check_destination, write_table
from fingerprint_dag.settings import result_values
from fingerprint_dag.sources.files import content_digest, find_inputs
from fingerprint_dag.store.home import Home
from fingerprint_dag.tracking.model import load_model


def score_files(
    home: Home,
    overrides: Mapping[str, Any],
    paths: Sequence[Path],
    out: Path,
    folder: Path | None,
    report: Path | None,
    fingerprints: Path | None = None,
) -> None:
    files = find_inputs(paths)
    for file in filter(None, (out, fingerprints)):
        check_destination(home, file, inputs=paths)
    if fingerprints and fingerprints.resolve() == out.resolve():
        raise UsageError("--out and --fingerprints name the same file. Give each its own.")
    if report:
        check_destination(home, report, (".html",), paths)
    model = load_model(folder, home, overrides)
    scored = model.score(paths, with_fingerprints=bool(fingerprints), with_report=bool(report))
    record = {
        "table": "drivers",
        "version": version("fingerprint-dag"),
        "model": model.name,
        "model_trained_on_simulated_data": model.profiler.simulated,
        "model_inputs": (model.provenance or {}).get("inputs"),
        "simulated": scored.simulated,
        "inputs": [{"file": file.name, "xxh128": content_digest(file)} for file in files],
        "thresholds": model.profiler.classifier and model.profiler.classifier.rule.model_dump(),
        "settings": result_values(model.settings),
    }
    rows = write_table([scored.drivers], out, record)
    print_findings(scored.quality)
    for note in scored.notes:
        say(note)
    kind = " (with simulated data)" if scored.simulated else ""
    say(f"Wrote {rows:,} driver profiles{kind} to {out}, from {model.name}.")
    if fingerprints and scored.fingerprints is not None:
        write_table([scored.fingerprints], fingerprints, record | {"table": "fingerprints"})
        say(f"Wrote their fingerprints to {fingerprints}.")
    if report and scored.report:
        from fingerprint_dag.report.page import write_report

        with replacing(report) as attempt:
            write_report(scored.report, attempt)
        say(f"Wrote the report to {report}.")
