"""`stored_asset`: one function declares an asset, and all else follows from it."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, get_type_hints

import polars as pl

from fingerprint_dag.settings import Settings
from fingerprint_dag.settings.group import Group
from fingerprint_dag.settings.operation import OperationSettings
from fingerprint_dag.sources.files import content_digest
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.manifest import Key
from fingerprint_dag.store.pieces import Facts, Piece, digest
from fingerprint_dag.store.plan import Plan
from fingerprint_dag.store.status import file_digests

if TYPE_CHECKING:
    from fingerprint_dag.tracking.tracker import TrackedRun

# The arguments that are no dependency. `folder` is where the function may write files of its own.
CONTEXT_ARGUMENTS = ("settings", "home", "plan", "folder", "mlflow_run", "also")
UNIQUE_KEYS = "unique_keys"
WAS_MADE = "was_made"
KEY_CHECK = {UNIQUE_KEYS: "No two rows share a key."}
MADE_CHECK = {WAS_MADE: "It was asked for, and the data sufficed."}


@dataclass(frozen=True)
class Contents:
    """What a function returns where one table is not all."""

    tables: Mapping[str, pl.DataFrame] = field(default_factory=dict)  # the one of the asset's name is exported
    facts: Facts = field(default_factory=dict)  # Dagster shows those under "shown"
    counts: Mapping[str, int] = field(default_factory=dict)  # Dagster shows their sums over the recordings
    checks: Mapping[str, bool] = field(default_factory=dict)
    warnings: Mapping[str, str | None] = field(default_factory=dict)  # what is wrong, if anything
    preview: pl.DataFrame | None = None  # where the table's first rows would not do


Made = pl.DataFrame | Contents | Iterator[Contents]  # the last gives the parts of a shard


@dataclass(frozen=True, kw_only=True)
class StoredAsset:
    """An asset that is stored in the home, and made again only when something that it depends on changes.

    Use it as the decorator `@stored_asset(...)`. An argument of the function that names an asset is a dependency, and
    its annotation says in what form it comes (see `arguments.py`). One that names a group gets its pieces, by name.

    The function can read only the settings in its key and in the keys upstream. Annotate its argument `settings` with
    a group, or name them in `settings=[...]`. If you do neither, it is made again when any setting changes.
    """

    function: Callable[..., Made] = Contents
    name: str = ""  # by default the function's
    description: str = ""  # by default its docstring
    group: str = "extensions"
    code_version: str = ""  # raise it when the results change; by default a digest of the function's file
    settings: Sequence[type[Group] | str] | None = None  # the groups of settings, or single names, that it reads
    per_recording: bool = False  # the function is called for each recording, and each result is stored apart
    per_shard: bool = False  # the same for each table of recordings, which may hold hundreds of small trips
    in_processes: bool = False  # one of ours whose work is mostly Python: many recordings are shared among processes
    partitioned: bool = False  # Dagster shows it by partition of the vehicles
    is_table: bool = True  # it has a table of its own name, which can be exported
    key: Sequence[str] = ()  # columns whose values no two rows share; a blocking check makes sure
    checks: Mapping[str, str] = field(default_factory=dict)  # each blocking check in its `Contents`, with a description
    warnings: Mapping[str, str] = field(default_factory=dict)  # the same for checks that block nothing
    optional: bool = False  # it may raise `NotMadeError`; what is downstream finds the reason in `Piece.absence`
    cached: bool = True  # False where it acts outside the home, and must be called by every run
    also: Callable[[Plan], Any] | None = None  # whatever else of the plan the results depend on, as JSON
    verify: Callable[[list[Piece]], None] | None = None  # raises where the parts together must not be published
    reads: Callable[[Home, Plan], Sequence[Path]] | None = None  # other files that they depend on; the sensor watches
    log: Callable[[Piece, "TrackedRun"], None] | None = None  # writes the piece to MLflow, and again if that loses it

    def __call__(self, function: Callable[..., Made]) -> Self:
        return replace(
            self,
            function=function,
            name=self.name or function.__name__,
            description=self.description or inspect.getdoc(function) or "",
            code_version=self.code_version or content_digest(Path(inspect.getfile(function)))[:8],
            checks={**(KEY_CHECK if self.key else {}), **self.checks},
            warnings={**(MADE_CHECK if self.optional else {}), **self.warnings},
        )

    @cached_property
    def arguments(self) -> dict[str, Any]:
        """Each argument's name, and its annotation."""
        parameters = inspect.signature(self.function).parameters
        hints = get_type_hints(
            self.function, localns={"TrackedRun": Any}
        )  # that name is imported for type checks alone
        return {name: hints.get(name) for name in parameters}

    @property
    def is_sharded(self) -> bool:
        return self.per_recording or self.per_shard

    @property
    def is_extension(self) -> bool:
        return not self.function.__module__.startswith("fingerprint_dag.")

    @cached_property
    def setting_names(self) -> set[str]:
        declared, annotation = list(self.settings or []), self.arguments.get("settings")
        if annotation is not Settings and isinstance(annotation, type) and issubclass(annotation, Group):
            declared.append(annotation)
        elif self.settings is None and (
            "settings" in self.arguments or (self.is_extension and "plan" in self.arguments)
        ):
            return set(Settings.model_fields).difference(OperationSettings.model_fields)
        return {name for each in declared for name in ([each] if isinstance(each, str) else each.model_fields)}

    def key_in(self, home: Home, plan: Plan) -> Key:
        return Key(
            code_version=self.code_version,
            settings=plan.settings.model_dump(mode="json", include=self.setting_names),
            files=file_digests(home, self.reads(home, plan) if self.reads else []),
            also=self.also and digest(self.also(plan)),
        )


stored_asset = StoredAsset
