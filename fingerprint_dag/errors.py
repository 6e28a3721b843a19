"""Errors meant for users: shown as one message, with no traceback."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

NONE_SELECTED = "No vehicle in these rows is selected. Check the settings for site, time, lane and class."


class FingerprintError(Exception):
    """Says what is wrong, where, and what to do about it."""


class UsageError(FingerprintError):
    """The command or a setting is wrong, rather than the data."""


class InputError(FingerprintError):
    """A file cannot be read, or files cannot be used together."""


class RefusedContentError(InputError):
    """Reading the same bytes with the same settings would fail again."""


class SideFileError(RefusedContentError):
    """The file holds no trajectories, as the notes, indexes and other sensors' logs beside them do."""


class NoInputsError(InputError):
    """A home that once had inputs has none left."""


class NotMadeError(FingerprintError):
    """Says why an optional asset, such as a classifier, is left out. The run goes on without it."""


class TooLittleDataError(NotMadeError):
    """The data is readable, but a model cannot be fitted to it."""


class TrackingError(FingerprintError):
    """MLflow refuses, fails or does not answer."""


class NewerFormatError(FingerprintError):
    """A home or a saved model was written by a later release."""


@contextmanager
def unless_damaged(file: Path, advice: str) -> Iterator[None]:
    """Around the parsing of a file that only we write."""
    try:
        yield
    except (ValueError, KeyError, TypeError) as error:
        raise FingerprintError(f"{file} is damaged. {advice}") from error


@contextmanager
def unless_database_fails(folder: Path, holds: str) -> Iterator[None]:
    """Around the use of the SQLite files in a folder, by whatever library."""
    try:
        yield
    except Exception as error:
        if not (cause := caused_by(error, sqlite3.Error)) or isinstance(error, FingerprintError):
            raise
        advice = f"Restore that folder from a backup, or move it away: only {holds} is lost, and no table."
        if re.search("full|I/O|readonly|unable to open|locked", str(cause)):
            advice = "Check that the disk has room and may be written to, and run again."
        raise FingerprintError(f"A database in {folder} cannot be used: {cause}. {advice}") from None


def caused_by(error: BaseException | None, kind: type[BaseException]) -> BaseException | None:
    """The error itself or the one that led to it, if any is of this kind."""
    while error and not isinstance(error, kind):
        error = error.__cause__ or error.__context__
    return error


def exit_status(error: FingerprintError | OSError) -> int:
    return 2 if isinstance(error, UsageError) else 1


def describe(error: FingerprintError | OSError) -> str:
    if isinstance(error, FingerprintError):
        return re.sub(r"(?<=://)[^/\s]*@", "", str(error))  # an address may hold a password
    where = f": {error.filename}" if error.filename else ""
    full = "No space left" in str(error)
    advice = " Free some space and run again; earlier results and finished work are kept." if full else ""
    return f"{error.strerror or error}{where}.{advice}"
