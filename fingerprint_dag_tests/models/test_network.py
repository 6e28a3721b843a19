from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from torch import nn

from fingerprint_dag.models.networks.calibration import logistic_regression
from fingerprint_dag.models.networks.encoders import Block, Dropout
from fingerprint_dag.models.networks.network import Network
from fingerprint_dag.models.networks.recipe import RECIPES
from fingerprint_dag.models.networks.training import Examples, Fit, margin_loss, train

PAPER = replace(RECIPES["paper"], train_steps=6, batch_size=16, dropout=0)
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


def random_fit(name="transformer", recipe=PAPER, device="cpu", seed=0):
    random = np.random.default_rng(0)
    table = torch.from_numpy(random.standard_normal((100, 27), np.float32)).to(device)
    targets = random.integers(2, size=40) if recipe.paper else random.uniform(-1, 1, (40, 3)).astype(np.float32)
    examples = Examples(random.integers(100, size=(40, 12), dtype=np.int32), targets)
    return Fit(Network(name, recipe, 12, seed), table, examples, recipe, seed)


def test_a_block_computes_what_torchs_encoder_layer_does():
    ours = Block(PAPER, Dropout(0, 0))
    stock = nn.TransformerEncoderLayer(64, 4, 128, dropout=0, batch_first=True, norm_first=True)
    stock.self_attn.in_proj_weight, stock.self_attn.in_proj_bias = ours.project.weight, ours.project.bias
    stock.self_attn.out_proj, stock.linear1, stock.linear2 = ours.merge, ours.widen, ours.narrow
    x = torch.linspace(0, 9000, 5 * 12 * 64).sin().view(5, 12, 64)
    torch.testing.assert_close(ours(x), stock(x))


def test_dropout_drops_its_share_keeps_the_mean_and_rests_outside_training():
    drop, ones = Dropout(0.2, seed=0), torch.ones(333, 301)
    dropped = drop(ones)
    assert (dropped == 0).float().mean() == pytest.approx(0.2, abs=0.005)
    assert dropped.mean() == pytest.approx(1, abs=0.01)
    assert not dropped.equal(drop(ones))
    assert drop.eval()(ones).equal(ones)


def test_the_papers_recipe_takes_the_steps_of_plain_adam():
    fit, plain = random_fit(), Network("transformer", PAPER, 12)
    optimizer, losses = torch.optim.Adam(plain.parameters(), 1e-4), []
    for rows in fit.batches:
        outputs = plain(fit.table[fit.examples["members"][rows]])
        losses.append(nn.functional.cross_entropy(outputs, fit.examples["targets"][rows]))
        optimizer.zero_grad()
        losses[-1].backward()
        optimizer.step()
    train([fit])
    torch.testing.assert_close(fit.losses, torch.stack(losses))
    assert sorted(fit.batches.flatten()[:40].tolist()) == list(range(40))


def test_overshooting_a_far_margin_costs_nothing():
    far, near = torch.tensor([-1.0, 1.0]), torch.tensor([-0.5, 0.5])
    assert margin_loss(3 * far, far) == 0 < min(margin_loss(near, far), margin_loss(3 * near, near))


def test_a_failing_fit_ends_the_others():
    broken, long = random_fit(), random_fit(recipe=replace(PAPER, train_steps=20_000))
    broken.examples["targets"] += 5
    with pytest.raises(IndexError):
        train([broken, long])
    assert long.done < 20_000


@pytest.mark.parametrize("recipe", RECIPES.values())
def test_a_feature_that_training_lacked_or_never_saw_vary_is_ignored(recipe):
    windows = np.random.default_rng(0).standard_normal((120, 27), np.float32)
    lacking = windows.copy()
    lacking[:, 3], lacking[:, 4] = np.nan, 7
    network = Network("lstm", recipe, 12)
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


@needs_cuda
@pytest.mark.parametrize("name", ["transformer", "lstm"])
@pytest.mark.parametrize("recipe", [PAPER, replace(RECIPES["default"], learning_rate=1e-3)])
def test_captured_graphs_take_the_steps_that_the_cpu_takes(name, recipe):
    recipes = [replace(recipe, train_steps=steps) for steps in (2, 12, 15)]
    on_cpu, on_cuda = ([random_fit(name, one, device) for one in recipes] for device in ("cpu", "cuda"))
    train(on_cpu)
    train(on_cuda)
    for expected, found in zip(on_cpu, on_cuda, strict=True):
        torch.testing.assert_close(found.losses.cpu(), expected.losses, rtol=0.01, atol=0)
