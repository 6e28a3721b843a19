"""Which files a home is made from: those in `landing/`, and the paths it was told to remember."""

import json
import logging
import os
import shlex
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path

from pydantic import BaseModel

from fingerprint_dag.atomic import replace_text
from fingerprint_dag.errors import InputError, UsageError, unless_damaged
from fingerprint_dag.settings import Settings
from fingerprint_dag.sources.erased import Erased
from fingerprint_dag.sources.files import (
    Listing,
    companion_names,
    companions,
    content_digest,
    find_inputs,
    shared_listing,
)
from fingerprint_dag.store.home import Home

SAMPLE_NAME = "built-in sample (simulated)"

log = logging.getLogger(__name__)


class Stamp(BaseModel, frozen=True):
    """What the file system says of a file and its companions, without reading them."""

    sizes: list[int]
    changed_ns: list[int]  # ctime, which a copy that keeps the old modification time still moves


class Input(BaseModel, frozen=True):
    name: str  # relative to the home where it is inside, so that the home can move
    stamp: Stamp
    digests: list[str]  # of the file, then of its companions; empty if it could not be opened


def remembered(home: Home) -> list[str]:
    file = home.root / "inputs.json"
    with unless_damaged(file, "Delete it, and give your paths to `fingerprint run` again."):
        return list(json.loads(file.read_bytes())) if file.exists() else []


def remember(home: Home, names: Iterable[str]) -> None:
    replace_text(home.root / "inputs.json", json.dumps(sorted(set(names)), indent=1))


def revised_paths(home: Home, add: Sequence[Path], forget: Sequence[Path]) -> list[str]:
    """The remembered paths as they would be after this change."""
    names = set(remembered(home))
    for path in forget:
        if (name := name_of(home, path.resolve())) not in names:
            raise UsageError(f"{path} is not a remembered path. Remembered: {', '.join(sorted(names)) or 'none'}.")
        names.remove(name)
    for path in add:
        if home.root.is_relative_to(path.resolve()):
            raise InputError(f"{path} holds the home itself. Give the data's own folder, or use --home elsewhere.")
        if not (files := find_inputs([path.resolve()] if path.exists() else [path])):
            raise InputError(f"{path} holds no trajectory files. Give a file, or a folder that has some.")
        # What is in landing/ is an input already, and if it were remembered too it could not simply be removed.
        if not set(files) <= set(_landed(home)):
            names.add(name_of(home, path.resolve()))
    return sorted(names)


def _landed(home: Home) -> list[Path]:
    return find_inputs([home.landing]) if home.landing.is_dir() else []


def forget_command(path: Path) -> str:
    return f"`fingerprint run --forget {shlex.quote(str(path))}`"


def name_of(home: Home, path: Path) -> str:
    return str(path).removeprefix(f"{home.root}{os.sep}")


def path_of(home: Home, name: str) -> Path:
    if name == SAMPLE_NAME:
        from fingerprint_dag.sources.sample import SAMPLE

        return SAMPLE
    return home.root / name


def stamp_of(path: Path, listing: Listing = companion_names) -> Stamp:
    try:
        stats = [file.stat() for file in (path, *companions(path, listing))]
    except FileNotFoundError:
        stats = []
    return Stamp(sizes=[stat.st_size for stat in stats], changed_ns=[stat.st_ctime_ns for stat in stats])


def list_inputs(home: Home, settings: Settings, paths: Sequence[str] | None = None) -> dict[str, Stamp]:
    """Every input file by name, from `landing/` and these paths (by default the remembered ones)."""
    roots = [home.root / name for name in (remembered(home) if paths is None else paths)]
    for root in roots:
        if not root.exists():
            raise InputError(
                f"{root} was given to an earlier run and is now missing. "
                f"Put it back, or drop it with {forget_command(root)}."
            )
    files = find_inputs([home.landing, *roots] if home.landing.is_dir() else roots)
    ratings = {*home.ratings_files(settings), *home.ratings_files(home.settings())}
    listing = cache(companion_names)  # once for each folder, even one that files keep landing in
    stamps = {name_of(home, file): stamp_of(file, listing) for file in files if file not in ratings}
    if not (erased := home.erased()).files:
        return stamps
    return {name: stamp for name, stamp in stamps.items() if _file_digest(erased, name, stamp) not in erased.files}


def keep_out(home: Home, files: Sequence[Input]) -> None:
    """These hold only erased people. While they stay as they are, they are no inputs, and nothing names them."""
    erased = home.erased()
    digests = erased.files.union(_file_digest(erased, file.name, file.stamp) for file in files)
    replace_text(home.erased_file, erased.model_copy(update={"files": digests}).model_dump_json())

    def is_theirs(path: str) -> bool:
        found = find_inputs([home.root / path])
        marks = (_file_digest(erased, name_of(home, file), stamp_of(file, listing)) for file in found)
        return bool(found) and all(mark in digests for mark in marks)

    paths, listing = remembered(home), cache(companion_names)
    if theirs := list(filter(is_theirs, paths)):
        log.warning("Given paths that hold only erased people are not remembered: %d.", len(theirs))
        remember(home, set(paths).difference(theirs))


def _file_digest(erased: Erased, name: str, stamp: Stamp) -> str:
    return erased.digest(f"{name} {stamp.sizes} {stamp.changed_ns}")


def with_digests(home: Home, stamps: Mapping[str, Stamp], known: Iterable[Input]) -> list[Input]:
    """The inputs in order of name. A known one is read only if it was touched."""
    same, listing = {file.name: file for file in known if file.stamp == stamps.get(file.name)}, shared_listing()
    return [
        same.get(name) or Input(name=name, stamp=stamps[name], digests=_digests(path_of(home, name), listing))
        for name in sorted(stamps)
    ]


def _digests(path: Path, listing: Listing) -> list[str]:
    try:
        return [content_digest(file) for file in (path, *companions(path, listing))]
    except (OSError, InputError):
        return []
