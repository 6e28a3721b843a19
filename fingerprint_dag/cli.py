"""The `fingerprint` command. Each command imports what it needs when it runs, which keeps --help quick."""

import gc
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fingerprint_dag.errors import FingerprintError, caused_by, describe, exit_status
from fingerprint_dag.runtime import tune_process

if TYPE_CHECKING:
    from fingerprint_dag.store.home import Home

log = logging.getLogger(__name__)
app = typer.Typer(
    help="Driver behaviour profiles from vehicle trajectory files.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

HomeOption = Annotated[
    Path | None,
    typer.Option("--home", metavar="DIR", help="The home; else $FINGERPRINT_HOME, else ./fingerprint_home."),
]
SetOption = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A setting for this command alone. Repeatable.")
]
TableOption = Annotated[Path | None, typer.Option("--out", metavar="FILE", help="The table, as .csv or .parquet.")]
ModelOption = Annotated[Path | None, typer.Option(metavar="FOLDER", help="A saved model, in place of the champion.")]
ReportOption = Annotated[Path | None, typer.Option("--report", metavar="FILE", help="Also write an HTML page.")]


class DataSet(StrEnum):
    ngsim = "ngsim"


@contextmanager
def _command(folder: Path | None, assignments: list[str] | None) -> Iterator[tuple["Home", dict[str, Any]]]:
    """The home and the checked overrides. An error meant for users ends the command with its message alone."""
    try:
        from fingerprint_dag.commands.console import showing_progress
        from fingerprint_dag.settings.loading import parse_assignments
        from fingerprint_dag.store.home import Home
        from fingerprint_dag.tracking.location import password_moved_to_environment

        home, overrides = Home.find(folder), parse_assignments(assignments or [])
        home.settings(overrides)
        with showing_progress():
            yield home, password_moved_to_environment(overrides)
    except BrokenPipeError:
        raise
    except (FingerprintError, OSError) as error:
        typer.echo(f"Error: {describe(error)}", err=True)
        raise typer.Exit(exit_status(error)) from None
    except Exception as error:
        # Python and compiled libraries turn a Ctrl-C that falls within an import into errors of their own.
        if caused_by(error, KeyboardInterrupt):
            raise KeyboardInterrupt from None
        raise


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"fingerprint-dag {version('fingerprint-dag')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")] = False,
) -> None:
    pass


@app.command()
def run(
    paths: Annotated[list[Path] | None, typer.Argument(help="Files or folders to add to the home's inputs.")] = None,
    until: Annotated[
        list[str] | None,
        typer.Option(metavar="TABLE", help="Make only this, such as labels, and what it needs. Repeatable."),
    ] = None,
    forget: Annotated[list[Path] | None, typer.Option(metavar="PATH", help="Drop a path given earlier.")] = None,
    fleet: Annotated[bool, typer.Option("--fleet", help="First put a simulated fleet's trips in landing/.")] = False,
    home: HomeOption = None,
    settings: SetOption = None,
) -> None:
    """Make the tables, the models and the report."""
    with _command(home, settings) as context:
        from fingerprint_dag.commands.run import run

        run(*context, paths or [], forget or [], until or [], fleet)


@app.command()
def status(home: HomeOption = None, settings: SetOption = None) -> None:
    """Say which tables are current, and why the others are not."""
    with _command(home, settings) as context:
        from fingerprint_dag.commands.show import print_status

        print_status(*context)


@app.command()
def erase(
    driver: Annotated[str, typer.Argument(help="A driver from the people table.")],
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    home: HomeOption = None,
    settings: SetOption = None,
) -> None:
    """Remove a person from all that the home holds, and keep them out of later runs."""
    with _command(home, settings) as context:
        from fingerprint_dag.commands.erase import erase

        erase(*context, driver, None if yes else lambda question: typer.confirm(question, abort=True))


