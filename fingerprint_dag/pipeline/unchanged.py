"""Whether the published results still follow the home's inputs and settings. This imports no Dagster."""

from collections.abc import Collection

from fingerprint_dag.errors import InputError
from fingerprint_dag.pipeline.planning import same_inputs
from fingerprint_dag.pipeline.run import Run
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.inputs import list_inputs
from fingerprint_dag.store.manifest import Publication, latest_publication, publish, restore_report
from fingerprint_dag.store.parsed import source_piece
from fingerprint_dag.store.pieces import digest
from fingerprint_dag.store.results import Results
from fingerprint_dag.tracking.location import database_digest


def would_change_nothing(run: Run, assets: Collection[str] | None) -> bool:
    """Whether a run of these assets, or of all, can be left out. Needs the home's lock."""
    home, latest = run.home, latest_publication(run.home)
    if latest is None or not latest.plan.recordings or (run.graph.extensions and assets is None):
        return False  # what an extension's plain assets depend on cannot be known
    if (inputs := same_inputs(home, run.stamps, latest.plan)) is None:
        return False
    run.inputs = inputs
    readable = [source.input for source in latest.plan.sources if not source.problem]
    if not all(home.pieces.has(source_piece(file, run.settings)) for file in readable):
        return False
    names, current = set(assets or run.graph), run.current()
    if not names <= set(current) <= set(latest.pieces) or not _is_in_mlflow(run, latest, names):
        return False
    if len(current) == len(latest.pieces):  # notes touched files, so that they are not read again
        publish(home, latest.model_copy(update={"plan": run.plan}))
    restore_report(home)
    return True


def _is_in_mlflow(run: Run, latest: Publication, names: Collection[str]) -> bool:
    """Whether its runs are still there, and the champion is the one that was last seen."""
    logged = [name for name in names if run.graph[name].log and run.results.piece(name).holds_anything]
    if not logged or (not run.server and latest.mlflow_digest and latest.mlflow_digest == database_digest(run.home)):
        return True
    from fingerprint_dag.tracking.registry import current_champion
    from fingerprint_dag.tracking.tracker import open_tracker

    with open_tracker(run.home, run.server) as tracker:
        if "champion" in names:
            champion = current_champion(tracker)
            if (champion and str(champion.version)) != run.results.piece("champion").facts["champion"]:
                return False
        return all(tracker.finished_run(run.results.pieces[name][0]) for name in logged)


def why_outdated(home: Home, asset: str) -> str | None:
    """It reads no input unless that was touched, and loads no extension."""
    results = Results.published(home, asset)
    if results.outdated:
        return "a later run, on other inputs or settings, did not make it again"
    if results.plan.code and results.plan.home_settings != digest(home.settings().model_dump()):
        return "settings.toml has changed since"
    try:
        stamps = list_inputs(home)
    except InputError:
        return "an input is missing"
    if (stamps or not results.plan.uses_sample) and same_inputs(home, stamps, results.plan) is None:
        return "the inputs have changed since"
    return None
