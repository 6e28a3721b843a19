"""Errors meant for users: shown as one message, with no traceback."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class FingerprintError(Exception):
    """Says what is wrong, where, and what to do about it."""


class UsageError(FingerprintError):
    """The command or a setting is wrong, rather than the data."""


class InputError(FingerprintError):
    """A file cannot be read, or files cannot be used together."""


class RefusedContentError(InputError):
    """Reading the same bytes with the same settings would fail again."""


class NoInputsError(InputError):
    """A home that once had inputs has none left."""


class NotMadeError(FingerprintError):
    """Says why an optional asset, such as a classifier, is left out. The run goes on without it."""


class TooLittleDataError(NotMadeError):
    """The data is readable, but a model cannot be fitted to it."""


class NewerFormatError(FingerprintError):
    """A home or a saved model was written by a later release."""


@contextmanager
def unless_damaged(file: Path, advice: str) -> Iterator[None]:
    """Around the parsing of a file that only we write."""
    try:
        yield
    except (ValueError, KeyError, TypeError) as error:
        raise FingerprintError(f"{file} is damaged. {advice}") from error


def exit_status(error: FingerprintError | OSError) -> int:
    return 2 if isinstance(error, UsageError) else 1


def describe(error: FingerprintError | OSError) -> str:
    if isinstance(error, FingerprintError):
        return str(error)
    where = f": {error.filename}" if error.filename else ""
    full = "No space left" in str(error)
    advice = " Free some space and run again; earlier results and finished work are kept." if full else ""
    return f"{error.strerror or error}{where}.{advice}"
