"""What `make` does before any command, on a copy of the checkout, with stand-ins for pip, Python and a GPU."""

import os
import pty
import runpy
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import metadata
from pathlib import Path

import pytest
from packaging.specifiers import SpecifierSet

ROOT = Path(__file__).parents[2]
PIP = """
import os, sys
request = " ".join(sys.argv[1:])
with open(os.environ["PIP_REQUESTS"], "a") as log:
    print(request, file=log)
has_cpu_build = "--index-url right" in request or os.environ.get("OFFERS_CPU_BUILD")
sys.exit(1 if ("+cpu" in request and not has_cpu_build) or os.environ.get("FAIL_ON", "never") in request else 0)
"""
# Debian without python3-venv makes the folder and its python, and then fails for want of pip.
PYTHON = f"""#!/bin/sh
[ "$2" = venv ] || exec "{sys.executable}" "$@"
"{sys.executable}" "$@" --without-pip && [ -z "$NO_ENSUREPIP" ] && {shutil.which("cp")} pip.py .venv/lib/*/site-packages
"""
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="PyTorch has a CUDA build on Linux alone")


class Checkout:
    def __init__(self, root):
        self.root = root
        shutil.copytree(ROOT / "scripts", root / "scripts")
        for name in ("pyproject.toml", "constraints.txt"):
            shutil.copy(ROOT / name, root)
        for folder in ("bin", "fingerprint_dag"):
            (root / folder).mkdir()
        (root / "pip.py").write_text(PIP)
        self.add_program("python", PYTHON)

    def add_program(self, name, text):
        (program := self.root / "bin" / name).write_text(text)
        program.chmod(0o755)

    def install(self, *extras, status=0, stdin=subprocess.DEVNULL, **variables):
        """What it printed. `requests` then has what pip was asked to install."""
        (log := self.root / "requests").write_text("")
        environment = {"PATH": self.root / "bin", "PYTHON": "python", "PIP_REQUESTS": log} | variables
        command = [sys.executable, "scripts/install.py", *extras]
        done = subprocess.run(command, cwd=self.root, env=environment, stdin=stdin, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        self.requests = [line.split()[-1] for line in log.read_text().splitlines() if line.startswith("install")]
        return done.stdout + done.stderr

    @property
    def took_cuda(self):
        return any(each.startswith("torch") and not each.endswith("+cpu") for each in self.requests)


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path / "a checkout")


@pytest.mark.parametrize("marked", [True, False])
def test_an_environment_that_was_left_without_pip_is_made_again(checkout, marked):
    assert "python3-venv" in checkout.install(status=1, NO_ENSUREPIP="1")
    if not marked:  # as by hand, or by an earlier release
        (checkout.root / ".venv" / "unfinished").unlink()
    checkout.install()
    assert checkout.requests[-1] == "."


def test_nothing_is_kept_of_a_first_install_that_stopped(checkout):
    checkout.install(status=1, FAIL_ON="--editable")
    (half := checkout.root / ".venv" / "half a package").touch()
    checkout.install()
    assert checkout.requests[-1] == "."
    assert not half.exists()


def test_a_working_environment_is_added_to_when_needed_and_outlives_a_failed_update(checkout):
    checkout.install()
    (own := checkout.root / ".venv" / "the user's package").touch()
    assert checkout.install() == ""
    checkout.install("dev", status=1, FAIL_ON="--editable")
    checkout.install("dev")
    assert checkout.requests[-1] == ".[dev]"
    assert checkout.install() == checkout.install("dev") == ""
    with (checkout.root / "constraints.txt").open("a") as constraints:
        constraints.write("another==1\n")
    checkout.install()
    assert checkout.requests[-1] == "."
    assert own.exists()


def test_an_environment_is_made_again_once_the_checkout_has_moved_or_its_python_is_gone(checkout):
    checkout.install()
    checkout.root = checkout.root.rename(checkout.root.with_name("moved"))
    assert "Making" in checkout.install()
    (checkout.root / ".venv" / "bin" / "python").unlink()
    assert "Making" in checkout.install()


def test_the_code_is_compiled_where_imports_may_not_do_so(checkout):
    (checkout.root / "fingerprint_dag" / "module.py").touch()
    checkout.install(PYTHONDONTWRITEBYTECODE="1")
    assert list(checkout.root.glob("fingerprint_dag/__pycache__/module.*.pyc"))


@pytest.mark.parametrize("version", ["3.10", "3.15"])
def test_a_python_that_is_not_supported_is_refused_before_anything_is_made(checkout, version):
    checkout.add_program("python", f"#!/bin/sh\necho {version}\n")
    assert f"Python 3.11 to 3.14 is needed, and python is {version}." in checkout.install(status=1)
    assert not (checkout.root / ".venv").exists()


def test_where_the_default_python_is_too_old_as_on_macos_another_on_the_path_is_taken(checkout, monkeypatch):
    for name, version in {"python3": "3.9", "python3.12": "3.12", "python3.15": "3.15"}.items():
        checkout.add_program(name, f"#!/bin/sh\necho {version}\n")
    monkeypatch.setattr(sys, "executable", "python3")
    monkeypatch.setenv("PATH", str(checkout.root / "bin"))
    monkeypatch.delenv("PYTHON", raising=False)
    assert runpy.run_path(str(ROOT / "scripts" / "install.py"))["choose_python"]() == "python3.12"


def test_make_and_pip_accept_the_same_pythons_and_dagster_supports_them():
    def accepted(specifiers):
        return tuple(SpecifierSet(specifiers).filter(f"3.{minor}" for minor in range(30)))

    supported = runpy.run_path(str(ROOT / "scripts" / "install.py"))["SUPPORTED"]
    assert supported == accepted(tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["requires-python"])
    assert set(supported) <= set(accepted(metadata("dagster")["Requires-Python"]))


@on_linux
@pytest.mark.parametrize("source", [{"OFFERS_CPU_BUILD": "1"}, {"TORCH_INDEX": "right"}])
def test_without_a_gpu_the_cpu_build_is_taken(checkout, source):
    assert "Installed PyTorch's CPU build" in checkout.install(**source)
    assert not checkout.took_cuda


@on_linux
@pytest.mark.parametrize("choice", [{"TORCH": "cpu"}, {"TORCH_INDEX": "mistyped"}, {"TORCH": "gpu"}])
def test_a_cpu_build_that_cannot_be_had_is_not_replaced_by_cuda(checkout, choice):
    assert "TORCH" in checkout.install(status=1, **choice)
    assert not checkout.took_cuda
    assert "." not in checkout.requests


@on_linux
@pytest.mark.parametrize(("answer", "status", "cuda"), [("right", 0, False), ("cuda", 0, True), ("", 1, False)])
def test_in_a_terminal_cuda_is_fetched_for_no_gpu_only_when_asked_for(checkout, answer, status, cuda):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, f"{answer}\n".encode())
    try:
        assert "no NVIDIA GPU" in checkout.install(status=status, stdin=terminal)
    finally:
        os.close(keyboard)
        os.close(terminal)
    assert checkout.took_cuda == cuda


@on_linux
@pytest.mark.parametrize("gpu", [True, False])
def test_cuda_is_announced_with_its_size(checkout, gpu):
    checkout.add_program("nvidia-smi", f"#!/bin/sh\nexit {0 if gpu else 9}\n")
    printed = checkout.install()
    assert checkout.took_cuda
    assert "CUDA build (about 3 GB" in printed
    assert ("TORCH_INDEX" in printed) != gpu
