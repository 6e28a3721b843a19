"""The commands that obtain trajectories: simulate and fetch."""

import logging
from pathlib import Path

from fingerprint_dag.commands.console import say
from fingerprint_dag.store.home import Home

log = logging.getLogger(__name__)


def simulate(vehicles: int, seed: int, out: Path) -> None:
    from fingerprint_dag.sources.simulation import run

    say(f"Wrote simulated trajectories to {run.simulate(vehicles, seed, out, log.info)}, and truth.csv beside them.")


def fetch(home: Home, site: str | None) -> None:
    from rich.progress import MofNCompleteColumn, Progress

    from fingerprint_dag.sources.fetch import CREDIT, fetch_ngsim

    with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), transient=True) as bar:
        rows = bar.add_task("Downloading rows", total=None)
        files = fetch_ngsim(
            home.create().landing, site, lambda done, total: bar.update(rows, completed=done, total=total)
        )
    say("\n".join([*map(str, files), CREDIT]))
