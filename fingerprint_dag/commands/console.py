"""Terminal output. Nothing is read as markup, since file names and ids are the user's text."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.table import Table


def say(text: str | Table = "") -> None:
    Console(markup=False, highlight=False, emoji=False, soft_wrap=isinstance(text, str)).print(text)


def show_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(*header, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    rows = list(rows)
    for index, column in enumerate(table.columns):
        column.overflow = "fold"
        column.justify = "right" if any(isinstance(row[index], int | float) for row in rows) else "left"
    for row in rows:
        table.add_row(*map(_cell, row))
    say(f"\n{title}")
    say(table)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3f}"
    return f"{value:,}" if isinstance(value, int) else "" if value is None else str(value)


class _Progress(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.INFO)
        self.started = time.monotonic()
        self.console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)

    def emit(self, record: logging.LogRecord) -> None:
        minutes, seconds = divmod(int(time.monotonic() - self.started), 60)
        self.console.print(f"{minutes:>3}:{seconds:02}  {record.getMessage()}", style="dim")


@contextmanager
def showing_progress() -> Iterator[None]:
    """Print the package's log messages as they come, with the time since the start."""
    logger, handler = logging.getLogger("fingerprint_dag"), _Progress()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, int], None]]:
    """Gives a function to call with what is done, and the total."""
    from rich.progress import MofNCompleteColumn, Progress

    with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), transient=True) as bar:
        task = bar.add_task(title, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
