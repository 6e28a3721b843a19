"""The declared assets, ours and the extensions', and the names of the pieces that a plan calls for."""

import pkgutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from graphlib import CycleError, TopologicalSorter
from importlib import import_module
from types import ModuleType
from typing import Any, Self

from fingerprint_dag.engine import assets as built_in
from fingerprint_dag.engine.assets.classifiers import classifier_assets
from fingerprint_dag.engine.declaration import CONTEXT_ARGUMENTS, StoredAsset
from fingerprint_dag.errors import UsageError
from fingerprint_dag.extensions import declared_in, import_extensions
from fingerprint_dag.settings import Settings
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.manifest import Key
from fingerprint_dag.store.pieces import Piece, digest
from fingerprint_dag.store.plan import Plan
from fingerprint_dag.store.status import SOURCE_FILES, Reason, status


class Graph(Mapping[str, StoredAsset]):
    """The assets by name, each after those that it needs."""

    def __init__(self, assets: Iterable[StoredAsset], extensions: Sequence[ModuleType] = ()) -> None:
        self.extensions = extensions
        self._assets: dict[str, StoredAsset] = {}
        for asset in assets:
            if self._assets.setdefault(asset.name, asset) is not asset:
                raise UsageError(f"Two assets are named {asset.name}. Rename the one in your extension.")
        self.needs = {asset.name: self._needs(asset) for asset in self._assets.values()}
        try:
            self._order = list(TopologicalSorter(self.needs).static_order())
        except CycleError as error:
            raise UsageError(f"These assets need each other: {', '.join(error.args[1])}.") from None

    @classmethod
    def load(cls, home: Home, settings: Settings) -> Self:
        """Settings that name a feature or a model that is not there are refused here, before anything is made."""
        ours = [import_module(f"{built_in.__name__}.{each.name}") for each in pkgutil.iter_modules(built_in.__path__)]
        extensions = import_extensions(home.root, settings.extensions)
        declared = [each for module in (*ours, *extensions) for each in vars(module).values()]
        classifiers = classifier_assets(settings, declared_in(extensions))
        return cls([*(each for each in declared if isinstance(each, StoredAsset)), *classifiers], extensions)

    def __getitem__(self, name: str) -> StoredAsset:
        return self._assets[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._order)

    def __len__(self) -> int:
        return len(self._order)

    @property
    def tables(self) -> list[str]:
        return [name for name, asset in self.items() if asset.is_table]

    @property
    def may_join(self) -> bool:
        """Whether trips may share a table. An extension that opens pieces expects each to hold one recording."""
        return not any(
            annotation in (Piece, list[Piece]) and name in self and self[name].per_shard
            for asset in self.values()
            if asset.is_extension and not asset.per_shard
            for name, annotation in asset.arguments.items()
        )

    def in_group(self, group: str) -> list[str]:
        return [name for name, asset in self._assets.items() if asset.group == group]

    def with_upstream(self, names: Iterable[str]) -> list[str]:
        wanted = set(names)
        for name in reversed(self._order):
            if name in wanted:
                wanted.update(self.needs[name])
        return [name for name in self if name in wanted]

    def status(self, home: Home, settings: Settings | None = None) -> dict[str, Reason | None]:
        return status(home, settings, {name: partial(asset.key_in, home) for name, asset in self.items()})

    def piece_names(self, plan: Plan, keys: Mapping[str, Key]) -> dict[str, list[str]]:
        """Each asset's pieces: one, or one for each shard. With no recordings, only `source_files` has any."""
        names: dict[str, list[str]] = {}
        files = {file: [piece, plan.file_names[file]] for file, piece in plan.source_pieces.items()}
        # Only a shard's own files, so that another's landing redoes nothing.
        sources = [
            digest([[each.model_dump_json(), [files[file] for file, _ in each.parts]] for each in shard])
            for shard in plan.shards
        ]

        def ingredient(need: str, shard: int | None) -> Any:
            if shard is not None and (need == SOURCE_FILES or self[need].is_sharded):
                return (sources if need == SOURCE_FILES else names[need])[shard]
            return names[need]

        for name, asset in self.items():
            key = keys[name]
            common = digest(key.code_version, key.settings, list(key.files.values()), key.also)
            shards = range(len(sources)) if asset.is_sharded else [None] * bool(sources or name == SOURCE_FILES)
            inputs = [{need: ingredient(need, shard) for need in self.needs[name]} for shard in shards]
            names[name] = [f"{name}-{digest(common, each)}" for each in inputs]
        return names

    def _needs(self, asset: StoredAsset) -> list[str]:
        needs = []
        for argument in (name for name in asset.arguments if name not in CONTEXT_ARGUMENTS):
            if not (found := [argument] if argument in self._assets else self.in_group(argument)):
                raise UsageError(f"The asset {asset.name} takes {argument}, but no stored asset has that name.")
            needs += found
        return needs
