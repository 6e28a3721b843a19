"""`fingerprint run`."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fingerprint_dag.commands.console import say
from fingerprint_dag.commands.summary import print_summary
from fingerprint_dag.engine.run import Run, require_recordings
from fingerprint_dag.errors import FingerprintError, NoInputsError, UsageError
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.inputs import forget_command, list_inputs, remember, remembered, revised_paths
from fingerprint_dag.store.manifest import read_manifest, restore_report
from fingerprint_dag.store.results import Results
from fingerprint_dag.store.status import SOURCE_FILES
from fingerprint_dag.tracking.location import database_digest, server_for

if TYPE_CHECKING:
    from fingerprint_dag.pipeline.execute import RunFailedError


def run(
    home: Home,
    overrides: Mapping[str, Any],
    add: Sequence[Path],
    forget: Sequence[Path],
    until: Sequence[str],
    fleet: bool,
) -> None:
    elsewhere = home.root != Home.location()  # asked now, since running the job sets the variable
    if fleet:
        _land_simulated_fleet(home)
    try:
        changed = bring_up_to_date(home, overrides, until, add, forget)
    except NoInputsError as error:
        if not forget:
            raise
        say(f"Forgotten, and the tables are empty. {error}")
        return
    if not changed:
        say("Nothing has changed since the last run.")
    print_summary(home, until, elsewhere)


def _land_simulated_fleet(home: Home) -> None:
    from fingerprint_dag.sources.sample.fleet import TRUTH_FILE, Fleet

    folder = home.create().landing / "simulated_fleet"
    if not (folder / TRUTH_FILE).exists():  # it is written last
        Fleet().write(folder)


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
    if add or forget:
        revised_paths(home, add, forget)
    with home.create().exclusively():
        work = Run(home, home.settings(), [overrides])
        before, paths = remembered(home), revised_paths(home, add, forget)
        if paths != before:
            list_inputs(home, work.settings, paths)  # a remembered path that is missing must change nothing
            remember(home, paths)  # before the run, so that the next one resumes it after a kill
        if changed := not _would_change_nothing(work, assets := _selection(work, until)):
            from fingerprint_dag.pipeline.execute import RunFailedError, execute

            try:
                execute(work, overrides, assets if work.stamps else None)  # with no inputs, every table is emptied
            except RunFailedError as error:
                steps = {failure.step for failure in error.failures}
                if steps & {SOURCE_FILES, "trajectories"} and not set(paths) <= set(before):
                    remember(home, set(before) & set(paths))
                    if "trajectories" in steps:
                        _publish_earlier_inputs(home)
                raise _explained(home, error) from None
        else:
            home.pieces.remove_attempts()
            restore_report(home)
        require_recordings(Results.published(home))
    return changed


def _publish_earlier_inputs(home: Home) -> None:
    """`source_files` was published with paths that cleaning then refused, which leaves every table out of date."""
    from fingerprint_dag.pipeline.execute import execute

    if earlier := read_manifest(home).plan_of(home, "trajectories"):
        overrides = earlier.settings.model_dump(exclude={"mlflow_uri"})
        with suppress(FingerprintError):  # the first error is the one to tell
            execute(Run(home, home.settings(), [overrides]), overrides, [SOURCE_FILES, "trajectories"])


def _selection(work: Run, until: Sequence[str]) -> list[str] | None:
    for name in until:
        if name not in work.graph:
            raise UsageError(f"There is no asset {name!r}. The assets are {', '.join(work.graph)}.")
    return work.graph.with_upstream([*until, "quality"]) if until else None


def _would_change_nothing(work: Run, assets: Sequence[str] | None) -> bool:
    """Whether a run of these assets, or of all, can be left out. This imports no Dagster."""
    home, manifest = work.home, read_manifest(work.home)
    if not manifest.ended_well or (work.graph.extensions and assets is None):
        return False  # what an extension's plain assets depend on cannot be known
    reasons = work.graph.status(home, work.settings)
    if any(reasons[name] for name in assets or work.graph):
        return False
    results = Results.published(home, SOURCE_FILES)
    if any(source.problem and not source.refused for source in results.plan.sources):
        return False  # it may be readable now
    # MLflow's runs must still be there, and the champion the one that was last seen.
    logged = [name for name in assets or work.graph if work.graph[name].log and results.pieces[name]]
    logged = [name for name in logged if results.piece(name).holds_anything]
    server = server_for(work.settings, results.plan.uses_sample)
    if not logged or (not server and manifest.mlflow_digest and manifest.mlflow_digest == database_digest(home)):
        return True
    from fingerprint_dag.tracking.registry import current_champion
    from fingerprint_dag.tracking.tracker import open_tracker

    with open_tracker(home, server) as tracker:
        if "champion" in (assets or work.graph):
            champion = current_champion(tracker)
            if (champion and str(champion.version)) != results.piece("champion").facts["champion"]:
                return False
        return all(tracker.finished_run(results.pieces[name][0]) for name in logged)


def _explained(home: Home, error: "RunFailedError") -> FingerprintError:
    first, kinds = error.failures[0], {failure.kind for failure in error.failures}
    advice = [
        f"It is an input from an earlier run. To drop it: {forget_command(path)}."
        for path in (home.root / name for name in remembered(home))
        if first.step == SOURCE_FILES and first.message.startswith(tuple(f"{path}{end}" for end in (":", " ", os.sep)))
    ]
    kind = next((each for each in (NoInputsError, UsageError) if kinds == {each.__name__}), FingerprintError)
    return kind("\n".join([str(error), *advice]))
