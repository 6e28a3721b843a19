"""From splits and settings to trained networks."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace

import numpy as np
import torch

from fingerprint_dag.behaviour.measure import window_rows
from fingerprint_dag.models.classifier import Card, Classifier
from fingerprint_dag.models.dataset import Dataset, fill_values
from fingerprint_dag.models.examples import drawn_examples, paper_examples
from fingerprint_dag.models.folds import Split
from fingerprint_dag.models.network_classifier import NetworkClassifier
from fingerprint_dag.models.networks import Network
from fingerprint_dag.models.parallel import side_by_side
from fingerprint_dag.models.recipe import RECIPES, Recipe
from fingerprint_dag.models.training import single_threaded, train
from fingerprint_dag.settings import Settings


def recipe_of(settings: Settings, segments: int) -> Recipe:
    recipe = RECIPES[settings.recipe]
    recipe = replace(recipe, **settings.model_dump(include=set(asdict(recipe)), exclude_none=True))
    return replace(recipe, train_steps=recipe.train_steps or -(-settings.paper_epochs * segments // recipe.batch_size))


def device_of(settings: Settings) -> str:
    return "cpu"


def fit_networks(
    name: str, dataset: Dataset, splits: Sequence[Split], settings: Settings, progress: Callable[[str], None]
) -> list[Classifier]:
    def fit(job: tuple[Split, Recipe, Network]) -> Classifier:
        split, recipe, network = job
        rows = dataset.inputs[np.unique(window_rows(split.train, settings.windows_per_segment))]
        network.fill[:] = torch.from_numpy(fill_values(settings.fill_missing_headway))
        known = np.ma.masked_invalid(rows)
        network.centre[:] = torch.from_numpy(known.mean(0).filled(0))
        network.spread[:] = torch.from_numpy(known.std(0).filled(1) + 1e-3)
        count = recipe.train_steps * recipe.batch_size
        examples = paper_examples(split, settings) if recipe.paper else drawn_examples(dataset, split, settings, count)
        losses = train(network, dataset.inputs, examples, recipe, settings.seed)
        classifier = NetworkClassifier(Card.of(name, split.rule, settings, recipe), network)
        classifier.curve = dict(list(enumerate(losses, 1))[:: max(len(losses) // 100, 1)])
        return classifier

    progress(f"{name}: training {len(splits)} models")
    recipes = [recipe_of(settings, split.train.height) for split in splits]
    networks = [Network(name, recipe, settings.windows_per_segment, settings.seed) for recipe in recipes]
    with single_threaded():
        return side_by_side(fit, list(zip(splits, recipes, networks, strict=True)))
