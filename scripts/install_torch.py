"""Install the build of PyTorch that suits this machine, into the environment of the Python that runs this file.

On Linux, the build that pip takes by default brings gigabytes of CUDA. $TORCH is `auto`, `cpu` or `cuda`, and
$TORCH_INDEX is where to look for the CPU build, if not where pip looks anyway. docs/install.md explains both.
"""

import os
import re
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

CONSTRAINTS = Path(__file__).resolve().parents[1] / "constraints.txt"
CUDA = "PyTorch's CUDA build (about 3 GB to download, and 5 GB on disk)"
NO_CPU_BUILD = """\
pip cannot get PyTorch's CPU build (200 MB), which PyTorch publishes on an index of its own. On the "Get Started" page
of PyTorch's website choose Linux, Pip and CPU. The address after --index-url there is the value for TORCH_INDEX."""


def pip_install(*arguments: str, silent: bool = False) -> bool:
    command = [sys.executable, "-m", "pip", "install", "--quiet", "--constraint", str(CONSTRAINTS), *arguments]
    return subprocess.run(command, capture_output=silent).returncode == 0


def has_gpu() -> bool:
    program = shutil.which("nvidia-smi")
    return program is not None and subprocess.run([program, "--list-gpus"], capture_output=True).returncode == 0


def install_cpu_build(version: str, index: str | None) -> bool:
    """Only PyTorch itself comes from that index. What it needs is installed with the product."""
    source = ["--index-url", index] if index else []
    return pip_install("--no-deps", *source, f"torch=={version}+cpu", silent=not index)


def install_cuda_build(version: str) -> None:
    print(f"Installing {CUDA}. docs/install.md says how to avoid it.", flush=True)
    if not pip_install(f"torch=={version}"):
        sys.exit(1)


def install_torch(build: str, index: str | None) -> None:
    if build not in ("auto", "cpu", "cuda"):
        sys.exit(f"TORCH is auto, cpu or cuda, not {build!r}.")
    [version] = re.findall(r"^torch==(.+)", CONSTRAINTS.read_text(), re.MULTILINE)
    installed = [each.version.partition("+")[0] for each in metadata.distributions(name="torch")]
    if sys.platform != "linux" or version in installed:  # elsewhere there is one build, and it is small
        return
    if build == "cuda" or (build == "auto" and has_gpu()):
        install_cuda_build(version)
    elif install_cpu_build(version, index):
        print("Installed PyTorch's CPU build.")
    elif index:
        sys.exit(f"PyTorch {version}+cpu could not be installed from TORCH_INDEX. Check that address.")
    elif build == "cpu":
        sys.exit(f"{NO_CPU_BUILD}\nOr set TORCH=cuda, for {CUDA}, which also runs without a GPU.")
    else:
        print(f"There is no NVIDIA GPU here.\n{NO_CPU_BUILD}")
        # With nobody to ask, an install that works is worth more than a small one. TORCH=cpu forbids that.
        answer = input(f"Paste that address, or type cuda for {CUDA}: ").strip() if sys.stdin.isatty() else "cuda"
        install_torch("cuda" if answer == "cuda" else "cpu", answer)


if __name__ == "__main__":
    try:
        install_torch(os.environ.get("TORCH") or "auto", os.environ.get("TORCH_INDEX"))
    except (KeyboardInterrupt, EOFError):
        sys.exit(130)
