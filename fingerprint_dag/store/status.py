"""Which assets are out of date, and why. Nothing here parses an input or runs an extension."""

import json
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from fingerprint_dag.errors import FingerprintError
from fingerprint_dag.settings import Settings
from fingerprint_dag.sources.files import content_digest
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.inputs import SAMPLE_NAME, Stamp, list_inputs, name_of, path_of, stamp_of, with_digests
from fingerprint_dag.store.manifest import Key, Manifest, read_manifest
from fingerprint_dag.store.plan import Plan, deciding_values, settings_digest

SOURCE_FILES = "source_files"


class Reason(NamedTuple):
    text: str
    is_outside: bool = True  # a file, a setting or the code has changed, rather than another asset


def status(
    home: Home, settings: Settings | None = None, keys: Mapping[str, Callable[[Plan], Key]] | None = None
) -> dict[str, Reason | None]:
    """For each asset, why it is out of date, or None.

    Without `settings`, those of settings.toml count, but a run's own stand until that file changes. `keys` gives the
    declared assets, and without it the code is taken to be that which made the published ones.
    """
    manifest, own = read_manifest(home), home.settings()

    @cache
    def own_reason(name: str) -> Reason | None:
        publication, plan = manifest.assets[name], manifest.plan_of(home, name)
        if not (plan and all(map(home.pieces.has, publication.pieces[name]))):
            return Reason(f"the stored files of {name} are damaged")
        wanted = settings or (plan.settings if plan.home_settings == settings_digest(own) else own)
        if name == SOURCE_FILES and (change := _changed_inputs(home, manifest, plan, wanted)):
            return Reason(change)
        if keys and name in keys:
            changes = {"settings": wanted, "one_off": deciding_values(wanted) != deciding_values(own)}
            return _difference(name, publication.key, keys[name](plan.model_copy(update=changes)))
        values = wanted.model_dump(mode="json", include=set(publication.key.settings))
        files = file_digests(home, (home.root / file for file in publication.key.files))
        return _difference(
            name, publication.key, publication.key.model_copy(update={"settings": values, "files": files})
        )

    def reason(name: str) -> Reason | None:
        if name not in manifest.assets:
            return Reason("no run has made it", is_outside=False)
        used = {each: pieces for each, pieces in manifest.assets[name].pieces.items() if each in manifest.assets}
        changed = (each for each, pieces in used.items() if pieces != manifest.assets[each].pieces[each])
        later = (Reason(f"{each} has been made again since, with other results", is_outside=False) for each in changed)
        return next(filter(None, map(own_reason, used)), None) or next(later, None)

    return {name: reason(name) for name in keys or manifest.assets}


def _difference(asset: str, made: Key, now: Key) -> Reason | None:
    if made.code_version != now.code_version:
        return Reason(f"the code of {asset} has changed")
    for name, value in now.settings.items():
        if value != (before := made.settings.get(name, value)):
            return Reason(f"{asset} was made with {name} = {json.dumps(before)}, which is now {json.dumps(value)}")
    if files := sorted(made.files.items() ^ now.files.items(), key=str):
        return Reason(f"{Path(files[0][0]).name} has changed")
    return None if made.also == now.also else Reason(f"a setting or an input that {asset} depends on has changed")


def _changed_inputs(home: Home, manifest: Manifest, plan: Plan, settings: Settings) -> str | None:
    try:
        stamps = current_stamps(home, manifest, settings)
    except FingerprintError:
        return "an input is missing"
    known = [source.input for source in plan.sources]
    # A problem may have been that the file was touched while it was read.
    is_same = (
        {name: stamp.sizes for name, stamp in stamps.items()} == {file.name: file.stamp.sizes for file in known}
        and all(
            each.input.stamp == stamps[each.input.name] for each in plan.sources if each.problem and not each.refused
        )
        and [file.digests for file in with_digests(home, stamps, known)] == [file.digests for file in known]
    )
    return None if is_same else "the inputs have changed"


def current_stamps(home: Home, manifest: Manifest, settings: Settings) -> dict[str, Stamp]:
    """The home's inputs, or the sample if it has never had tables of any."""
    if not (stamps := list_inputs(home, settings)) and not has_own_tables(home, manifest):
        return {SAMPLE_NAME: stamp_of(path_of(home, SAMPLE_NAME))}
    return stamps


def has_own_tables(home: Home, manifest: Manifest) -> bool:
    plan = manifest.plan_of(home, "trajectories")
    return home.erased_file.exists() or ("trajectories" in manifest.assets and not (plan and plan.uses_sample))


def file_digests(home: Home, files: Iterable[Path]) -> dict[str, str | None]:
    return {name_of(home, file): content_digest(file) if file.is_file() else None for file in files}
