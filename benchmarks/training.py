"""Our training beside `nn.TransformerEncoder` with a `DataLoader`, on the CPU and on CUDA where there is a device.

python -m benchmarks.training                  rates on random inputs, and on CUDA the fingerprint encoder's too
python -m benchmarks.training --full PATH...   one whole fold of each on trajectory files, with its F1
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import chain, islice, repeat
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

from benchmarks import encoder_training
from benchmarks.accuracy import load_dataset
from fingerprint_dag.behaviour.measure import window_rows
from fingerprint_dag.models.dataset import fill_values, labels_of
from fingerprint_dag.models.folds import cross_validation
from fingerprint_dag.models.metrics import scores
from fingerprint_dag.models.networks.cuda_graphs import own_stream
from fingerprint_dag.models.networks.fitting import fit_networks
from fingerprint_dag.models.networks.network import (
    CRITERION_COUNT,
    MarginNetwork,
    Network,
    Transformer,
    positional_encoding,
)
from fingerprint_dag.models.networks.recipe import RECIPES, STEP_RANGE, Recipe
from fingerprint_dag.models.networks.repeatability import seeded, single_threaded
from fingerprint_dag.models.networks.training import Examples, train
from fingerprint_dag.settings import Settings
from fingerprint_dag.threads import side_by_side

PAPER = RECIPES["paper"]
WINDOWS, FEATURES, FOLDS, EPOCHS = 12, 27, 5, 50
SEGMENTS = {"cpu": 100_000, "cuda": 211_824}
STEPS = {"cpu": 500, "cuda": 3000}
LONGEST_DEFAULT_FIT = STEP_RANGE[1]


class Stock(nn.Module):
    def __init__(self, dropout: float) -> None:
        super().__init__()
        width = PAPER.network_width
        layer = nn.TransformerEncoderLayer(
            width, PAPER.attention_heads, PAPER.feed_forward_width, dropout, batch_first=True
        )
        self.register_buffer("positions", positional_encoding(WINDOWS, width))
        self.embed = nn.Linear(FEATURES, width)
        self.encoder = nn.TransformerEncoder(layer, PAPER.network_layers)
        self.head = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Dropout(dropout), nn.Linear(width, 2))

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.encoder(self.embed(x) + self.positions).mean(1))


def train_stock(inputs: Tensor, labels: Tensor, recipe: Recipe, steps: int, device: str) -> Stock:
    """The loop of any tutorial, on as many threads as torch likes."""
    torch.manual_seed(0)
    model = Stock(recipe.dropout).to(device)
    optimizer = torch.optim.Adam(model.parameters(), PAPER.learning_rate)
    loader = DataLoader(TensorDataset(inputs, labels), recipe.batch_size, shuffle=True, pin_memory=device == "cuda")
    for x, y in islice(chain.from_iterable(repeat(loader)), steps):
        loss = nn.functional.cross_entropy(model(x.to(device)), y.to(device))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return model.cpu().eval()  # which also waits for the device


def train_ours(table: np.ndarray, examples: Examples, recipe: Recipe, fits: int, steps: int, device: str) -> None:
    """So many fits, side by side."""
    recipe, kind = replace(recipe, train_steps=steps), Network if recipe.paper else MarginNetwork

    def fit(seed: int) -> None:
        with seeded(seed):
            network = kind(Transformer, recipe, WINDOWS, FEATURES)
        with single_threaded(), own_stream(torch.device(device)):
            torch.stack(list(train(network.to(device), table, examples, recipe, seed))).cpu()

    with single_threaded():
        side_by_side(fit, range(fits))


def seconds(work: Callable[[int], object], steps: int) -> float:
    work(5)  # imports and first calls are not timed
    started = time.perf_counter()
    work(steps)
    return time.perf_counter() - started


def compare_rates(name: str, device: str, steps: int) -> None:
    """The stock loop has the recipe's batch size."""
    recipe, random, rows = RECIPES[name], np.random.default_rng(0), SEGMENTS[device] * (FOLDS - 1) // FOLDS
    table = random.standard_normal((2 * rows + WINDOWS, FEATURES), np.float32)
    members = (2 * np.arange(rows)[:, None] + np.arange(WINDOWS)).astype(np.int32)
    labels, nothing = random.integers(2, size=rows), np.zeros((rows, 1), np.float32)
    targets = labels if recipe.paper else random.uniform(-1, 1, (rows, CRITERION_COUNT)).astype(np.float32)
    examples, samples = Examples(members, targets, nothing, nothing), steps * recipe.batch_size
    stock = partial(train_stock, torch.from_numpy(table[members]), torch.from_numpy(labels), recipe, device=device)
    stock_rate = samples / seconds(stock, steps)
    print(f"  the {name} recipe, {steps:,} steps, stock: {stock_rate:,.0f} segments/s")
    for fits in (1, FOLDS):
        rate = fits * samples / seconds(partial(train_ours, table, examples, recipe, fits, device=device), steps)
        print(f"    ours, {fits} at once: {rate:,.0f} segments/s, {rate / stock_rate:.1f} times", flush=True)


