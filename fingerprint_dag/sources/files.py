"""Which files are inputs, and what identifies their content. A sensor calls this often, so it stays light."""

import gzip
import hashlib
import os
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from pathlib import Path

import xxhash

from fingerprint_dag.errors import InputError

TRUTH_FILE = "truth.csv"  # the simulator's planted values
_TEMPORARY = re.compile(
    r"^(\.|~\$|__(MACOSX|pycache__)$)|(~|\.(part|partial|filepart|tmp|temp|crdownload|download|swp|bak))$", re.I
)
_NOT_DATA = re.compile(
    r"^(readme|licen[cs]e|notice|changelog)(\.|$)|^(thumbs\.db|desktop\.ini)$"
    r"|[_ ](boundaries|data[_ ]dictionary\b.*)\.(csv|txt)$"
    r"|\.(md|rst|pdf|docx?|pptx?|html?|png|jpe?g|gif|tiff?|tfw|svg|avi|mp4|dwg|dxf|shp|shx|dbf|prj|sbn|sbx"
    r"|toml|ya?ml|py|ipynb|sh|bat|sha256|md5|lock|(sumo|netc|poly|duar)cfg|osm|osm_xy|xodr"
    r"|inpx|inp0|layx|sig|err|att|rsr|mer|lsa|ldp)$",
    re.I,
)
_COMPANION = re.compile(
    r"(^truth\.csv|_(tracks|recording)Meta\.(csv|parquet|xlsx)|-geometry-with-ramps\.csv"
    r"|\.(rou|net|add|nod|edg|con|trips|lanechanges)\.xml)(\.gz)?$",
    re.I,
)
_DRONE_TRACKS = re.compile(r"(.*)_tracks(_pixel)?\.", re.I)
_SUMO_TYPES = re.compile(r"(^|[._-])(rou|routes?|add|additional|trips|flows?|v?types?)\.xml(\.gz)?$", re.I)
_TGSIM_LINES = re.compile(r"Run_(\d+)-geometry-with-ramps\.csv(\.gz)?$", re.I)
_XML_ROOT = re.compile(rb"<!--.*?(?:-->|\Z)|<([A-Za-z][\w.-]*)[\s/>]", re.S)
_PEEK_BYTES = 1 << 16

Listing = Callable[[Path], list[str]]


def find_inputs(paths: Iterable[Path]) -> list[Path]:
    """The files among `paths` and in the folders among them, each once, sorted.

    A file that is named is an input even if it is hidden, unless it is the companion of another named file.
    """
    found: set[str] = set()
    for path in paths:
        if path.is_dir():
            found.update(_files_in(path, set()))
        elif path.is_file():
            found.add(str(path))
        elif path.exists():
            raise InputError(f"{path}: this is not a regular file. Save the data to a file, and give that.")
        else:
            raise InputError(f"{path}: there is no such file or folder. Check the path.")
    files = [Path(name) for name in sorted(found, key=lambda name: name.split(os.sep))]  # noqa: PTH206
    return [file for file in files if not _COMPANION.search(file.name)] or files


def companion_names(folder: Path) -> list[str]:
    return list(filter(_may_be_companion, os.listdir(folder)))  # noqa: PTH208


def shared_listing() -> Listing:
    """`companion_names` for one pass over many files, which lists a folder again only if it has changed."""
    listed = lru_cache(maxsize=64)(lambda folder, changed_ns: companion_names(folder))
    return lambda folder: listed(folder, folder.stat().st_ctime_ns)


def companions(path: Path, listing: Listing = companion_names) -> list[Path]:
    """The files beside `path` whose content changes how it is read."""
    if not (siblings := listing(path.parent)):
        return []
    names = list(drone_metadata(path.name, siblings).values())
    if (routes := sumo_routes(siblings)) and _may_hold(path, b"timestep", b"<?xml", b"angle", b"slope", b"leadergap"):
        names += routes
    if (lines := tgsim_centre_lines(siblings)) and _may_hold(path, b"xloc"):
        names += lines
    return sorted(path.with_name(name) for name in names if name != path.name)


def content_digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()
    except OSError as error:
        raise InputError(f"{path}: it cannot be opened ({error.strerror}). Check the path and its rights.") from None


def is_input_name(name: str) -> bool:
    """Whether a file of this name, met in a folder or an archive, may hold trajectories."""
    return not (is_hidden_name(name) or _NOT_DATA.search(name) or _COMPANION.search(name))


def is_hidden_name(name: str) -> bool:
    return bool(_TEMPORARY.search(name))


def xml_root(head: bytes) -> str | None:
    return next((match[1].decode() for match in _XML_ROOT.finditer(head) if match[1]), None)


def drone_metadata(name: str, siblings: Iterable[str]) -> dict[str, str]:
    """The names of the `tracks` and `recording` metadata of a tracks file from highD or its relatives."""
    if not (stem := _DRONE_TRACKS.match(name)):
        return {}
    pattern = re.compile(re.escape(stem[1]) + r"_(tracks|recording)Meta\.(csv|parquet|xlsx)(\.gz)?", re.I)
    return {match[1].lower(): other for other in sorted(siblings) if (match := pattern.fullmatch(other))}


def sumo_routes(siblings: Iterable[str]) -> list[str]:
    """The names of the files that may define SUMO's vehicle types."""
    return sorted(name for name in siblings if _SUMO_TYPES.search(name) and not is_hidden_name(name))


def tgsim_centre_lines(siblings: Iterable[str]) -> dict[str, str]:
    """The names of TGSIM's files of lane geometry, each with its run."""
    return {
        name: match[1] for name in sorted(siblings) if (match := _TGSIM_LINES.search(name)) and not is_hidden_name(name)
    }


@lru_cache(maxsize=1 << 16)
def _may_be_companion(name: str) -> bool:
    return bool(_COMPANION.search(name) or _SUMO_TYPES.search(name))


def _files_in(folder: Path, seen: set[Path]) -> Iterator[str]:
    """`seen` holds the real paths of the folders so far, since a link may lead back."""
    if (real := folder.resolve()) in seen:
        return
    seen.add(real)
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except FileNotFoundError:
        return
    except OSError as error:
        raise InputError(f"{folder}: it cannot be listed ({error.strerror}). Check its rights.") from None
    for entry in entries:
        if _is(entry.is_file) and is_input_name(entry.name) and not _is_other_xml(entry):
            yield entry.path.removeprefix(f".{os.sep}")
        elif _is(entry.is_dir) and not is_hidden_name(entry.name):
            yield from _files_in(folder / entry.name, seen)


def _is(kind: Callable[[], bool]) -> bool:
    try:
        return kind()
    except OSError:  # a link to itself
        return False


def _peek(path: Path) -> bytes:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            return file.read(_PEEK_BYTES)
    except (OSError, EOFError, zlib.error):
        return b""  # reading it will say why


def _is_other_xml(file: os.DirEntry[str]) -> bool:
    """SUMO's logs and inputs take any name, so they are told from its trajectories by their root element."""
    if not file.name.lower().endswith((".xml", ".xml.gz")):
        return False
    return xml_root(_peek(Path(file))) not in (None, "fcd-export", "gpx")


def _may_hold(path: Path, *words: bytes) -> bool:
    head = _peek(path).lower()
    is_opaque = not head or head.startswith((b"par1", b"pk", b"\x1f\x8b", b"\xff\xfe", b"\xfe\xff"))
    return is_opaque or any(word in head for word in words)
