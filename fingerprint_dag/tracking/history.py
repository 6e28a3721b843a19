"""Taking runs out of MLflow: the oldest in a home's own store, or all of a home's when somebody is erased."""

import shutil
from functools import partial
from itertools import chain

from mlflow.entities import ViewType
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

from fingerprint_dag.tracking.database import artifact_root
from fingerprint_dag.tracking.location import REGISTERED_MODEL
from fingerprint_dag.tracking.tracker import ASSET_TAG, HOME_TAG, PARENT_TAG, Tracker


def drop_old_runs(tracker: Tracker, asset: str, kept: int) -> None:
    """Delete all but the asset's newest runs, with their files and models. Whatever has an alias stays."""
    client = tracker.client
    for run_id in tracker.run_ids({ASSET_TAG: asset})[kept:]:
        versions = client.search_model_versions(f"run_id = '{run_id}'")
        if any(
            each.name != REGISTERED_MODEL or client.get_model_version(each.name, each.version).aliases
            for each in versions
        ):
            continue
        for each in (*tracker.run_ids({PARENT_TAG: run_id}), run_id):
            _delete_run(tracker, each)


def drop_all_runs(tracker: Tracker) -> None:
    """A server only hides a run, until its owner runs `mlflow gc`. Its files and models go at once."""
    query = f"tags.`{HOME_TAG}` = '{tracker.home.id}'" if tracker.server else ""
    search = partial(tracker.client.search_runs, [tracker.experiment_id], query, ViewType.ALL)
    pages = [search()]
    while pages[-1].token:
        pages.append(search(page_token=pages[-1].token))
    for run in chain(*pages):
        _delete_run(tracker, run.info.run_id)


def _delete_run(tracker: Tracker, run_id: str) -> None:
    client = tracker.client
    for version in client.search_model_versions(f"run_id = '{run_id}'"):
        client.delete_model_version(version.name, version.version)
    if tracker.server:
        get_artifact_repository(client.get_run(run_id).info.artifact_uri, tracker.uri).delete_artifacts()
        client.delete_run(run_id)
        return
    # Private: the public call only hides a run. `mlflow gc` calls this one.
    SqlAlchemyStore(tracker.uri, artifact_root(tracker.home))._hard_delete_run(run_id)
    shutil.rmtree(tracker.home.mlflow / "artifacts" / run_id, ignore_errors=True)
