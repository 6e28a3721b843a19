import subprocess
import sys
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from torch import nn

from fingerprint_dag.models.networks.adamw import CpuAdamW
from fingerprint_dag.models.networks.network import EncoderBlock, Lstm, MarginNetwork, Network, Transformer
from fingerprint_dag.models.networks.recipe import RECIPES
from fingerprint_dag.models.networks.refitting import least_deviations, logistic_regression
from fingerprint_dag.models.networks.training import Examples, margin_loss, train

PAPER = replace(RECIPES["paper"], train_steps=6, batch_size=40, dropout=0)


def test_a_block_computes_what_torchs_encoder_layer_does():
    ours = EncoderBlock(PAPER)
    stock = nn.TransformerEncoderLayer(64, 4, 128, dropout=0, batch_first=True, norm_first=True)
    stock.self_attn.in_proj_weight, stock.self_attn.in_proj_bias = ours.project.weight, ours.project.bias
    stock.self_attn.out_proj, stock.linear1, stock.linear2 = ours.merge, ours.widen, ours.narrow
    x = torch.linspace(0, 9000, 5 * 12 * 64).sin().view(5, 12, 64)
    torch.testing.assert_close(ours(x), stock(x))


def test_the_papers_recipe_takes_the_steps_of_plain_adam():
    random, nothing = np.random.default_rng(0), np.zeros((40, 1), np.float32)
    table = random.standard_normal((100, 27), np.float32)
    examples = Examples(
        random.integers(100, size=(40, 12), dtype=np.int32), random.integers(2, size=40), nothing, nothing
    )
    ours = Network(Transformer, PAPER, 12, 27)
    plain, losses = deepcopy(ours), []
    optimizer = torch.optim.Adam(plain.parameters(), 1e-4)
    for _ in range(PAPER.train_steps):
        outputs = plain(torch.from_numpy(table[examples.members]))
        losses.append(nn.functional.cross_entropy(outputs, torch.from_numpy(examples.targets)))
        optimizer.zero_grad()
        losses[-1].backward()
        optimizer.step()
    torch.testing.assert_close(torch.stack(list(train(ours, table, examples, PAPER, seed=0))), torch.stack(losses))


def test_the_cpus_optimizer_takes_torchs_own_steps_and_leaves_unused_weights_alone():
    ours = nn.ModuleList([nn.Linear(3, 2), nn.Linear(3, 2)])
    stock, x = deepcopy(ours), torch.linspace(-1, 1, 12).view(4, 3)
    for layers, kind in ((ours, CpuAdamW), (stock, torch.optim.AdamW)):
        groups = [{"params": list(layers[0].parameters()), "lr": 0.1}, {"params": list(layers[1].parameters())}]
        optimizer = kind(groups, betas=(0.8, 0.9), weight_decay=0.3, fused=True)
        for step in range(5):
            sum(layer(x).square().mean() for layer in layers[: 1 + step % 2]).backward()
            optimizer.step()
            optimizer.zero_grad()
    torch.testing.assert_close(ours.state_dict(), stock.state_dict(), rtol=0, atol=0)


ONE_STEP = """
import sys, numpy as np
from fingerprint_dag.models.networks import network, recipe, training
table, zeros = np.zeros((2, 3), np.float32), np.zeros((1, 3), np.float32)
one_step, examples = recipe.Recipe(train_steps=1), training.Examples(np.array([[0, 1]]), zeros, zeros, zeros)
(loss,) = training.train(network.MarginNetwork(network.Transformer, one_step, 2, 3), table, examples, one_step, 0)
print("torch._dynamo" in sys.modules)
"""


def test_training_on_the_cpu_does_not_import_torchs_compiler():
    assert subprocess.check_output([sys.executable, "-c", ONE_STEP], text=True).strip() == "False"


def test_overshooting_a_far_margin_costs_nothing():
    far, near = torch.tensor([-1.0, 1.0, 1.0]), torch.tensor([-0.5, 0.5, 0.5])
    assert margin_loss(3 * far, far) == 0 < min(margin_loss(near, far), margin_loss(3 * near, near))


@pytest.mark.parametrize("kind", [Network, MarginNetwork])
def test_a_feature_that_training_lacked_or_never_saw_vary_is_ignored(kind):
    windows = np.random.default_rng(0).standard_normal((120, 27), np.float32)
    lacking = windows.copy()
    lacking[:, 3], lacking[:, 4] = np.nan, 7
    network = kind(Lstm, PAPER, 12, 27)
    network.fit_scaler(lacking, np.full(27, np.nan, np.float32))
    one, other = (network.scale(torch.from_numpy(rows).view(10, 12, 27)) for rows in (windows, lacking))
    assert one.equal(other)
    assert one[..., 0].std() == pytest.approx(1, abs=0.15)


def test_newtons_method_finds_the_logistic_regression():
    random = np.random.default_rng(0)
    columns = random.normal(size=(400, 3))
    labels = columns @ [3, -1, 0] + random.logistic(size=400) > 0
    found = logistic_regression(torch.tensor(columns), torch.tensor(labels).double(), torch.full((3,), 0.01).double())
    expected = LogisticRegression(C=1 / (2 * 0.01 * 400), fit_intercept=False, tol=1e-8).fit(columns, labels)
    np.testing.assert_allclose(found, expected.coef_[0], atol=5e-3)


def test_the_refit_is_not_moved_by_outliers():
    columns = torch.from_numpy(np.random.default_rng(0).normal(size=(500, 2)))
    targets = columns @ torch.tensor([0.03, -0.02]).double()
    targets[:25] += columns[:25, 0]
    np.testing.assert_allclose(least_deviations(columns, targets, torch.ones(500)), [0.03, -0.02], atol=5e-4)
