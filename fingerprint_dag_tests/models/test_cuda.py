"""Training on a real CUDA device."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from fingerprint_dag.errors import UsageError
from fingerprint_dag.models.dataset import labels_of
from fingerprint_dag.models.folds import cross_validation, everything
from fingerprint_dag.models.loading import fit_models, load_classifier
from fingerprint_dag.models.metrics import scores
from fingerprint_dag.models.networks.cuda_graphs import own_stream
from fingerprint_dag.models.networks.network import ENCODERS, MarginNetwork, Network, Transformer
from fingerprint_dag.models.networks.recipe import RECIPES
from fingerprint_dag.models.networks.repeatability import seeded
from fingerprint_dag.models.networks.training import Examples, train
from fingerprint_dag_tests.models.traffic import changed, silent

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


def losses(encoder, recipe, device, examples=500):
    random, device = np.random.default_rng(0), torch.device(device)
    table, nothing = random.standard_normal((100, 27), np.float32), np.zeros((examples, 1), np.float32)
    members = random.integers(100, size=(examples, 12), dtype=np.int32)
    margins = table[members, :3].mean(1)
    given = Examples(members, (margins[:, 0] > 0).astype(np.int64) if recipe.paper else margins, nothing, nothing)
    with seeded(0):
        network = (Network if recipe.paper else MarginNetwork)(encoder, recipe, 12, 27)
    with own_stream(device):
        return torch.stack(list(train(network.to(device), table, given, recipe, seed=0))).cpu()


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("name", ENCODERS)
def test_replayed_steps_are_those_of_the_cpu(name, recipe):
    recipe = replace(RECIPES[recipe], train_steps=20, dropout=0, learning_rate=1e-3, warm_up_share=0.3)
    found, expected = (losses(ENCODERS[name], recipe, device) for device in ("cuda", "cpu"))
    torch.testing.assert_close(found, expected, rtol=5e-3, atol=0)


def test_every_replay_drops_other_activations():
    unchanging = replace(RECIPES["paper"], train_steps=8, learning_rate=0)
    assert len(losses(Transformer, unchanging, "cuda", examples=1).unique()) == 8
    assert len(losses(Transformer, replace(unchanging, dropout=0), "cuda", examples=1).unique()) == 1


def test_an_own_encoder_runs_its_python_at_every_step():
    signs = []

    class Branching(torch.nn.Module):
        def forward(self, x):
            signs.append(1 if x.mean() > 0 else -1)
            return signs[-1] * x

    assert losses(lambda *_: Branching(), replace(RECIPES["default"], train_steps=6), "cuda").isfinite().all()
    assert len(signs) == 6


@pytest.mark.parametrize("name", ENCODERS)
def test_a_fit_beside_others_is_the_same_as_alone(dataset, name):
    settings = changed(train_steps=200, dropout=0.2, folds=12, device="cuda")
    folds = cross_validation(dataset, settings)
    together = fit_models(name, dataset, folds, settings, silent)
    for fold, beside in zip(folds, together, strict=True):
        (alone,) = fit_models(name, dataset, [fold], settings, silent)
        torch.testing.assert_close(
            dict(beside.network.named_parameters()), dict(alone.network.named_parameters()), rtol=0, atol=0
        )


def test_the_generator_is_seeded_and_then_restored():
    before = torch.cuda.get_rng_state()
    with seeded(7, torch.device("cuda")):
        drawn = torch.rand(5, device="cuda")
    assert drawn.equal(torch.rand(5, device="cuda", generator=torch.Generator("cuda").manual_seed(7)))
    assert torch.cuda.get_rng_state().equal(before)


@pytest.mark.parametrize("name", ENCODERS)
def test_a_network_trained_on_cuda_learns_and_scores_on_the_cpu(dataset, unseen, tmp_path, name):
    settings = changed(train_steps=500, dropout=0.05, device="cuda")
    fit_models(name, dataset, [everything(dataset, settings)], settings, silent)[0].save(tmp_path)
    loaded = load_classifier(tmp_path)
    assert loaded.card.device == "cuda"
    assert scores(labels_of(unseen.segments, loaded.rule), loaded.probabilities(unseen))["f1"] > 0.9


def test_after_a_fit_that_diverges_the_next_is_as_it_would_have_been(dataset):
    settings = changed(train_steps=100, folds=8, device="cuda")
    folds = cross_validation(dataset, settings)
    before = fit_models("transformer", dataset, folds, settings, silent)
    with pytest.raises(UsageError, match="diverged"):
        fit_models("transformer", dataset, folds, settings.model_copy(update={"learning_rate": 1e30}), silent)
    after = fit_models("transformer", dataset, folds, settings, silent)
    assert all(
        one.network.embed.weight.equal(other.network.embed.weight) for one, other in zip(before, after, strict=True)
    )


def test_a_full_card_gives_way_to_the_cpu_and_is_used_again_once_free(dataset):
    settings = changed(train_steps=3, batch_size=4096, device="auto")
    folds = cross_validation(dataset, settings)
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved() + 30_000_000
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])
    try:
        card = fit_models("transformer", dataset, folds, settings, silent)[0].card
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert card.device == "cpu"
    assert "training on the GPU failed (CUDA out of memory" in card.device_note
    assert fit_models("transformer", dataset, folds, settings, silent)[0].card.device == "cuda"
