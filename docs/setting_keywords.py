"""Prints fingerprint_dag/api/keywords.py from the definitions of the settings: `make docs`."""

import types
import typing
from typing import Any

from fingerprint_dag.settings import Settings

OPENING = '''"""The settings as typed keywords, for editors. `make docs` writes this file from `Settings`."""

from typing import Literal, TypedDict


class SettingKeywords(TypedDict, total=False):
'''


def keywords_module() -> str:
    fields = sorted(Settings.model_fields.items())
    return OPENING + "".join(f"    {name}: {_spelled(field.annotation)}\n" for name, field in fields)


def _spelled(annotation: Any) -> str:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Annotated:
        return _spelled(arguments[0])
    if origin is typing.Literal:
        text = f"Literal[{', '.join(map(repr, arguments))}]".replace("'", '"')
        return text if len(text) < 70 else "str"  # a longer one would not fit on its line
    if origin in (typing.Union, types.UnionType):
        return " | ".join(map(_spelled, arguments))
    if origin:
        return f"{origin.__name__}[{', '.join(map(_spelled, arguments))}]"
    return "None" if annotation is type(None) else annotation.__name__


if __name__ == "__main__":
    print(keywords_module(), end="")
