import os
import subprocess
import sys

BLAS_THREADS = """
from fingerprint_dag.cli import tune_process
tune_process()
import numpy, threadpoolctl
pools = threadpoolctl.ThreadpoolController().select(internal_api="openblas").info()
print(max((pool["num_threads"] for pool in pools), default=1))
"""


def test_a_command_leaves_the_cores_to_its_own_threads():
    env = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    assert subprocess.check_output([sys.executable, "-c", BLAS_THREADS], env=env, text=True).strip() == "1"
