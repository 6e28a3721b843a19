"""SUMO's programs, and the XML that they read."""

import subprocess
from collections.abc import Mapping
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from fingerprint_dag.errors import FingerprintError


def sumo_programs() -> Path:
    """The folder of SUMO's executables."""
    try:
        import sumo
    except ImportError:
        raise FingerprintError(
            'Simulation needs SUMO, which is not installed. In the checkout, run: pip install -e ".[simulate]"'
        ) from None
    return Path(sumo.SUMO_HOME) / "bin"


def add(parent: Element, tag: str, **attributes: object) -> Element:
    """A new child, without the attributes that are None."""
    return SubElement(parent, tag, {name: str(value) for name, value in attributes.items() if value is not None})


def write_xml(root: Element, path: Path) -> None:
    indent(root)
    ElementTree(root).write(path, encoding="utf-8")


def write_network(path: Path, **plain: Element) -> None:
    """Build a network from plain XML, given as `node`, `edge` and perhaps `type`. It keeps their coordinates."""
    files = {f"{kind}-files": path.with_name(f"{kind}s.xml") for kind in plain}
    for root, file in zip(plain.values(), files.values(), strict=True):
        write_xml(root, file)
    options = {"output-file": path.name, "no-internal-links": "true", "offset.disable-normalization": "true"}
    run_program("netconvert", path.parent, {option: file.name for option, file in files.items()} | options)
    for file in files.values():
        file.unlink()


def run_program(program: str, folder: Path, options: Mapping[str, object]) -> None:
    arguments = [f"--{name}={value}" for name, value in {**options, "no-warnings": "true"}.items()]
    result = subprocess.run([sumo_programs() / program, *arguments], cwd=folder, capture_output=True, text=True)
    if result.returncode:
        raise FingerprintError(
            f"SUMO's {program} stopped with status {result.returncode}: {result.stderr.strip()[-500:]} "
            "Check that the temporary folder has room, or reinstall eclipse-sumo."
        )
