"""Errors meant for users: shown as one message, with no traceback."""


class FingerprintError(Exception):
    """Says what is wrong, where, and what to do about it."""


class UsageError(FingerprintError):
    """The command or a setting is wrong, rather than the data."""


class InputError(FingerprintError):
    """A file cannot be read, or files cannot be used together."""


class TooLittleDataError(FingerprintError):
    """The data is readable, but a model cannot be fitted to it."""
