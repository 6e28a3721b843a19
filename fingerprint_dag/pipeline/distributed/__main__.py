"""The commands that docker-compose.yml runs: `python -m fingerprint_dag.pipeline.distributed --help`."""

import socket
from typing import Annotated

import typer

from fingerprint_dag.errors import FingerprintError, describe, exit_status
from fingerprint_dag.pipeline.distributed.environment import require_team
from fingerprint_dag.runtime import tune_process
from fingerprint_dag.settings.loading import parse_assignments
from fingerprint_dag.store.home import Home

app = typer.Typer(
    help="A team's services, for the home in $FINGERPRINT_HOME.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.callback()(require_team)

HOST_NAME = socket.gethostname()
Name = Annotated[str, typer.Option(envvar="FINGERPRINT_WORKER", help="The worker's name.")]


@app.command()
def prepare(
    default: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="For settings.toml, unless you set it there.")
    ] = None,
) -> None:
    """Create the home and the databases. Repeating it changes nothing."""
    from fingerprint_dag.pipeline.distributed.instance import prepare

    prepare(Home.find(), parse_assignments(default or []))


@app.command()
def worker(
    name: Name = HOST_NAME,
    queues: Annotated[str, typer.Option(help="Where to take steps from, separated by commas.")] = "dagster",
    concurrency: Annotated[int, typer.Option(min=1, help="How many steps to run at once.")] = 1,
) -> None:
    """Take steps until stopped."""
    from fingerprint_dag.pipeline.distributed.worker import work

    work(Home.find(), f"celery@{name}", queues.split(","), concurrency)


@app.command()
def check_worker(name: Name = HOST_NAME) -> None:
    """Fail unless this worker answers through Redis, and can write to the home and read Dagster's database."""
    from fingerprint_dag.pipeline.distributed.worker import check_worker

    check_worker(Home.find(), f"celery@{name}")


def main() -> None:
    tune_process(lasting=True)
    try:
        app()
    except (FingerprintError, OSError) as error:
        typer.echo(f"Error: {describe(error)}", err=True)
        raise SystemExit(exit_status(error)) from None


if __name__ == "__main__":
    main()