def compare_one_fold(paths: list[Path], device: str, epochs: int) -> None:
    settings = Settings(device=device)
    dataset = load_dataset(paths, settings)
    fold = cross_validation(dataset, settings)[0]
    truth = labels_of(fold.test, fold.rule)
    print(f"{device}: {dataset.segments.height:,} segments, of which {fold.train.height:,} are trained on")

    torch.ones(1, device=device).item()  # neither pays for starting the device
    started = time.perf_counter()
    (classifier,) = fit_networks("transformer", dataset, [fold], settings, lambda _: None)
    our_s = time.perf_counter() - started
    our_f1 = scores(truth, classifier.predict(dataset.inputs, fold.test))["f1"]
    print(f"  the default recipe, with examples and calibration: F1 {our_f1:.4f} in {our_s:,.1f} s", flush=True)

    seen, unseen = (dataset.inputs[window_rows(rows, WINDOWS)] for rows in (fold.train, fold.test))
    scaler = Network(Transformer, PAPER, WINDOWS, FEATURES)
    scaler.fit_scaler(seen.reshape(-1, FEATURES), fill_values(False, dataset.feature_names))
    inputs, labels = scaler.scale(torch.from_numpy(seen)), torch.tensor(labels_of(fold.train, fold.rule)).long()
    started = time.perf_counter()
    model = train_stock(inputs, labels, PAPER, epochs * -(-len(labels) // PAPER.batch_size), device)
    stock_s = time.perf_counter() - started
    with torch.no_grad():
        chances = torch.cat([model(x).softmax(1)[:, 1] for x in scaler.scale(torch.from_numpy(unseen)).split(1024)])
    stock_f1 = scores(truth, chances.numpy())["f1"]
    print(f"  stock, {epochs} epochs: F1 {stock_f1:.4f} in {stock_s:,.1f} s, {stock_s / our_s:.1f} times as long")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--full", nargs="+", type=Path, metavar="PATH", help="trajectory files or folders")
    parser.add_argument("--epochs", type=int, default=EPOCHS, help="of the stock fold under --full")
    devices = ["cuda", "cpu"] if torch.cuda.is_available() else ["cpu"]
    parser.add_argument("--devices", nargs="+", choices=devices, default=devices)
    options = parser.parse_args()
    for device in options.devices:
        print(torch.cuda.get_device_name() if device == "cuda" else f"CPU, {torch.get_num_threads()} threads")
        if options.full:
            compare_one_fold(options.full, device, options.epochs)
            continue
        compare_rates("paper", device, STEPS[device])
        compare_rates("default", device, min(STEPS[device], LONGEST_DEFAULT_FIT))
        if device == "cuda":
            encoder_training.compare_rates(torch.device(device))


if __name__ == "__main__":
    main()
