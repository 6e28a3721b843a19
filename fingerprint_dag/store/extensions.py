"""The user's own Python files and modules. Only the `extensions` setting loads them, never a saved model."""

import sys
from collections.abc import Iterable
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from traceback import extract_tb
from types import ModuleType

from fingerprint_dag.errors import UsageError
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.pieces import digest


def import_extensions(home: Home, names: Iterable[str]) -> list[ModuleType]:
    modules = []
    for name in names:
        file = home.root / Path(name).expanduser()
        try:
            modules.append(_import_file(file) if file.suffix == ".py" else import_module(name))
        except Exception as error:
            lines = [frame.lineno for frame in extract_tb(error.__traceback__) if frame.filename == str(file)]
            where = f" at line {lines[-1]}" if lines else ""
            raise UsageError(f"The extension {name} cannot be loaded{where}: {type(error).__name__}: {error}") from None
    return modules


def _import_file(file: Path) -> ModuleType:
    name = f"extension_{digest(str(file), file.read_bytes().hex())}"  # so that an edited file is imported anew
    if name not in sys.modules:
        spec = spec_from_file_location(name, file)
        assert spec is not None
        assert spec.loader is not None
        sys.modules[name] = module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
