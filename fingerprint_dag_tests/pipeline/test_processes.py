"""The processes that share a fleet's files."""

import os
import signal

import pytest

from fingerprint_dag.engine.processes import map_in_processes
from fingerprint_dag.threads import cores


def threads_after_ctrl_c(_):
    os.kill(os.getpid(), signal.SIGINT)
    return cores()


@pytest.mark.skipif(cores() < 2, reason="one core starts no process")
def test_each_has_one_thread_and_leaves_ctrl_c_to_its_parent():
    assert map_in_processes(threads_after_ctrl_c, [0, 1]) == [1, 1]
    assert signal.SIGINT not in signal.pthread_sigmask(signal.SIG_BLOCK, ())
