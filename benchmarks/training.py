"""Our training beside `nn.TransformerEncoder` with a `DataLoader`, on the CPU and on CUDA where there is a device.

python -m benchmarks.training                  rates on random inputs
python -m benchmarks.training --full PATH...   one whole fold of each on trajectory files, with its F1
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import replace
from itertools import chain, islice, repeat
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

from benchmarks.accuracy import load_dataset
from fingerprint_dag.behaviour.measure import window_rows
from fingerprint_dag.models.dataset import labels_of
from fingerprint_dag.models.folds import cross_validation
from fingerprint_dag.models.inputs import fill_values
from fingerprint_dag.models.metrics import scores
from fingerprint_dag.models.networks.fitting import fit_networks
from fingerprint_dag.models.networks.network import Network, Transformer, positional_encoding
from fingerprint_dag.models.networks.recipe import RECIPES
from fingerprint_dag.models.networks.training import Examples, seeded, single_threaded, train
from fingerprint_dag.models.parallel import side_by_side
from fingerprint_dag.settings import Settings

PAPER = RECIPES["paper"]
WINDOWS, FEATURES, FOLDS, EPOCHS = 12, 27, 5, 50
SEGMENTS = {"cpu": 100_000, "cuda": 211_824}
STEPS = {"cpu": 500, "cuda": 5000}


class Stock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        width = PAPER.network_width
        layer = nn.TransformerEncoderLayer(
            width, PAPER.attention_heads, PAPER.feed_forward_width, PAPER.dropout, batch_first=True
        )
        self.register_buffer("positions", positional_encoding(WINDOWS, width))
        self.embed = nn.Linear(FEATURES, width)
        self.encoder = nn.TransformerEncoder(layer, PAPER.network_layers)
        self.head = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Dropout(PAPER.dropout), nn.Linear(width, 2))

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.encoder(self.embed(x) + self.positions).mean(1))


def train_stock(inputs: Tensor, labels: Tensor, steps: int, device: str) -> Stock:
    """The loop of any tutorial, on as many threads as torch likes."""
    torch.manual_seed(0)
    model = Stock().to(device)
    optimizer = torch.optim.Adam(model.parameters(), PAPER.learning_rate)
    loader = DataLoader(TensorDataset(inputs, labels), PAPER.batch_size, shuffle=True, pin_memory=device == "cuda")
    for x, y in islice(chain.from_iterable(repeat(loader)), steps):
        loss = nn.functional.cross_entropy(model(x.to(device)), y.to(device))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return model.cpu().eval()  # which also waits for the device


def train_ours(table: np.ndarray, examples: Examples, steps: int, device: str) -> None:
    """The folds of the paper's recipe, side by side."""
    recipe = replace(PAPER, train_steps=steps)

    def fit(seed: int) -> None:
        with seeded(seed):
            network = Network(Transformer, recipe, WINDOWS, FEATURES).to(device)
        with single_threaded():
            torch.stack(list(train(network, table, examples, recipe, seed))).cpu()

    with single_threaded():
        side_by_side(fit, range(FOLDS))


def seconds(work: Callable[[int], object], steps: int) -> float:
    work(5)  # imports and first calls are not timed
    started = time.perf_counter()
    work(steps)
    return time.perf_counter() - started


def compare_rates(device: str, steps: int) -> None:
    random, rows = np.random.default_rng(0), SEGMENTS[device] * (FOLDS - 1) // FOLDS
    table = random.standard_normal((2 * rows + WINDOWS, FEATURES), np.float32)
    members = (2 * np.arange(rows)[:, None] + np.arange(WINDOWS)).astype(np.int32)
    labels, nothing = random.integers(2, size=rows), np.zeros((rows, 1), np.float32)
    inputs, examples = torch.from_numpy(table[members]), Examples(members, labels, nothing, nothing)
    samples = steps * PAPER.batch_size
    stock_rate = samples / seconds(lambda count: train_stock(inputs, torch.from_numpy(labels), count, device), steps)
    our_rate = FOLDS * samples / seconds(lambda count: train_ours(table, examples, count, device), steps)
    name = torch.cuda.get_device_name() if device == "cuda" else f"CPU, {torch.get_num_threads()} threads"
    print(f"{name}: {SEGMENTS[device]:,} segments, {steps:,} steps of each timed")
    print(f"  the paper's recipe, stock:            {stock_rate:>9,.0f} segments/s")
    print(f"  the paper's recipe, our five folds:   {our_rate:>9,.0f} segments/s, {our_rate / stock_rate:.1f} times")


def compare_one_fold(paths: list[Path], device: str, epochs: int) -> None:
    settings = Settings(device=device)
    dataset = load_dataset(paths, settings)
    fold = cross_validation(dataset, settings)[0]
    truth = labels_of(fold.test, fold.rule)
    print(f"{device}: {dataset.segments.height:,} segments, of which {fold.train.height:,} are trained on")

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
    model = train_stock(inputs, labels, epochs * -(-len(labels) // PAPER.batch_size), device)
    stock_s = time.perf_counter() - started
    with torch.no_grad():
        chances = torch.cat([model(x).softmax(1)[:, 1] for x in scaler.scale(torch.from_numpy(unseen)).split(1024)])
    stock_f1 = scores(truth, chances.numpy())["f1"]
    print(f"  stock, {epochs} epochs: F1 {stock_f1:.4f} in {stock_s:,.1f} s, {stock_s / our_s:.1f} times as long")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--full", nargs="+", type=Path, metavar="PATH", help="trajectory files or folders")
    parser.add_argument("--epochs", type=int, default=EPOCHS, help="of the stock fold under --full")
    parser.add_argument("--steps", type=int, help="how many steps of each to time")
    options = parser.parse_args()
    for device in ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]:
        if options.full:
            compare_one_fold(options.full, device, options.epochs)
        else:
            compare_rates(device, options.steps or STEPS[device])


if __name__ == "__main__":
    main()
