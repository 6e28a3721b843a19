"""The limit on old runs in a home's own MLflow store. Experiments, and whatever has an alias, are never dropped."""

import shutil

from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

from fingerprint_dag.tracking.database import artifact_root
from fingerprint_dag.tracking.location import REGISTERED_MODEL
from fingerprint_dag.tracking.tracker import ASSET_TAG, PARENT_TAG, Tracker


def drop_old_runs(tracker: Tracker, asset: str, kept: int) -> None:
    """Delete all but the asset's newest runs, with their files and their versions of our model."""
    client = tracker.client
    for run_id in tracker.run_ids({ASSET_TAG: asset})[kept:]:
        versions = client.search_model_versions(f"run_id = '{run_id}'")
        if any(
            each.name != REGISTERED_MODEL or client.get_model_version(each.name, each.version).aliases
            for each in versions
        ):
            continue
        for version in versions:
            client.delete_model_version(version.name, version.version)
        store = SqlAlchemyStore(tracker.uri, artifact_root(tracker.home))
        for each in (*tracker.run_ids({PARENT_TAG: run_id}), run_id):
            store._hard_delete_run(each)  # Private: the public call only hides a run. `mlflow gc` calls this one.
            shutil.rmtree(tracker.home.mlflow / "artifacts" / each, ignore_errors=True)
