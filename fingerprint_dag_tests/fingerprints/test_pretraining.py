from contextlib import closing
from itertools import islice

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from fingerprint_dag.fingerprints.network import Encoder, contrastive_loss
from fingerprint_dag.fingerprints.pretraining.__main__ import main
from fingerprint_dag.fingerprints.pretraining.batches import batches, loader
from fingerprint_dag.fingerprints.pretraining.drivers import HABITS, draw_drivers, drive
from fingerprint_dag.fingerprints.pretraining.loop import train
from fingerprint_dag.fingerprints.pretraining.noise import drift
from fingerprint_dag.fingerprints.pretraining.traffic import draw_traffic
from fingerprint_dag.fingerprints.weights import FOLLOWERS_ENCODER, SHIPPED
from fingerprint_dag.models.networks.cuda_graphs import own_stream


def test_the_shipped_weights_are_under_4_mb_and_tell_unseen_drivers_apart():
    assert SHIPPED.file.stat().st_size + FOLLOWERS_ENCODER.file.stat().st_size < 4_000_000
    unseen = islice(batches(np.random.default_rng(123), 32), 16)
    losses = [contrastive_loss(SHIPPED.encoder(torch.from_numpy(batch.windows))) for batch in unseen]
    assert np.mean(losses) < np.log(32) - 1


def test_the_command_gives_the_same_weights_twice(tmp_path, monkeypatch):
    monkeypatch.setattr(torch, "set_num_threads", lambda threads: None)  # it would outlast the test
    for name in "ab":
        main(tmp_path / name, steps=2, device="cpu")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert load_file(tmp_path / "a").keys() == load_file(SHIPPED.file).keys()


def test_each_simulating_process_draws_drivers_of_its_own():
    first, second, third = (drivers for _, drivers in islice(loader(0, 4, simulators=2, pin_memory=False), 3))
    here = [torch.from_numpy(batch.drivers) for batch in islice(batches(np.random.default_rng(0), 4), 2)]
    assert first.equal(here[0])
    assert third.equal(here[1])
    assert not second.equal(first)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
def test_on_cuda_the_steps_and_the_average_are_those_of_the_cpu():
    def trained(device):
        with own_stream(device), closing(train(device)) as training:
            steps = list(islice(training, 24))
            return torch.stack([loss for _, loss in steps]).cpu(), steps[-1][0].join.weight.cpu()

    (losses, weights), (expected_losses, expected_weights) = (trained(torch.device(name)) for name in ("cuda", "cpu"))
    torch.testing.assert_close(losses, expected_losses, rtol=0.01, atol=0)
    assert (weights - expected_weights).norm() < 0.01 * expected_weights.norm()


@pytest.mark.parametrize("channels", [13, 30])
def test_the_encoder_takes_any_length_with_and_without_controls(channels):
    assert all(Encoder()(torch.randn(2, 5 * seconds, channels)).isfinite().all() for seconds in (9, 30))


def test_simulated_drivers_keep_up_and_their_gaps_follow_their_habit():
    random = np.random.default_rng(0)
    drivers = draw_drivers(random, 300)
    true = drive(random, drivers, draw_traffic(random, np.full(300, 15, np.float32), 300))
    assert np.median(np.abs((true["speed"] - true["leader_speed"]).mean(axis=0))) < 0.3
    assert np.corrcoef(np.log(true["gap"]).mean(axis=0), drivers[:, list(HABITS).index("time_gap_s")])[0, 1] > 0.6


def test_on_a_free_road_drivers_stop_pull_away_and_turn_by_their_habits():
    random = np.random.default_rng(0)
    drivers = draw_drivers(random, 200)
    true = drive(random, drivers, draw_traffic(random, np.full(200, 15, np.float32), 1000, 1, junctions_per_s=0.03))
    assert np.isnan(true["gap"]).all()
    assert (true["speed"].min(axis=0) == 0).mean() > 0.5
    shown = {
        "pulling_away_mps2": true["accel"],
        "stopping_mps2": -true["accel"],
        "cornering_mps2": np.abs(true["yaw"]) * true["speed"],
    }
    for habit, values in shown.items():
        assert np.corrcoef(np.quantile(values, 0.97, axis=0), drivers[:, list(HABITS).index(habit)])[0, 1] > 0.25


def test_drift_has_unit_variance_and_its_memory():
    values = drift(np.random.default_rng(0), np.full(4000, 2.0), 50)
    assert values[-1].var() == pytest.approx(1, abs=0.1)
    assert np.mean(values[-1] * values[-11]) == pytest.approx(np.exp(-1), abs=0.06)
