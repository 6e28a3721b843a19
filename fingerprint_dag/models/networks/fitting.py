"""From splits and settings to trained networks."""

import time
from collections import deque
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import CancelledError
from contextlib import closing
from threading import Event

import numpy as np
import torch

from fingerprint_dag.behaviour.measure import window_rows
from fingerprint_dag.errors import UsageError
from fingerprint_dag.extensions import blamed_on
from fingerprint_dag.models.classifier import Card, Classifier
from fingerprint_dag.models.dataset import Dataset, fill_values
from fingerprint_dag.models.device import on_working_device
from fingerprint_dag.models.folds import Split
from fingerprint_dag.models.networks.classifier import NetworkClassifier, new_network
from fingerprint_dag.models.networks.cuda_graphs import own_stream
from fingerprint_dag.models.networks.examples import CLOCK, early_call_examples, paper_examples, training_examples
from fingerprint_dag.models.networks.network import MarginNetwork, Network
from fingerprint_dag.models.networks.recipe import recipe_of
from fingerprint_dag.models.networks.refitting import fit_early_calls, fit_whole_segments
from fingerprint_dag.models.networks.repeatability import single_threaded
from fingerprint_dag.models.networks.training import train
from fingerprint_dag.settings import Settings
from fingerprint_dag.threads import side_by_side

# The scale of the inputs that the label rests on. A segment's variance is the mean of its sub-windows' variances plus
# the variance of their means, and that square is the slowest thing to learn.
EMPHASIS = {"accel_mean": 6, "accel_var": 2, "time_headway_mean": 1.5, "lane_change_count": 1.2}
STAND_IN_EMPHASIS = 0.5  # of all other inputs, where one of those is excluded and they must stand in for it
MOST_EXAMPLES = 400_000  # longer training goes over them again
MOST_SCALER_SEGMENTS = 20_000
REFIT_EXAMPLES = (256, 10_000)
CURVE_POINTS = 100
PROGRESS_EVERY_S = 10


def fit_networks(
    name: str,
    dataset: Dataset,
    splits: Sequence[Split],
    settings: Settings,
    progress: Callable[[str], None],
    on_loss: Callable[[str, int, float], None] = lambda *_: None,
    tested_lengths: Collection[int] | None = None,
) -> list[Classifier]:
    """A trained and calibrated network for each split, as `fit_models` describes."""
    any_length = range(1, settings.windows_per_segment)
    recipes = {split.name: recipe_of(name, settings, split.train.height) for split in splits}

    def fit_all(device: str, device_note: str | None) -> list[Classifier]:
        points: deque[tuple[str, int, float]] = deque()
        stop, steps_done, told_at = Event(), dict.fromkeys(recipes, 0), time.monotonic()

        def fit(split: Split) -> Classifier:
            details = {"recipe": recipes[split.name], "device": device, "device_note": device_note}
            card = Card.of(name, dataset, split.rule, settings, **details)
            lengths = any_length if tested_lengths is None or split.test.is_empty() else tested_lengths
            with single_threaded():
                return _fit(card, dataset, split, settings, stop, points.append, lengths)

        def report() -> None:
            nonlocal told_at
            while points:
                fold, steps_done[fold], _ = point = points.popleft()
                on_loss(*point)
            if time.monotonic() - told_at >= PROGRESS_EVERY_S:
                share = sum(steps_done.values()) / sum(recipe.train_steps for recipe in recipes.values())
                progress(f"{name}: {share:.0%} trained")
                told_at = time.monotonic()

        progress(f"{name}: training {len(splits)} networks on {device}")
        with single_threaded():
            return side_by_side(fit, splits, stop, report)

    with blamed_on(name):
        return on_working_device(settings, fit_all)


def _fit(
    card: Card,
    dataset: Dataset,
    split: Split,
    settings: Settings,
    stop: Event,
    on_point: Callable[[tuple[str, int, float]], None],
    early_lengths: Collection[int],
) -> Classifier:
    assert card.recipe
    assert card.device
    recipe, network = card.recipe, new_network(card, settings.seed)
    _fit_scaler(network, dataset, split, settings)
    count = min(recipe.train_steps * recipe.batch_size, MOST_EXAMPLES)
    examples = paper_examples(split, settings) if recipe.paper else training_examples(dataset, split, settings, count)

    span, losses = -(-recipe.train_steps // CURVE_POINTS), []
    with (
        own_stream(torch.device(card.device)),
        closing(train(network.to(card.device), dataset.inputs, examples, recipe, settings.seed)) as steps,
    ):
        for step, loss in enumerate(steps, 1):
            if stop.is_set():
                raise CancelledError
            losses.append(loss)
            if step % span == 0 or step == recipe.train_steps:
                mean_loss, losses = torch.stack(losses).mean().item(), []
                if not np.isfinite(mean_loss):
                    raise UsageError(f"Training the {card.model} diverged. Lower learning_rate, or leave it unset.")
                on_point((split.name, step, mean_loss))
        network.cpu().eval()

    if isinstance(network, MarginNetwork):
        whole, early = np.clip([len(examples) // 4, len(examples) // 2], *REFIT_EXAMPLES).tolist()
        fit_whole_segments(network, *examples[:whole].tensors(network, dataset.inputs))
        if early_lengths:
            stretches = early_call_examples(dataset, split, settings, early).tensors(network, dataset.inputs)
            fit_early_calls(network, *stretches, split.train["person"].n_unique(), early_lengths)
    return NetworkClassifier(card, network)


def _fit_scaler(network: Network, dataset: Dataset, split: Split, settings: Settings) -> None:
    names, spaced = dataset.feature_names, split.train.gather_every(-(-split.train.height // MOST_SCALER_SEGMENTS))
    windows = dataset.inputs[np.unique(window_rows(spaced, settings.windows_per_segment))]
    network.fit_scaler(windows, fill_values(settings.fill_missing_headway, names))
    if isinstance(network, MarginNetwork):
        context = max(2 * settings.context_weight, STAND_IN_EMPHASIS if set(EMPHASIS) - set(names) else 0)
        network.emphasis[:] = torch.tensor([EMPHASIS.get(name, context) for name in names])
        if CLOCK in names:
            network.spread[names.index(CLOCK)] = 1  # examples come at all hours, however short the recordings
