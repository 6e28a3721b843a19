"""A user's own Python files, and the decorators by which they add features and models (docs/extensions.md).

Only the `extensions` setting loads such a file, never a saved model.
"""

import ast
import hashlib
import inspect
import re
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from traceback import extract_tb
from types import ModuleType
from typing import TYPE_CHECKING, Any, Literal

import polars as pl

from fingerprint_dag.errors import FingerprintError, UsageError

if TYPE_CHECKING:
    from torch import nn

Kind = Literal["feature", "estimator", "encoder"]


@dataclass(frozen=True)
class Requirement:
    """What a saved model records of an extension: enough to name it and know it again, and no way to load it."""

    name: str
    kind: Kind
    file: str  # without its folder
    version: str  # a digest of the function, which ignores layout and comments


@dataclass(frozen=True)
class Extension:
    """A decorated function."""

    function: Callable[..., Any]
    requirement: Requirement
    file_version: str  # a digest of its whole file, on which a home's results depend

    @property
    def name(self) -> str:
        return self.requirement.name

    @property
    def kind(self) -> Kind:
        return self.requirement.kind

    @property
    def description(self) -> str:
        return (inspect.getdoc(self.function) or f"Your own model, from {self.requirement.file}").rstrip(".")

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)


_imported: dict[str, Extension] = {}


def window_feature(function: Callable[[], pl.Expr]) -> Extension:
    """Add an input to every classifier. The function returns an expression from a sub-window's frames to a number.

    >>> @window_feature
    ... def peak_jerk():
    ...     return 10 * pl.col("accel_mps2").diff().abs().max()
    """
    return _declared(function, "feature")


def sklearn_model(function: Callable[[], Any]) -> Extension:
    """Add a classifier. The function returns a new scikit-learn estimator, which gets a row for each segment.

    >>> @sklearn_model
    ... def naive_bayes():
    ...     return GaussianNB()
    """
    return _declared(function, "estimator")


def torch_encoder(function: Callable[[int], "nn.Module"]) -> Extension:
    """Add a network. The function returns a new module that keeps the shape [segments, sub-windows, width].

    >>> @torch_encoder
    ... def perceptron(width):
    ...     return nn.Sequential(nn.Linear(width, width), nn.ReLU())
    """
    return _declared(function, "encoder")


def import_extensions(folder: Path, names: Iterable[str]) -> list[ModuleType]:
    """Run the files or modules that the `extensions` setting names. A relative path starts at the folder."""
    modules = []
    for name in names:
        file = folder / Path(name).expanduser()
        try:
            modules.append(_import_file(file) if file.suffix == ".py" else import_module(name))
        except Exception as error:
            lines = [frame.lineno for frame in extract_tb(error.__traceback__) if frame.filename == str(file)]
            where = f" at line {lines[-1]}" if lines else ""
            raise UsageError(f"The extension {name} cannot be loaded{where}: {type(error).__name__}: {error}") from None
    declared_in(modules)
    return modules


def _import_file(file: Path) -> ModuleType:
    name = f"extension_{_digest(bytes(file) + file.read_bytes())}"  # so that an edited file is imported anew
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


def declared_in(modules: Iterable[ModuleType]) -> list[Extension]:
    """The features and models of these modules. From now on, their names mean them."""
    found: dict[str, Extension] = {}
    for each in (value for module in modules for value in vars(module).values() if isinstance(value, Extension)):
        if found.setdefault(each.name, each) is not each:
            raise UsageError(f"Two extensions define {each.name}. Rename one of them.")
    _imported.update(found)
    return list(found.values())


def imported(name: str) -> Extension | None:
    return _imported.get(name)


def required(requirement: Requirement) -> Extension:
    """The extension that a model was trained with, which the user must have loaded."""
    extension, what = imported(requirement.name), f"{requirement.name} from the extension {requirement.file}"
    if extension is None:
        raise UsageError(
            f"This model needs {what}, and a model never loads code by itself. "
            "If you trust that file, name it in the setting `extensions`, or import it first in Python."
        )
    if extension.requirement.version != requirement.version:
        raise UsageError(
            f"This model was trained with another version of {what}. Restore that version, or train the model again."
        )
    return extension


@contextmanager
def blamed_on(name: str) -> Iterator[None]:
    """Around the use of a feature or a model. If it is a user's, its failure becomes a message that says so."""
    try:
        yield
    except FingerprintError:
        raise
    except Exception as error:
        if (extension := imported(name)) is None:
            raise
        cause = str(error).partition("\n")[0]
        raise UsageError(f"{name} in {extension.requirement.file} failed: {type(error).__name__}: {cause}") from error


def _declared(function: Callable[..., Any], kind: Kind) -> Extension:
    name, file = function.__name__, Path(inspect.getfile(function))
    if not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
        raise UsageError(
            f"{name} cannot name a feature or a model. Use letters, digits and _, and start with a letter."
        )
    source = ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(function))))
    whole = file.read_bytes() if file.is_file() else source.encode()  # a notebook's cell is no file
    _imported[name] = Extension(function, Requirement(name, kind, file.name, _digest(source.encode())), _digest(whole))
    return _imported[name]


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
