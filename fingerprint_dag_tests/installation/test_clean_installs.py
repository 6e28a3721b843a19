"""The package as users install it: into a new environment, used from outside the checkout."""

import os
import signal
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from fingerprint_dag.pipeline.instance import open_instance
from fingerprint_dag_tests.homes import QUICK, free_port, quick_home, skip_reasons, wait_for

CHECKOUT = Path(__file__).parents[2]
PROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
PINS = [line for line in (CHECKOUT / "constraints.txt").read_text().splitlines() if not line.startswith("#")]
# These reach the libraries that a run on the sample does not: the readers', the server's, and Celery.
FURTHER_TESTS = [
    "fingerprint_dag_tests/sources/test_resaved_files.py",
    "fingerprint_dag_tests/tracking/test_serving.py::test_the_served_champion_gives_the_drivers_table",
    "fingerprint_dag_tests/deployment/test_workers.py::test_the_same_run_finishes_when_a_worker_is_killed_mid_step",
]


def requirements(*extras):
    lines = [*PROJECT["dependencies"], *(line for extra in extras for line in PROJECT["optional-dependencies"][extra])]
    return [Requirement(line) for line in lines]


def lowest(requirement):
    [bound] = (each.version for each in requirement.specifier if each.operator == ">=")
    return f"{requirement.name}=={bound}"


@pytest.fixture
def run(tmp_path, monkeypatch):
    for name in ("PYTHONPATH", "MAKEFLAGS"):
        monkeypatch.delenv(name, raising=False)

    def run(*command, status=0, cwd=tmp_path):
        options = {"cwd": cwd, "stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
        result = subprocess.run(list(map(str, command)), **options)
        assert result.returncode == status, result.stdout + result.stderr
        return result.stdout + result.stderr

    return run


def test_help_imports_nothing_heavy():
    program = "import sys, fingerprint_dag.cli; sys.exit(bool({'polars', 'pydantic', 'numpy'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_every_dependency_has_a_lower_bound_and_a_pin_that_meets_it():
    pins = {canonicalize_name(name): version for name, version in (pin.split("==") for pin in PINS)}
    for requirement in requirements(*PROJECT["optional-dependencies"]):
        assert lowest(requirement)
        assert pins[canonicalize_name(requirement.name)] in requirement.specifier


def test_every_dependency_is_used():
    source = "".join(file.read_text() for file in CHECKOUT.glob("fingerprint_dag/**/*.py"))
    imported = {
        canonicalize_name(name)
        for module, names in metadata.packages_distributions().items()
        if f"import {module}" in source or f"from {module}" in source
        for name in names
    }
    unseen = {canonicalize_name(each.name) for each in requirements()} - imported
    assert unseen == {"dagster-webserver", "tzdata"}  # a program that `ui` starts, and the data of zoneinfo


@pytest.mark.acceptance
def test_every_pinned_package_has_a_wheel_for_apple_silicon(run):
    def require_wheels(macos, pins):
        system = ["--platform", f"macosx_{macos}_0_arm64", "--only-binary", ":all:", "--target", "unused"]
        run(sys.executable, "-m", "pip", "install", "--dry-run", "--no-deps", *system, *pins)

    firefox = ("moz", "marionette")  # these drive it in the tests, and are pure Python
    require_wheels(14, [pin for pin in PINS if "sumo" not in pin and not pin.startswith(firefox)])
    require_wheels(15, [pin for pin in PINS if "sumo" in pin])


@pytest.mark.acceptance
def test_make_run_works_after_a_first_attempt_that_failed(run, tmp_path):
    run("git", "clone", "--quiet", CHECKOUT, clone := tmp_path / "clone")
    run(sys.executable, "-m", "venv", "--without-pip", clone / ".venv")  # what Debian without python3-venv leaves
    make = ["make", "run", f"PYTHON={sys.executable}"]
    assert "install stopped" in run(*make, "PIP_NO_INDEX=1", status=2, cwd=clone)
    (clone / "fingerprint_home").mkdir()
    (clone / "fingerprint_home" / "settings.toml").write_text(QUICK)
    assert "promoted" in run(*make, cwd=clone)
    assert "Installing" not in run(*make, cwd=clone)


@pytest.mark.acceptance
@pytest.mark.parametrize(("source", "versions"), [("git", "tested"), ("wheel", "lowest"), ("wheel", "newest")])
def test_a_clean_install_runs_scores_and_serves_the_ui(run, tmp_path, source, versions):
    address = CHECKOUT.as_uri().replace("file://", "git+file://localhost")  # the pip of Python 3.11 wants a host
    if source == "wheel":
        run(sys.executable, "-m", "build", "--wheel", "--outdir", "dist", CHECKOUT)
        [address] = (wheel.as_uri() for wheel in (tmp_path / "dist").glob("*.whl"))
    pins = {"tested": PINS, "lowest": map(lowest, requirements("team")), "newest": []}[versions]
    (tmp_path / "pins.txt").write_text("\n".join(pins))
    run(sys.executable, "-m", "venv", "env")
    python, fingerprint = tmp_path / "env/bin/python", tmp_path / "env/bin/fingerprint"
    install = [python, "-m", "pip", "install", "--constraint", "pins.txt"]
    run(python, CHECKOUT / "scripts" / "install_torch.py")  # the tested version: the newest may be gigabytes of CUDA
    run(*install, f"fingerprint-dag @ {address}")

    home = quick_home(tmp_path / "fingerprint_home", f"dagster_port = {free_port()}\nmlflow_port = {free_port()}\n")
    assert "promoted" in run(fingerprint, "run")
    [sample] = (tmp_path / "env").glob("lib/*/site-packages/fingerprint_dag/sources/sample/*.parquet")
    assert "driver profiles" in run(fingerprint, "score", sample, "--out", "drivers.csv")
    assert "[simulate]" in run(fingerprint, "simulate", "--out", "simulated", status=1)
    with subprocess.Popen(
        [fingerprint, "ui"], cwd=tmp_path, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as ui:
        try:
            assert any("Ctrl-C" in line for line in ui.stdout)
            with open_instance(home) as instance:
                wait_for(lambda: "Nothing has changed." in skip_reasons(instance))
        finally:
            os.killpg(ui.pid, signal.SIGINT)
            ui.communicate(timeout=60)  # it still has a line to print
    assert ui.returncode == 0

    run(*install, f"fingerprint-dag[team] @ {address}", "pytest", "hypothesis", "xlsxwriter")
    run(python, "-m", "pytest", "-m", "not acceptance", *FURTHER_TESTS, cwd=CHECKOUT)
