"""Settings as keyword arguments that complete: a notebook reads the signature, and an editor reads `keywords.py`."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from fingerprint_dag.settings import Settings

Function = TypeVar("Function", bound=Callable[..., Any])


def takes_settings(function: Function) -> Function:
    """Spell out the function's `**settings` in its signature, each with its default."""
    signature = inspect.signature(function)
    own = [each for each in signature.parameters.values() if each.kind is not each.VAR_KEYWORD]
    settings = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=field.get_default(call_default_factory=True))
        for name, field in Settings.model_fields.items()
    ]
    function.__signature__ = signature.replace(parameters=[*own, *settings])  # type: ignore[attr-defined]
    return function
