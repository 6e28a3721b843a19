"""`stored_asset`: one function declares an asset, and all else follows from it. Importing this imports no Dagster."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from fingerprint_dag.settings import Settings
from fingerprint_dag.settings.group import Group
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.pieces import Facts, Piece, digest
from fingerprint_dag.store.plan import Plan

if TYPE_CHECKING:
    from fingerprint_dag.tracking.tracker import TrackedRun

SOURCE_FILES = "source_files"
# The arguments that are no dependency. `folder` is where the function may write files of its own.
CONTEXT_ARGUMENTS = ("settings", "home", "plan", "folder", "mlflow_run")
UNIQUE_KEYS = "unique_keys"
WAS_MADE = "was_made"


@dataclass(frozen=True)
class Contents:
    """What a function returns where one table is not all."""

    tables: Mapping[str, pl.DataFrame] = field(default_factory=dict)  # the one of the asset's name is exported
    facts: Facts = field(default_factory=dict)  # Dagster shows those under "shown"
    counts: Mapping[str, int] = field(default_factory=dict)  # Dagster shows their sums over the recordings
    checks: Mapping[str, bool] = field(default_factory=dict)
    warnings: Mapping[str, str | None] = field(default_factory=dict)  # what is wrong, if anything
    preview: pl.DataFrame | None = None  # where the table's first rows would not do


@dataclass(frozen=True)
class StoredAsset:
    function: Callable[..., pl.DataFrame | Contents]
    name: str
    description: str
    group: str
    code_version: str
    settings: Sequence[type[Group] | str]
    per_recording: bool
    partitioned: bool
    is_table: bool
    key: Sequence[str]
    checks: Mapping[str, str]
    warnings: Mapping[str, str]
    optional: bool
    cached: bool
    also: Callable[[Plan], Any] | None
    reads: Callable[[Home, Plan], Sequence[Path]] | None
    log: Callable[[Piece, "TrackedRun"], None] | None

    @property
    def arguments(self) -> dict[str, Any]:
        """Each argument's name, and its annotation."""
        return {name: each.annotation for name, each in inspect.signature(self.function).parameters.items()}

    def settings_in(self, settings: Settings) -> dict[str, Any]:
        names = [name for each in self.settings for name in ([each] if isinstance(each, str) else each.model_fields)]
        return settings.model_dump(include=set(names))


def stored_asset(
    *,
    group: str = "extensions",
    code_version: str | None = None,
    settings: Sequence[type[Group] | str] = (),
    per_recording: bool = False,
    partitioned: bool = False,
    is_table: bool = True,
    key: Sequence[str] = (),
    checks: Mapping[str, str] | None = None,
    warnings: Mapping[str, str] | None = None,
    optional: bool = False,
    cached: bool = True,
    also: Callable[[Plan], Any] | None = None,
    reads: Callable[[Home, Plan], Sequence[Path]] | None = None,
    log: Callable[[Piece, "TrackedRun"], None] | None = None,
    name: str | None = None,
    description: str | None = None,
) -> Callable[[Callable[..., pl.DataFrame | Contents]], StoredAsset]:
    """Declare an asset that is stored in the home, and made again only when something that it depends on changes.

    An argument that names an asset is a dependency, and its annotation says in what form it comes (see `inputs.py`).
    One that names a group gets that group's pieces by name. CONTEXT_ARGUMENTS lists the others.

    Args:
        code_version: Raise it when the function's results change. By default, a digest of the function's file.
        settings: The groups of settings, or single names, that the function reads.
        per_recording: Call the function for each recording, and store each result apart.
        partitioned: Show it in Dagster by partition of the vehicles.
        is_table: It has a table of its own name, which can be exported.
        key: Columns whose values no two rows share. A blocking check makes sure.
        checks: The name and description of each blocking check in the returned `Contents`.
        warnings: The same for checks that block nothing.
        optional: The function may raise `NotMadeError`. What is downstream then finds the reason in `Piece.absence`.
        cached: False for a function that acts outside the home, and must be called by every run.
        also: Whatever else of the plan the results depend on.
        reads: Other files that the results depend on. The sensor watches them.
        log: Writes the finished piece to its MLflow run, and again if that run is deleted.
    """

    def declare(function: Callable[..., pl.DataFrame | Contents]) -> StoredAsset:
        return StoredAsset(
            function=function,
            name=name or function.__name__,
            description=description or inspect.getdoc(function) or "",
            group=group,
            code_version=code_version or digest(Path(inspect.getfile(function)).read_bytes().hex())[:8],
            settings=settings,
            per_recording=per_recording,
            partitioned=partitioned,
            is_table=is_table,
            key=key,
            checks=({UNIQUE_KEYS: "No two rows share a key."} if key else {}) | dict(checks or {}),
            warnings=({WAS_MADE: "It was asked for, and the data sufficed."} if optional else {})
            | dict(warnings or {}),
            optional=optional,
            cached=cached,
            also=also,
            reads=reads,
            log=log,
        )

    return declare
