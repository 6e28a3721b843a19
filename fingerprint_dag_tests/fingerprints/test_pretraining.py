from itertools import islice

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from fingerprint_dag.fingerprints.network import BLOCKS, Encoder
from fingerprint_dag.fingerprints.pretraining.__main__ import main
from fingerprint_dag.fingerprints.pretraining.batches import batches
from fingerprint_dag.fingerprints.pretraining.drivers import HABITS, draw_drivers, drive
from fingerprint_dag.fingerprints.pretraining.loop import contrastive_loss
from fingerprint_dag.fingerprints.pretraining.noise import drift
from fingerprint_dag.fingerprints.pretraining.traffic import draw_traffic
from fingerprint_dag.fingerprints.weights import SHIPPED, shipped_encoder


def test_the_shipped_weights_are_under_2_mb_and_tell_unseen_drivers_apart():
    assert SHIPPED.stat().st_size < 2_000_000
    unseen = islice(batches(np.random.default_rng(123), 32), 16)
    losses = [contrastive_loss(shipped_encoder()(torch.from_numpy(batch.windows))) for batch in unseen]
    assert np.mean(losses) < np.log(32) - 1


def test_the_command_gives_the_same_weights_twice(tmp_path, monkeypatch):
    monkeypatch.setattr(torch, "set_num_threads", lambda threads: None)  # it would outlast the test
    for name in "ab":
        main(tmp_path / name, steps=2, device="cpu")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert load_file(tmp_path / "a").keys() == load_file(SHIPPED).keys()


@pytest.mark.parametrize("block", BLOCKS)
def test_every_kind_of_encoder_takes_any_length(block):
    assert all(Encoder(block)(torch.randn(2, 5 * seconds, 13)).isfinite().all() for seconds in (9, 30))


def test_simulated_drivers_keep_up_and_their_gaps_follow_their_habit():
    random = np.random.default_rng(0)
    drivers = draw_drivers(random, 300)
    true = drive(random, drivers, draw_traffic(random, np.full(300, 15, np.float32), 300))
    assert np.median(np.abs((true.speed - true.leader_speed).mean(axis=0))) < 0.3
    assert np.corrcoef(np.log(true.gap).mean(axis=0), drivers[:, list(HABITS).index("time_gap_s")])[0, 1] > 0.6


def test_drift_has_unit_variance_and_its_memory():
    values = drift(np.random.default_rng(0), np.full(4000, 2.0), 50)
    assert values[-1].var() == pytest.approx(1, abs=0.1)
    assert np.mean(values[-1] * values[-11]) == pytest.approx(np.exp(-1), abs=0.06)
