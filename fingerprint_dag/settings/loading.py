"""Settings as users write them: `settings.toml`, and `key=value` on top of it."""

import difflib
import tomllib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from fingerprint_dag.errors import UsageError
from fingerprint_dag.settings import Settings

RETIRED = {"promotion_margin"}  # a settings.toml written for an earlier release may have these


def read_settings_file(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {}
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise UsageError(f"{path} is not valid UTF-8 TOML: {error}. Correct it and try again.") from error
    return {name: value for name, value in values.items() if name not in RETIRED}


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """The values of `--set key=value`. Values are TOML, but text needs no quotes and a list no brackets."""
    values: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise UsageError(f"--set takes key=value, not {assignment!r}.")
        name, _, entry = key.partition(".")
        _check_names([name])
        if entry:
            if not isinstance(table := values.get(name, {}), dict):
                raise UsageError(f"--set gives {name} both a single value and the entry {entry!r}. Drop one of them.")
            values[name] = {**table, entry: text}
        else:
            values[name] = _first_valid(name, text)
    # In settings.toml a relative path starts at the home, and on a command line where the user is.
    if isinstance(values.get("extensions"), list):
        values["extensions"] = [_from_here(each) for each in values["extensions"]]
    if values.get("ratings_file"):
        values["ratings_file"] = _from_here(values["ratings_file"])
    return values


def _from_here(name: str) -> str:
    return str(path.resolve()) if (path := Path(name).expanduser()).is_file() else name


def _first_valid(name: str, text: str) -> Any:
    readings: list[Any] = [None, []] if text.lower() in ("", "none") else []
    with suppress(tomllib.TOMLDecodeError):
        readings.append(tomllib.loads(f"value = {text}")["value"])
    annotation: Any = Settings.model_fields[name].annotation
    adapter = TypeAdapter(annotation)
    for reading in [*readings, text, [item.strip() for item in text.split(",") if item.strip()]]:
        try:
            return adapter.validate_python(reading)
        except ValidationError:
            continue
    return text


def build_settings(*layers: Mapping[str, Any]) -> Settings:
    """Settings from layers of values, the later over the earlier. Tables such as `column_map` are merged."""
    values: dict[str, Any] = {}
    for layer in layers:
        _check_names(layer)
        for name, value in layer.items():
            merged = value and isinstance(value, dict) and isinstance(values.get(name), dict)
            values[name] = values[name] | value if merged else value
    try:
        return Settings(**values)
    except ValidationError as error:
        faults = [
            f"{'.'.join(map(str, fault['loc']))}={fault['input']!r}: {fault['msg']}" if fault["loc"] else fault["msg"]
            for fault in error.errors()
        ]
        raise UsageError(f"Bad setting: {'; '.join(faults).replace('Value error, ', '')}.") from error


def _check_names(names: Iterable[str]) -> None:
    for name in names:
        if name not in Settings.model_fields:
            close = difflib.get_close_matches(name.lower(), Settings.model_fields, n=1)
            hint = f"Did you mean {close[0]}?" if close else "`fingerprint settings` lists them."
            raise UsageError(f"There is no setting {name!r}. {hint}")
