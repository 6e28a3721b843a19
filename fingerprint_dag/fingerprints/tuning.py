"""Fine-tune the encoder on the known drivers' trips, and keep that only where days that it never saw gain."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from fingerprint_dag.fingerprints.encoding import compared
from fingerprint_dag.fingerprints.known import KnownTrips, having_basis
from fingerprint_dag.fingerprints.matching import Gallery, Matcher, Values
from fingerprint_dag.fingerprints.signals import RATE_HZ, WINDOW_S, Floats
from fingerprint_dag.fingerprints.trips import Numbers, Trips
from fingerprint_dag.fingerprints.weights import Weights
from fingerprint_dag.models.device import on_working_device
from fingerprint_dag.settings import Settings
from fingerprint_dag.stats.intervals import mean_interval

if TYPE_CHECKING:
    from fingerprint_dag.fingerprints.network import Encoder

UNSEEN_FOLDS = (1, 4)  # a driver's second day, and every third or fourth after it
# By default, a step is taken for so many seconds of driving, which keeps it to a small part of a run.
SECONDS_A_STEP = 2500
FEWEST_STEPS, MOST_STEPS = 10, 50
DRIVERS_A_STEP, WINDOWS_A_STRETCH = 16, 3
LEARNING_RATE = 3e-4
TESTED_S = 150


@dataclass(frozen=True)
class Tuning:
    """It names nobody."""

    outcome: str
    kept: bool = False
    steps: int = 0
    device: str | None = None
    drivers: int = 0
    held_out_trips: int = 0
    # How often a held-out stretch is more like its own driver than like another.
    before: float | None = None
    after: float | None = None


def tune(known: KnownTrips, settings: Settings, file: Path, log_loss: Callable[[int, float], None]) -> Tuning:
    """The weights are written to the file if they are kept."""
    basis = known.usual_basis()
    trips, steps = known.table.filter(having_basis(basis)), settings.fine_tuning_steps
    if steps is None:
        steps = min(int(trips["seconds"].sum() / SECONDS_A_STEP), MOST_STEPS)
        if steps < FEWEST_STEPS:
            hours = FEWEST_STEPS * SECONDS_A_STEP / 3600
            return Tuning(f"Not tried: by default it takes {hours:.0f} hours of driving by named drivers.")
    if not steps:
        return Tuning("Not tried: fine_tuning_steps is 0.")
    cuts = list(known.cut(_sample(trips, max(steps, MOST_STEPS) * SECONDS_A_STEP), basis))

    def encoded(encoder: "Encoder") -> Trips:
        return Trips.of(pl.concat(key(compared(windows, encoder)) for windows, key in cuts), "features")

    if not cuts or len((before := encoded(known.weights.encoder)).names) < 2:
        return Tuning("Not tried: it takes two named drivers.")
    unseen = _unseen(before)
    is_whole = np.concatenate([windows.length for windows, _ in cuts]) == WINDOW_S * RATE_HZ
    driver = np.where(is_whole & ~unseen.repeat(before.count), before.driver.repeat(before.count), -1)
    if not unseen.any() or len(np.unique(driver[driver >= 0])) < 2:
        return Tuning(f"Not tried: it takes two drivers with trips of {WINDOW_S} s, and a trip to hold out.")
    offsets = np.cumsum([0, *(len(windows.samples) for windows, _ in cuts)])
    starts = np.concatenate([windows.start + offset for (windows, _), offset in zip(cuts, offsets, strict=False)])
    samples = np.concatenate([windows.samples for windows, _ in cuts])

    def train(device: str, _: str | None) -> tuple["Encoder", str]:
        return _trained(known.weights, samples, starts, driver, steps, device, settings.seed, log_loss), device

    encoder, device = on_working_device(settings, train)
    old, new = (_rivals_beaten(each, unseen, settings.adapt_fingerprints) for each in (before, encoded(encoder)))
    if kept := bool((mean_interval(new - old, np.arange(len(old))).low or 0) > 0):
        from safetensors.torch import save_file

        save_file(encoder.state_dict(), file)
    outcome = (
        f"Kept: held-out {before.occasions} gain."
        if kept
        else f"Not kept: held-out {before.occasions} gain no more than by chance."
    )
    return Tuning(outcome, kept, steps, device, len(before.names), len(old), old.mean(), new.mean())


def tuned_matcher(known: KnownTrips, tuned: Weights, adapted: bool) -> Matcher:
    """It is calibrated only on what the encoder never saw, or it would be too sure of itself."""
    trips = Trips.of(known.on(known.usual_basis(), tuned), "features")
    return Matcher.fit(trips.holding_out(_unseen(trips)), adapted)


def _sample(trips: pl.DataFrame, seconds: float) -> pl.DataFrame:
    """The trips of the first drivers, until they make up so much driving. Those with several files come first."""
    drivers = trips.group_by("driver", maintain_order=True).agg(pl.sum("seconds"), one=pl.n_unique("file") == 1)
    drivers = drivers.sort("one", maintain_order=True).with_row_index()
    enough = (pl.col("seconds").cum_sum() > seconds) & (pl.col("index") >= 2)
    return trips.join(drivers.filter(~enough), "driver", "semi", maintain_order="left")


def _unseen(trips: Trips) -> np.ndarray:
    unseen = np.isin(trips.fold, UNSEEN_FOLDS)
    return unseen & (np.bincount(trips.driver, ~unseen) > 0)[trips.driver]


def _rivals_beaten(trips: Trips, unseen: np.ndarray, adapted: bool) -> Values:
    stretches = trips.where(unseen).stretches(TESTED_S, or_whole=True)
    return stretches.rivals_beaten(
        Gallery.of(trips.where(~unseen), adapted).likeness(stretches.rows, stretches.seconds).cosines
    )


def _trained(
    weights: Weights,
    samples: Floats,
    starts: Numbers,
    driver: Numbers,
    steps: int,
    device: str,
    seed: int,
    log_loss: Callable[[int, float], None],
) -> "Encoder":
    """As in pretraining, a few windows of each driver must pick out a few more. Those of driver -1 are left out."""
    import torch

    from fingerprint_dag.fingerprints.network import contrastive_loss
    from fingerprint_dag.models.networks.training import single_threaded

    encoder, random = deepcopy(weights.encoder).requires_grad_().to(device), np.random.default_rng(seed)
    optimizer = torch.optim.Adam(encoder.parameters(), LEARNING_RATE, fused=True)
    own = [starts[driver == each] for each in np.unique(driver[driver >= 0])]
    with single_threaded():
        for step in range(steps):
            chosen = random.permutation(len(own))[:DRIVERS_A_STEP]
            firsts = np.stack([random.choice(own[each], (2, WINDOWS_A_STRETCH)) for each in chosen], axis=1)
            windows = torch.from_numpy(samples[firsts.reshape(-1, 1) + np.arange(WINDOW_S * RATE_HZ)]).to(device)
            # A mean of several windows varies less than one does, by the root of their number.
            loss = contrastive_loss(
                encoder(windows).unflatten(0, (-1, WINDOWS_A_STRETCH)).sum(1) / WINDOWS_A_STRETCH**0.5
            )
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            log_loss(step, loss.item())
    return encoder.cpu().requires_grad_(False)
