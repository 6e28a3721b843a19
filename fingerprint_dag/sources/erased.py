"""The people who were erased from a home. They are known by digests, so that keeping them out keeps no name."""

import hashlib
import re
import unicodedata

from pydantic import BaseModel

from fingerprint_dag.errors import InputError

ERASED = "[erased]"
MOST_WORDS = 8  # of a name that is found inside other text
_WORD = re.compile(r"[^\W_]+")


class ErasedError(InputError):
    """A file holds erased people and nobody else."""


class Erased(BaseModel, frozen=True):
    salt: str = ""
    people: frozenset[str] = frozenset()
    files: frozenset[str] = frozenset()  # those that hold nobody else, each as it was when it was read

    def digest(self, text: str) -> str:
        return hashlib.sha256(f"{self.salt}{comparable(text)}".encode(errors="surrogateescape")).hexdigest()

    def __contains__(self, name: str | None) -> bool:
        return bool(self.people) and name is not None and self.digest(name) in self.people

    def redact(self, text: str) -> str:
        """A message without their names."""
        words = list(_WORD.finditer(text)) if self.people else []
        for index, first in reversed(list(enumerate(words))):
            for last in reversed(words[index : index + MOST_WORDS]):
                if text[first.start() : last.end()] in self:
                    return self.redact(text[: first.start()]) + ERASED + text[last.end() :]
        return text


NOBODY = Erased()


def comparable(name: str) -> str:
    """Whoever is erased stays so in another letter case, or with other spaces."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())
