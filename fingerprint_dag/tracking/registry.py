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
from fingerprint_dag.tracking.tracker import HOME_TAG, PIECE_TAG, Tracker, open_tracker, tolerating


@dataclass(frozen=True)
class Registration:
    version: str
    champion: str | None
    decision: str


def register(tracker: Tracker, piece: str, description: str, simulated: bool, one_off: bool) -> Registration:
    """Add the piece's logged model as a version, and decide on it. Repeating this, also after a kill, adds nothing."""
    client = tracker.client
    with tolerating("RESOURCE_ALREADY_EXISTS"):
        client.create_registered_model(REGISTERED_MODEL, description="Raw trajectory rows in, driver profiles out.")
    champion, versions = current_champion(tracker), own_versions(tracker)
    if (run_id := tracker.finished_run(piece)) is None:
        raise FingerprintError("The profiler's MLflow run is gone. Materialize saved_model too, which logs it again.")
    if (version := next((each for each in versions if each.run_id == run_id), None)) is None:
        tags = {HOME_TAG: tracker.home.id, PIECE_TAG: piece, "simulated": str(simulated).lower()}
        source = f"{client.get_run(run_id).info.artifact_uri}/{MODEL_ARTIFACT}"
        version = client.create_model_version(REGISTERED_MODEL, source, run_id, tags=tags, description=description)

    # The tag `accepted` is on the version that the alias was last left at, and on none that is newer.
    earlier = [each for each in versions if each.version != version.version or "decision" in each.tags]
    expected = [*earlier[:1], *(each for each in earlier if "accepted" in each.tags)][:2]
    by_hand = champion is not None and champion.version not in [each.version for each in expected]
    if champion and champion.version == version.version:
        decision = version.tags.get("decision", "promoted")
        decision = decision if decision.startswith("promoted") else "promoted: by hand"
    else:
        promoted, reason = _decide(version, champion, one_off, by_hand)
        decision = f"{'promoted' if promoted else 'not promoted'}: {reason}"
        if promoted:
            client.set_registered_model_alias(REGISTERED_MODEL, CHAMPION, str(version.version))
            champion, by_hand = version, False
    if champion and not by_hand and champion.tags.get(HOME_TAG) == tracker.home.id:
        client.set_model_version_tag(REGISTERED_MODEL, str(champion.version), "accepted", "true")
        for newer in (
            each for each in versions if "accepted" in each.tags and int(each.version) > int(champion.version)
        ):
            client.delete_model_version_tag(REGISTERED_MODEL, str(newer.version), "accepted")
    client.set_model_version_tag(REGISTERED_MODEL, str(version.version), "decision", decision)
    return Registration(str(version.version), str(champion.version) if champion else None, decision)


def _decide(version: ModelVersion, champion: ModelVersion | None, one_off: bool, by_hand: bool) -> tuple[bool, str]:
    """Whether the version becomes champion, and why. How well its transformer imitates the label has no say."""
    if champion is None:
        return True, "there was no champion"
    incumbent, was_simulated = f"version {champion.version}", champion.tags.get("simulated") == "true"
    if champion.tags.get(HOME_TAG) != version.tags[HOME_TAG]:
        return False, f"the champion, {incumbent}, belongs to another home"
    if by_hand:
        return False, f"{incumbent} was made champion by hand; move the alias to the newest version to resume"
    if was_simulated != (version.tags["simulated"] == "true"):
        return was_simulated, f"{incumbent if was_simulated else 'it'} is from simulated data"
    if one_off:
        return False, "it was made with one-off settings; put them in settings.toml to promote"
    return True, "it is from the home's present inputs and settings"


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
        f"{home.root} has no {CHAMPION} yet. Train one with `fingerprint run`, or give --model FOLDER."
    )


def own_versions(tracker: Tracker) -> list[ModelVersion]:
    """This home's versions, newest first."""
    query = f"name = '{REGISTERED_MODEL}' AND tags.`{HOME_TAG}` = '{tracker.home.id}'"
    return list(tracker.client.search_model_versions(query, order_by=["version_number DESC"]))
