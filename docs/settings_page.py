"""Prints settings.md from the definitions of the settings: `make docs`."""

import json
import typing

from pydantic.fields import FieldInfo

from fingerprint_dag.settings import Settings

OPENING = """# Settings

Put a setting in the home's `settings.toml`, or give it to one command with `--set`, to one run in
[Dagster's launchpad](operation.md#the-uis), or to an [API](python.md) call as a keyword.

```toml
vehicle_classes = ["car", "truck"]
folds = 10
```

```sh
fingerprint run --until labels --set lanes=1,2 --set start_time=07:55
fingerprint settings    # every setting, with its value in this home
```

`--set` takes a TOML value, but text needs no quotes and a list no brackets; `none` empties a setting. A change redoes
only the assets that depend on its group below, and those after them. An unknown name or a bad value is refused.
"""


def page() -> str:
    lines = [OPENING]
    for group in reversed(Settings.__bases__):
        lines += [f"## {group.__name__.removesuffix('Settings')}", "", str(group.__doc__), ""]
        lines += ["| setting | default | meaning |", "|---|---|---|"]
        lines += [_row(name, field) for name, field in group.model_fields.items()]
        lines.append("")
    return "\n".join(lines)


def _row(name: str, field: FieldInfo) -> str:
    default = "" if field.default is None else f"`{json.dumps(field.default)}`"
    choices = f" Values: {', '.join(f'`{each}`' for each in found)}." if (found := _choices(field.annotation)) else ""
    return f"| `{name}` | {default} | {' '.join(field.description.split())}{choices} |"


def _choices(annotation: object) -> list[str]:
    arguments = typing.get_args(annotation)
    if typing.get_origin(annotation) is typing.Literal:
        return list(arguments)
    return [choice for argument in arguments for choice in _choices(argument)]


if __name__ == "__main__":
    print(page(), end="")
