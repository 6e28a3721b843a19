"""Install the checkout into .venv, unless that is done: `python3 scripts/install.py [EXTRAS]`. The Makefile calls it.

Any Python from 3.7 on can run this file, so that one that is too old can say so.
"""

from __future__ import annotations

import hashlib
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
VENV_PYTHON = VENV / "bin" / "python"
# There until the first install ends, since an interrupted pip leaves packages that only look whole.
UNFINISHED = VENV / "unfinished"
RECEIPT = VENV / "receipt"
SUPPORTED = ("3.11", "3.12", "3.13", "3.14")  # Dagster supports none later


def version_of(python: str | Path) -> str | None:
    try:
        done = subprocess.run([python, "-c", "import sys; print('%d.%d' % sys.version_info[:2])"], capture_output=True)
    except OSError:
        return None
    return done.stdout.decode().strip() or None


def choose_python() -> str:
    """$PYTHON if that is set. Else this one, or another on the path that is supported."""
    named = os.environ.get("PYTHON")
    candidates = [named] if named else [sys.executable, *(f"python{version}" for version in reversed(SUPPORTED))]
    for python in candidates:
        if version_of(python) in SUPPORTED:
            return python
    sys.exit(
        f"Python {SUPPORTED[0]} to {SUPPORTED[-1]} is needed, and {candidates[0]} is "
        f"{version_of(candidates[0]) or 'not there'}. Install one, then name it: make run PYTHON=python{SUPPORTED[-1]}"
    )


def is_usable(receipt: list[str]) -> bool:
    moved = bool(receipt) and receipt[0] != str(ROOT)  # its commands name their interpreter by its old path
    if moved or UNFINISHED.exists() or version_of(VENV_PYTHON) not in SUPPORTED:
        return False
    return not os.environ.get("PYTHON") or version_of(choose_python()) == version_of(VENV_PYTHON)


def create_environment() -> None:
    python = choose_python()
    print(f"Making {VENV} with Python {version_of(python)}.", flush=True)
    failed = subprocess.run([python, "-m", "venv", "--clear", VENV]).returncode
    if VENV.is_dir():
        UNFINISHED.touch()
    if failed:
        sys.exit("Python could not make .venv. On Debian and Ubuntu, install python3-venv. Then run this again.")


def run_in_environment(*arguments: str) -> None:
    if subprocess.run([VENV_PYTHON, *arguments], cwd=ROOT).returncode:
        sys.exit("The install stopped, for the reason above. Put that right, and run this again.")


def install(extras: str) -> None:
    requirements = b"".join((ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt"))
    wanted = [str(ROOT), hashlib.sha256(requirements).hexdigest(), extras]
    receipt = RECEIPT.read_text().split("\n") if RECEIPT.exists() else []
    usable = is_usable(receipt)
    if usable and receipt[:2] == wanted[:2] and (not extras or receipt == wanted):
        return
    if not usable or subprocess.run([VENV_PYTHON, "-m", "pip", "--version"], capture_output=True).returncode:
        create_environment()
    print("Installing. The first time takes a few minutes.", flush=True)
    run_in_environment("scripts/install_torch.py")
    package = f".[{extras}]" if extras else "."
    run_in_environment("-m", "pip", "install", "--quiet", "--constraint", "constraints.txt", "--editable", package)
    # pip compiles what it installs, but not the checkout, and PYTHONDONTWRITEBYTECODE keeps imports from doing so.
    run_in_environment("-m", "compileall", "-q", "fingerprint_dag")
    RECEIPT.write_text("\n".join(wanted))
    if UNFINISHED.exists():
        UNFINISHED.unlink()


if __name__ == "__main__":
    os.environ["PIP_DISABLE_PIP_VERSION_CHECK"] = "1"
    try:
        install("".join(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
