"""Text as UTF-8 with ordinary line ends, however it was saved."""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import IO, Any

from fingerprint_dag.sources.decoding.containers import HEAD_BYTES, Member
from fingerprint_dag.sources.parts import BadContentError

# What Excel writes as "CSV UTF-8", "Unicode Text" and plain "CSV". Among more, a few accents could not decide.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
NOT_TEXT = "it is not Parquet, xlsx, or text in UTF-8, UTF-16 or Windows-1252. Save it as CSV UTF-8."


def as_utf8(lines: bytes) -> bytes:
    """Whole lines. Any block may hold a file's first accent, so each is looked at."""
    if lines.isascii():
        return lines
    if not (encoding := _encoding(lines)):
        raise BadContentError(NOT_TEXT)
    return lines if encoding == "utf_8" else lines.decode(encoding).encode()


def is_binary(head: bytes) -> bool:
    """Text may have a NUL as padding, but not in its first line, nor beside bytes that no encoding has."""
    return b"\0" in head and (b"\0" in head.partition(b"\n")[0] or not (head.isascii() or _encoding(head)))


def with_plain_lines(member: Member) -> Member:
    """The member as a stream in which the byte LF ends each line, as it does not in UTF-16 or with bare CR."""
    head = member.head(HEAD_BYTES)
    is_wide = not head.isascii() and _encoding(head[:64]) == "utf_16"
    if not is_wide and b"\r" not in head[:-1].replace(b"\r\n", b""):
        return member
    # Latin-1 hands every byte on as it is.
    saved_as, handed_on_as = ("utf_16", "utf_8") if is_wide else ("latin_1", "latin_1")

    @contextmanager
    def recoded() -> Iterator[IO[bytes]]:
        with member.open() as stream:
            yield io.BufferedReader(_Recoded(io.TextIOWrapper(stream, saved_as), handed_on_as))

    return replace(member, open=recoded, packed=True)


def _encoding(text: bytes) -> str | None:
    import charset_normalizer

    # Ids are no prose, so the order of the encodings decides among those that fit, and not how the text looks.
    fits = charset_normalizer.from_bytes(text, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    return min((fit.encoding for fit in fits), key=_ENCODINGS.index, default=None)


class _Recoded(io.RawIOBase):
    def __init__(self, text: IO[str], encoding: str) -> None:
        self._text, self._encoding, self._pending = text, encoding, b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        pending = self._pending or self._text.read(len(buffer)).encode(self._encoding)
        size = min(len(buffer), len(pending))
        buffer[:size], self._pending = pending[:size], pending[size:]
        return size
