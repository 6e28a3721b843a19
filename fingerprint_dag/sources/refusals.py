"""Which refused files stop a run, and what is said of the others."""

from collections.abc import Iterable, Sequence

from fingerprint_dag.errors import InputError, SideFileError
from fingerprint_dag.sources.report import Finding, Part, SourceReport

# The measure of a file or trip that was left out. Its note may quote cells, so reports do not pass it on.
UNREADABLE = "unreadable"
SIDE_FILES = "side_files_skipped"
SIDE_FILES_NOTE = "Files with no trajectories in a known format or in the mapped columns were skipped."


def require_tolerable(refusals: Sequence[InputError], reports: Iterable[SourceReport]) -> None:
    """Raises one error that names all the refused files, unless the others, whose `reports` these are, can go on."""
    parts = [part for report in reports for part in report.parts]
    if stand_alone(parts):
        return
    unusable = [error for error in refusals if not isinstance(error, SideFileError)]
    if fatal := unusable if parts else [*unusable, *(error for error in refusals if isinstance(error, SideFileError))]:
        raise fatal[0] if len(fatal) == 1 else joined(map(str, fatal))


def stand_alone(parts: Iterable[Part]) -> bool:
    """Trips do. Files of traffic may be pieces of one recording, so among them only side files may be left out."""
    return any(part.conventions.trip for part in parts)


def finding(refusal: InputError) -> Finding:
    """What the `quality` table says of a file that was left out."""
    if isinstance(refusal, SideFileError):
        return Finding(measure=SIDE_FILES, value=1, note=SIDE_FILES_NOTE)
    return Finding(measure=UNREADABLE, value=1, note=str(refusal))


def joined(messages: Iterable[str]) -> InputError:
    """One error of many that each begin with a file's name and a colon. A cause that files share is given once."""
    files: dict[str, list[str]] = {}
    for message in messages:
        name, colon, cause = message.partition(": ")
        files.setdefault(colon + cause, []).append(name)
    return InputError("\n".join(", ".join(names) + cause for cause, names in files.items()))
