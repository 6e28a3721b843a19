"""The commands that show what a home holds: export, report, status and settings."""

import json
import logging
import webbrowser
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fingerprint_dag.commands.console import say, show_table
from fingerprint_dag.store.home import Home

log = logging.getLogger(__name__)


def export(home: Home, overrides: Mapping[str, Any], table: str, file: Path) -> None:
    from fingerprint_dag.exports import export_table, keep_clear_of_inputs

    if table == "model":
        from fingerprint_dag.api import load_model

        keep_clear_of_inputs(home, file)
        model = load_model(home=home.root, **overrides)
        model.save(file)
        say(f"Wrote {model.name} to {file}.")
        return
    from fingerprint_dag.commands.summary import note_how_made
    from fingerprint_dag.store.results import Results

    results = Results.with_table(home, table)
    say(f"Wrote {export_table(results, table, file):,} rows to {file}, and how they were made to {file.name}.json.")
    note_how_made(results, table, overrides)


def report(home: Home, overrides: Mapping[str, Any], open_it: bool) -> None:
    from fingerprint_dag.commands.run import bring_up_to_date
    from fingerprint_dag.store.manifest import restore_report
    from fingerprint_dag.store.status import status

    if overrides or not restore_report(home):
        bring_up_to_date(home, overrides)
    elif reason := status(home)["report"]:
        log.warning("This report is out of date: %s. `fingerprint run` makes a new one.", reason.text)
    say(str(home.report))
    if open_it and not webbrowser.open(home.report.as_uri()):
        say("No browser could be started. Open that file in one.")


def print_status(home: Home, overrides: Mapping[str, Any]) -> None:
    from fingerprint_dag.engine.run import Run
    from fingerprint_dag.store.manifest import read_manifest

    run, made = Run(home, home.settings(), [overrides]), read_manifest(home).assets
    reasons, usual = run.graph.status(home, run.settings if overrides else None), run.settings.model_dump(mode="json")
    rows = []
    for name, reason in reasons.items():
        time = made[name].time if name in made else None
        state = "current" if reason is None else "out of date" if name in made else "not made"
        if reason is None:
            own = [
                f"{key} = {json.dumps(value)}"
                for key, value in made[name].key.settings.items()
                if value != usual.get(key, value)
            ]
            note = f"with a run's own {', '.join(own)}" if own else ""
        else:
            note = reason.text if name in made else ""
        rows.append((name, state, time and f"{time.astimezone():%Y-%m-%d %H:%M:%S}", note))
    show_table(f"Assets of {home.root}", ["asset", "state", "published", "why"], rows)
    behind = sum(map(bool, reasons.values()))
    say(f"\n`fingerprint run` brings {behind} of them up to date." if behind else "\nEverything is current.")


def list_settings(home: Home, overrides: Mapping[str, Any]) -> None:
    from fingerprint_dag.tracking.location import without_password

    settings = home.settings(overrides)
    values = settings.model_dump() | {"mlflow_uri": settings.mlflow_uri and without_password(settings.mlflow_uri)}
    rows = [
        (
            name,
            "none" if values[name] is None else json.dumps(values[name]),
            " ".join((field.description or "").split()),
        )
        for name, field in type(settings).model_fields.items()
    ]
    show_table(f"Settings of {home.root}", ["name", "value", "meaning"], rows)
