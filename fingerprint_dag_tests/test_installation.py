"""The package as users install it: into a new environment, used from outside the checkout."""

import os
import signal
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from fingerprint_dag_tests.homes import free_port, quick_home, wait_for

CHECKOUT = Path(__file__).parents[1]


def test_help_imports_nothing_heavy():
    program = "import sys, fingerprint_dag.cli; sys.exit(bool({'polars', 'pydantic', 'numpy'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.acceptance
@pytest.mark.parametrize("constrained", [True, False])
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_clean_install_runs_scores_and_serves_the_ui(tmp_path, source, constrained):
    def run(*command, status=0):
        result = subprocess.run(list(map(str, command)), cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == status, result.stdout + result.stderr
        return result.stdout + result.stderr

    package = f"git+{CHECKOUT.as_uri()}"
    if source == "wheel":
        run(sys.executable, "-m", "build", "--wheel", "--outdir", "dist", CHECKOUT)
        [package] = (tmp_path / "dist").glob("*.whl")
    run(sys.executable, "-m", "venv", "env")
    pip, fingerprint = tmp_path / "env/bin/pip", tmp_path / "env/bin/fingerprint"
    run(pip, "install", f"torch=={version('torch').partition('+')[0]}")  # the newest may be gigabytes of CUDA
    run(pip, "install", package, *(["--constraint", CHECKOUT / "constraints.txt"] if constrained else []))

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
            wait_for(lambda: "Waiting for files" in (home.root / "logs" / "dagster-daemon.log").read_text())
        finally:
            os.killpg(ui.pid, signal.SIGINT)
            ui.communicate(timeout=60)  # it still has a line to print
    assert ui.returncode == 0
