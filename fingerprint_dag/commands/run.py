"""`fingerprint run`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fingerprint_dag.commands.console import say
from fingerprint_dag.commands.summary import print_summary
from fingerprint_dag.errors import FingerprintError, NoInputsError, UsageError
from fingerprint_dag.pipeline.declaration import SOURCE_FILES
from fingerprint_dag.pipeline.run import Run
from fingerprint_dag.pipeline.unchanged import would_change_nothing
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.inputs import forget_command, list_inputs, remember, remembered, revised_paths
from fingerprint_dag.store.results import Results

if TYPE_CHECKING:
    from fingerprint_dag.pipeline.launch import RunFailedError


def run(
    home: Home, overrides: Mapping[str, Any], add: Sequence[Path], forget: Sequence[Path], until: Sequence[str]
) -> None:
    elsewhere = home.root != Home.location()  # asked now, since running the job sets the variable
    try:
        changed = bring_up_to_date(home, overrides, until, add, forget)
    except NoInputsError as error:
        if not forget:
            raise
        say(f"Forgotten, and the tables are empty. {error}")
        return
    if not changed:
        say("Nothing has changed since the last run.")
    print_summary(Results.published(home), elsewhere)


def bring_up_to_date(
    home: Home,
    overrides: Mapping[str, Any],
    until: Sequence[str] = (),
    add: Sequence[Path] = (),
    forget: Sequence[Path] = (),
) -> bool:
    """Materialize those assets with all that they need, or else everything, and say whether that took a run."""
    # Refuse what is wrong before making a home or waiting for one.
    _selection(Run(home, home.settings(), [overrides]), until)
    revised_paths(home, add, forget)
    with home.create().exclusively():
        before, paths = remembered(home), revised_paths(home, add, forget)
        list_inputs(home, paths)  # a remembered path that is missing must change nothing
        remember(home, paths)  # before the run, so that the next one resumes it after a kill
        work = Run(home, home.settings(), [overrides])
        if would_change_nothing(work, assets := _selection(work, until)):
            home.pieces.remove_attempts()
            return False

        from fingerprint_dag.pipeline.execute import execute
        from fingerprint_dag.pipeline.launch import RunFailedError

        try:
            execute(work, overrides, assets)
        except RunFailedError as error:
            if any(failure.step in (SOURCE_FILES, "trajectories") for failure in error.failures):
                remember(home, set(before) & set(paths))
            raise _explained(home, error) from None
    return True


def _selection(work: Run, until: Sequence[str]) -> list[str] | None:
    for name in until:
        if name not in work.graph:
            raise UsageError(f"There is no asset {name!r}. The assets are {', '.join(work.graph)}.")
    for name in work.settings.models:
        if name not in (known := work.graph.in_group("classifiers")):
            raise UsageError(f"Bad setting: models names {name!r}. The models are {', '.join(known)}.")
    return work.graph.with_upstream([*until, "quality"]) if until else None


def _explained(home: Home, error: "RunFailedError") -> FingerprintError:
    first, kinds = error.failures[0], {failure.kind for failure in error.failures}
    advice = [
        f"It is an input from an earlier run. To drop it: {forget_command(path)}."
        for path in (home.root / name for name in remembered(home))
        if first.step == SOURCE_FILES and first.message.startswith(tuple(f"{path}{end}" for end in (":", " ", os.sep)))
    ]
    kind = next((each for each in (NoInputsError, UsageError) if kinds == {each.__name__}), FingerprintError)
    return kind("\n".join([str(error), *advice]))
