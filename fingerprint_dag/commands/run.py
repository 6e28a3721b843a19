"""`fingerprint run`."""

import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fingerprint_dag.commands.console import say
from fingerprint_dag.commands.summary import print_summary
from fingerprint_dag.errors import FingerprintError, NoInputsError, TooLittleDataError
from fingerprint_dag.pipeline.catalogue import SOURCE_FILES, selection, stages_of
from fingerprint_dag.pipeline.distributed.environment import uses_workers
from fingerprint_dag.pipeline.head_start import head_start
from fingerprint_dag.pipeline.planning import already_published
from fingerprint_dag.pipeline.run import Run
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.inputs import forget_command, list_inputs, remember, remembered, revised_paths
from fingerprint_dag.store.results import Results

if TYPE_CHECKING:
    from fingerprint_dag.pipeline.execute import StepFailure


def run(
    home: Home, overrides: Mapping[str, Any], add: Sequence[Path], forget: Sequence[Path], until: str | None
) -> None:
    elsewhere = home.root != Home.location()  # asked now, since running the job sets the variable
    try:
        changed = bring_up_to_date(home, overrides, until, add, forget)
    except TooLittleDataError:
        print_summary(Results.published(home), elsewhere)
        raise
    except NoInputsError as error:
        if not forget:
            raise
        say(f"Forgotten, and the tables are empty. {error}")
        return
    if not changed:
        say("Nothing has changed since the last run.")
    print_summary(Results.published(home), elsewhere)


def bring_up_to_date(
    home: Home, overrides: Mapping[str, Any], until: str | None, add: Sequence[Path] = (), forget: Sequence[Path] = ()
) -> bool:
    """Materialize the tables down to `until`, and say whether that took a run."""
    assets = selection(until)
    revised_paths(home, add, forget)  # refuse bad paths before making a home or waiting for one
    with home.create().exclusively():
        before, paths = remembered(home), revised_paths(home, add, forget)
        list_inputs(home, paths)  # a remembered path that is missing must change nothing
        work = Run(home, home.settings(), [overrides])
        unchanged = already_published(home, work.settings, work.own_settings, paths, stages_of(assets))
        remember(home, paths)  # before the run, so that the next one resumes it after a kill
        if unchanged:
            home.pieces.remove_attempts()
            return False

        with nullcontext() if uses_workers() else head_start(work, stages_of(assets)):
            from fingerprint_dag.pipeline.execute import execute

            failures = execute(work, overrides, assets)
        work.tidy()
        if any(failure.step in (SOURCE_FILES, "trajectories") for failure in failures):
            remember(home, set(before) & set(paths))
    if failures:
        raise _as_error(home, failures)
    return True


def _as_error(home: Home, failures: Sequence["StepFailure"]) -> FingerprintError:
    kinds, messages = {failure.kind for failure in failures}, [failure.message for failure in failures]
    if kinds == {NoInputsError.__name__}:
        return NoInputsError(messages[0])
    if kinds == {TooLittleDataError.__name__}:
        files = ", ".join(source.input.name for source in Results.published(home).plan.sources)
        return TooLittleDataError(f"{messages[0]}\nThe inputs are {files}. Features and labels were made.")
    if failures[0].step == SOURCE_FILES:
        messages += [
            f"It is an input from an earlier run. To drop it: {forget_command(path)}."
            for path in (home.root / name for name in remembered(home))
            if messages[0].startswith(tuple(f"{path}{after}" for after in (":", " ", os.sep)))
        ]
    return FingerprintError("\n".join(dict.fromkeys(messages)))