@app.command()
def export(
    table: Annotated[str, typer.Argument(help="A table, such as drivers; or `model`, for the champion.")],
    file: Annotated[
        Path, typer.Argument(help="A .csv, .parquet, .geojson or .geoparquet file; for `model`, a new folder.")
    ],
    home: HomeOption = None,
    settings: SetOption = None,
) -> None:
    """Write a table, with a record of how it was made."""
    with _command(home, settings) as context:
        from fingerprint_dag.commands.show import export

        export(*context, table, file)


@app.command()
def ui(home: HomeOption = None, settings: SetOption = None) -> None:
    """Start Dagster and MLflow, and watch landing/."""
    with _command(home, settings) as context:
        from fingerprint_dag.commands.ui import ui

        tune_process(lasting=True)
        ui(*context)


@app.command()
def score(
    paths: Annotated[list[Path], typer.Argument(help="Files or folders to profile.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The drivers table, as .csv or .parquet.")],
    model: ModelOption = None,
    report: ReportOption = None,
    fingerprints: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write their fingerprints.")] = None,
    home: HomeOption = None,
    settings: SetOption = None,
) -> None:
    """Profile the drivers in new files, with no training."""
    with _command(home, settings) as context:
        from fingerprint_dag.commands.score import score_files

        score_files(*context, paths, out, model, report, fingerprints)


@app.command()
def identify(
    paths: Annotated[list[Path], typer.Argument(help="Files or folders of trips.")],
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="The matches, as .csv or .parquet.")] = None,
    home: HomeOption = None,
    settings: SetOption = None,
) -> None:
    """Say which known driver drove each trip, and check the name that it comes with."""
    with _command(home, settings) as context:
        from fingerprint_dag.commands.identify import identify_files

        identify_files(*context, paths, out)


@app.command()
def serve(
    port: Annotated[int, typer.Option(min=1, max=65535, help="On 127.0.0.1.")] = 5001,
    model: ModelOption = None,
    home: HomeOption = None,
    settings: SetOption = None,
) -> None:
    """Profile the drivers in files that are sent over HTTP."""
    with _command(home, settings) as context:
        from fingerprint_dag.commands.serve import serve

        tune_process(lasting=True)
        serve(*context, model, port)


@app.command()
def explain(
    vehicle: Annotated[str, typer.Argument(help="A driver, or a vehicle_id from the drivers table.")],
    site: Annotated[str | None, typer.Option(help="Its site, where the id is not unique.")] = None,
    recording: Annotated[str | None, typer.Option(help="Its recording, where the id is not unique.")] = None,
    report: ReportOption = None,
    home: HomeOption = None,
    settings: SetOption = None,
) -> None:
    """Say what stands behind one driver's profile."""
    with _command(home, settings) as context:
        from fingerprint_dag.commands.explain import explain

        explain(*context, vehicle, site, recording, report)


@app.command()
def compare(
    by: Annotated[str, typer.Option(metavar="COLUMN", help="The column of the drivers table that makes the groups.")],
    baseline: Annotated[
        str | None, typer.Option(metavar="VALUE", help="The group to subtract; else the first in sort order.")
    ] = None,
    pair: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Compare within each of its values, such as each driver.")
    ] = None,
    group: Annotated[list[str] | None, typer.Option(metavar="VALUE", help="Only this group. Repeatable.")] = None,
    measure: Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="Only this measure. Repeatable.")] = None,
    out: TableOption = None,
    figure: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The figure, as .png, .svg or .pdf; else beside --out.")
    ] = None,
    home: HomeOption = None,
    settings: SetOption = None,
) -> None:
    """Compare groups of drivers, with intervals and effect sizes."""
    with _command(home, settings) as context:
        from fingerprint_dag.commands.compare import compare_groups

        compare_groups(*context, by, baseline, pair, group or [], measure or [], out, figure)


