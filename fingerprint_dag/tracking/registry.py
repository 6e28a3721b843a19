"""The registered model and its champion."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from mlflow.entities.model_registry import ModelVersion

from fingerprint_dag.errors import FingerprintError
from fingerprint_dag.store.home import Home
from fingerprint_dag.tracking.location import CHAMPION, MODEL_ARTIFACT, PROFILER_IN_MODEL, REGISTERED_MODEL
from fingerprint_dag.tracking.promotion import Contender, decide
from fingerprint_dag.tracking.tracker import HOME_TAG, PIECE_TAG, Tracker, open_tracker, tolerating


@dataclass(frozen=True)
class Registration:
    version: str
    champion: str | None
    decision: str


def register(
    tracker: Tracker, piece: str, *, f1: float | None, simulated: bool, one_off: bool, margin: float
) -> Registration:
    """Add the piece's logged model as a version, and decide on it. Repeating this, also after a kill, adds nothing."""
    client = tracker.client
    with tolerating("RESOURCE_ALREADY_EXISTS"):
        client.create_registered_model(REGISTERED_MODEL, description="Raw trajectory rows in, driver profiles out.")
    champion = current_champion(tracker)
    versions = _own_versions(tracker)
    if (run_id := tracker.finished_run(piece)) is None:
        raise FingerprintError("The profiler's MLflow run is gone. Materialize saved_model too, which logs it again.")
    version = next((v for v in (champion, *versions[:1]) if v and v.run_id == run_id), None)
    if version is None:
        tags = {HOME_TAG: tracker.home.id, PIECE_TAG: piece, "simulated": str(simulated).lower()}
        tags |= {} if f1 is None else {"f1": repr(f1)}
        source = f"{client.get_run(run_id).info.artifact_uri}/{MODEL_ARTIFACT}"
        version = client.create_model_version(REGISTERED_MODEL, source, run_id, tags=tags)

    def record(of: ModelVersion, key: str, value: str) -> None:
        client.set_model_version_tag(REGISTERED_MODEL, str(of.version), key, value)

    earlier = [v for v in versions if v.version != version.version or "decision" in v.tags]
    if champion and earlier and champion.version == earlier[0].version:
        record(champion, "accepted", "true")  # moving the alias to the newest version is no veto on later ones
        earlier[0].tags["accepted"] = "true"
    if champion and champion.version == version.version:
        decision = version.tags.get("decision", "promoted")
        decision = decision if decision.startswith("promoted") else "promoted: by hand"
        record(version, "accepted", "true")
    else:
        accepted = next((v for v in earlier if "accepted" in v.tags), None)
        outcome = decide(
            _contender(version),
            _contender(champion) if champion else None,
            one_off=one_off,
            chosen_by_hand=champion is not None and (accepted is None or accepted.version != champion.version),
            margin=margin,
        )
        decision = f"{'promoted' if outcome.promoted else 'not promoted'}: {outcome.reason}"
        if outcome.promoted:
            client.set_registered_model_alias(REGISTERED_MODEL, CHAMPION, str(version.version))
            record(version, "accepted", "true")
            champion = version
    record(version, "decision", decision)
    return Registration(str(version.version), str(champion.version) if champion else None, decision)


def current_champion(tracker: Tracker) -> ModelVersion | None:
    with tolerating("RESOURCE_DOES_NOT_EXIST"):
        if version := tracker.client.get_registered_model(REGISTERED_MODEL).aliases.get(CHAMPION):
            return tracker.client.get_model_version(REGISTERED_MODEL, str(version))
    return None


@contextmanager
def champion_folder(home: Home, server: str | None) -> Iterator[tuple[Path, str]]:
    """A copy of the champion's profiler, and its name. It is settings and weights: no code from the registry is run."""
    if server or home.mlflow.exists():
        with open_tracker(home, server) as tracker, TemporaryDirectory() as folder:
            if champion := current_champion(tracker):
                if not champion.run_id:
                    raise FingerprintError(
                        f"The {CHAMPION} comes from no run. Move that alias, or give --model FOLDER."
                    )
                copy = tracker.client.download_artifacts(
                    champion.run_id, f"{MODEL_ARTIFACT}/{PROFILER_IN_MODEL}", folder
                )
                yield Path(copy), f"{REGISTERED_MODEL} version {champion.version}"
                return
    raise FingerprintError(
        f"{home.root} has no {CHAMPION} yet. Train one with `fingerprint run` (a run with --set does not promote its "
        "model), set that alias on a version in MLflow, or give --model FOLDER."
    )


def _own_versions(tracker: Tracker) -> list[ModelVersion]:
    """This home's versions, newest first."""
    query = f"name = '{REGISTERED_MODEL}' AND tags.`{HOME_TAG}` = '{tracker.home.id}'"
    return list(tracker.client.search_model_versions(query, order_by=["version_number DESC"]))


def _contender(version: ModelVersion) -> Contender:
    tags = version.tags
    f1 = float(tags["f1"]) if "f1" in tags else None
    return Contender(str(version.version), tags.get(HOME_TAG), f1, tags.get("simulated") == "true")
