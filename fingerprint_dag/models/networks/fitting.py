"""From splits and settings to trained networks."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace

import numpy as np
import torch

from fingerprint_dag.behaviour.features import FEATURE_NAMES
from fingerprint_dag.behaviour.labels import RULE_FEATURES
from fingerprint_dag.behaviour.measure import window_rows
from fingerprint_dag.errors import UsageError
from fingerprint_dag.models.classifier import Card, Classifier
from fingerprint_dag.models.dataset import Dataset, fill_values
from fingerprint_dag.models.device import device_for
from fingerprint_dag.models.folds import Split
from fingerprint_dag.models.networks.calibration import calibrate
from fingerprint_dag.models.networks.classifier import NetworkClassifier
from fingerprint_dag.models.networks.examples import CLOCK, calibration_examples, paper_examples, training_examples
from fingerprint_dag.models.networks.network import Network
from fingerprint_dag.models.networks.recipe import RECIPES, Recipe
from fingerprint_dag.models.networks.training import Fit, single_threaded, train
from fingerprint_dag.models.parallel import side_by_side
from fingerprint_dag.settings import Settings

# A segment's variance is the mean of its sub-windows' variances plus the variance of their means.
EMPHASISED = {*RULE_FEATURES, "accel_mean"}
MOST_EXAMPLES = 400_000  # longer training goes over them again
MOST_SCALER_SEGMENTS = 20_000
CALIBRATION_EXAMPLES = (256, 10_000)
CURVE_POINTS = 100


def fit_networks(
    name: str,
    dataset: Dataset,
    splits: Sequence[Split],
    settings: Settings,
    progress: Callable[[str], None],
    on_loss: Callable[[str, int, float], None] = lambda *_: None,
) -> list[Classifier]:
    """A trained and calibrated network for each split."""
    table = torch.from_numpy(dataset.inputs).to(device_for(name, settings))
    progress(f"{name}: training {len(splits)} networks on {table.device.type}")
    with single_threaded():
        fits = [_prepared(name, dataset, table, split, settings) for split in splits]
        told = dict.fromkeys(fits, 0)

        def report(share: float) -> None:
            for fit, split in zip(fits, splits, strict=True):
                for step, loss in _curve(fit)[told[fit] :]:
                    on_loss(split.name, step, loss)
                    told[fit] += 1
            progress(f"{name}: {share:.0%} trained")

        train(fits, report)
        report(1)
        if not all(fit.losses.isfinite().all() for fit in fits):
            raise UsageError(f"Training the {name} diverged. Lower learning_rate, or leave it unset.")
        jobs = list(zip(fits, splits, strict=True))
        return side_by_side(lambda job: _finished(name, dataset, *job, settings), jobs)


def recipe_of(settings: Settings, segments: int) -> Recipe:
    """The named recipe, with whatever the settings change."""
    recipe = RECIPES[settings.recipe]
    recipe = replace(recipe, **settings.model_dump(include=set(asdict(recipe)), exclude_none=True))
    return replace(recipe, train_steps=recipe.train_steps or -(-settings.paper_epochs * segments // recipe.batch_size))


def _prepared(name: str, dataset: Dataset, table: torch.Tensor, split: Split, settings: Settings) -> Fit:
    recipe = recipe_of(settings, split.train.height)
    network = Network(name, recipe, settings.windows_per_segment, settings.seed)
    spaced = split.train.gather_every(-(-split.train.height // MOST_SCALER_SEGMENTS))
    windows = dataset.inputs[np.unique(window_rows(spaced, settings.windows_per_segment))]
    network.fit_scaler(windows, fill_values(settings.fill_missing_headway))
    if recipe.paper:
        examples = paper_examples(split, settings)
    else:
        network.emphasis[:] = torch.tensor(
            [2 if name in EMPHASISED else 2 * settings.context_weight for name in FEATURE_NAMES]
        )
        network.spread[CLOCK] = 1  # examples come at all hours, however short the recordings
        examples = training_examples(
            dataset, split, settings, min(recipe.train_steps * recipe.batch_size, MOST_EXAMPLES)
        )
    return Fit(network, table, examples, recipe, settings.seed)


def _finished(name: str, dataset: Dataset, fit: Fit, split: Split, settings: Settings) -> Classifier:
    if not fit.recipe.paper:
        count = int(np.clip(min(fit.batches.numel() // 8, split.stretches.height // 2), *CALIBRATION_EXAMPLES))
        examples = calibration_examples(dataset, split, settings, count)
        assert examples.shifts is not None
        features = dataset.inputs[examples.members] + examples.shifts[:, None]
        with single_threaded():
            stretches, offsets, met = map(torch.as_tensor, (features, examples.offsets, examples.targets > 0))
            calibrate(fit.network, stretches, offsets, met, split.train["vehicle"].n_unique())
    return NetworkClassifier(Card.of(name, split.rule, settings, fit.recipe), fit.network)


def _curve(fit: Fit) -> list[tuple[int, float]]:
    """The mean loss of each span of steps that is finished, by its last step."""
    done = int(fit.done)
    spans = np.array_split(fit.losses.cpu().numpy(), min(CURVE_POINTS, len(fit.losses)))
    ends = np.cumsum([len(span) for span in spans]).tolist()
    return [(end, float(span.mean())) for end, span in zip(ends, spans, strict=True) if end <= done]