@app.command()
def experiment(
    name: Annotated[str, typer.Argument(help="Its name, in MLflow and in the report.")],
    vary: Annotated[
        list[str],
        typer.Option(metavar="KEY=VALUE", help="A repeated key gives alternatives, and several keys a grid."),
    ],
    out: TableOption = None,
    home: HomeOption = None,
    settings: SetOption = None,
) -> None:
    """Train the classifiers under other settings, beside the home's own."""
    with _command(home, settings) as context:
        from fingerprint_dag.commands.experiment import run_experiment

        run_experiment(*context, name, vary, out)


@app.command()
def report(
    open_it: Annotated[bool, typer.Option("--open", help="Open it in a browser.")] = False,
    home: HomeOption = None,
    settings: SetOption = None,
) -> None:
    """Find the last run's HTML report, or make one."""
    with _command(home, settings) as context:
        from fingerprint_dag.commands.show import report

        report(*context, open_it)


@app.command()
def reproduce(
    full: Annotated[
        bool, typer.Option("--full", help="Use every vehicle and every fold. This can take hours.")
    ] = False,
    home: HomeOption = None,
    settings: SetOption = None,
) -> None:
    """Set the paper's results beside ours, on the home's data."""
    with _command(home, settings) as context:
        from fingerprint_dag.commands.reproduce import reproduce

        reproduce(*context, full)


@app.command()
def simulate(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the trajectories and truth.csv go.")],
    vehicles: Annotated[int, typer.Option(help="How many vehicles.")] = 500,
    seed: Annotated[int, typer.Option(help="Each seed is another recording.")] = 1,
    home: HomeOption = None,
    settings: SetOption = None,
) -> None:
    """Simulate a freeway with SUMO, in NGSIM's layout."""
    with _command(home, settings):
        from fingerprint_dag.commands.console import say
        from fingerprint_dag.sources.simulation.run import simulate

        say(f"Wrote simulated trajectories to {simulate(vehicles, seed, out, log.info)}, and truth.csv beside them.")


@app.command()
def calibrate(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where drivers.add.xml, the scenario and the evidence go.")],
    speed_limit: Annotated[
        float | None, typer.Option(metavar="MPS", min=1, max=100, help="Desired speeds become factors of it.")
    ] = None,
    calm_share: Annotated[
        float | None, typer.Option(metavar="SHARE", min=0, max=1, help="Of the calmest third; 1 takes only them.")
    ] = None,
    aggressive_share: Annotated[
        float | None, typer.Option(metavar="SHARE", min=0, max=1, help="The same for the most aggressive third.")
    ] = None,
    by_trip: Annotated[bool, typer.Option("--by-trip", help="A type for each trip, not for each person.")] = False,
    home: HomeOption = None,
    settings: SetOption = None,
) -> None:
    """Write the drivers as a SUMO population, and test it by simulation."""
    with _command(home, settings) as context:
        from fingerprint_dag.commands.calibrate import calibrate

        calibrate(*context, out, speed_limit, calm_share, aggressive_share, by_trip)


@app.command()
def fetch(
    data_set: Annotated[DataSet, typer.Argument(help="What to download.")],
    site: Annotated[str | None, typer.Option(help="us-101, i-80, lankershim or peachtree; else all.")] = None,
    home: HomeOption = None,
    settings: SetOption = None,
) -> None:
    """Download NGSIM from the FHWA portal into landing/."""
    with _command(home, settings) as (found, _):
        from fingerprint_dag.commands.console import progress_bar, say
        from fingerprint_dag.sources.fetch import CREDIT, fetch_ngsim

        with progress_bar("Downloading rows") as show:
            files = fetch_ngsim(found.create().landing, site, show)
        say("\n".join([*map(str, files), CREDIT]))


@app.command("settings")
def list_settings(home: HomeOption = None, settings: SetOption = None) -> None:
    """List every setting, with its value and meaning."""
    with _command(home, settings) as context:
        from fingerprint_dag.commands.show import list_settings

        list_settings(*context)


def main() -> None:
    tune_process()
    try:
        app()
    finally:
        gc.freeze()  # or the interpreter would walk every object once more as it ends
