"""Writes that a kill or a full disk cannot leave half done."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def attempt_path(target: Path) -> Path:
    """A hidden name beside the target, unique to this attempt."""
    return target.with_name(f".{uuid.uuid4().hex}.tmp")


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """A path to write to, which takes the target's place if the block succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    attempt = attempt_path(target)
    try:
        yield attempt
        attempt.replace(target)
    finally:
        attempt.unlink(missing_ok=True)


def replace_text(target: Path, text: str) -> None:
    with replacing(target) as attempt:
        attempt.write_text(text, encoding="utf-8")
