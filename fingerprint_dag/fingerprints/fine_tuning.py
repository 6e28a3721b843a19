"""Fine-tune the encoder on the known drivers' trips, and keep that only where days that it never saw gain."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from fingerprint_dag.fingerprints.adaptation import TESTED_S
from fingerprint_dag.fingerprints.driving import Flags
from fingerprint_dag.fingerprints.encoding import encode
from fingerprint_dag.fingerprints.known import KnownTrips, having_basis
from fingerprint_dag.fingerprints.matching import Gallery, Matcher, Values
from fingerprint_dag.fingerprints.signals import WINDOW_S, SignalBasis
from fingerprint_dag.fingerprints.trips import Numbers, Trips, folds_of
from fingerprint_dag.fingerprints.weights import Weights
from fingerprint_dag.fingerprints.windows import Windows
from fingerprint_dag.models.device import on_working_device
from fingerprint_dag.schema import VEHICLE_KEY
from fingerprint_dag.settings import Settings
from fingerprint_dag.stats.clusters import codes
from fingerprint_dag.stats.intervals import mean_interval

if TYPE_CHECKING:
    from fingerprint_dag.fingerprints.network import Encoder

UNSEEN_FOLDS = (1, 4)  # a driver's second day, and every third or fourth after it
# By default, a step is taken for so many seconds of driving, which keeps it to a small part of a run.
SECONDS_A_STEP = 2500
FEWEST_STEPS, MOST_STEPS = 10, 40
DRIVERS_A_STEP, WINDOWS_A_STRETCH = 16, 3
LEARNING_RATE = 3e-4


@dataclass(frozen=True)
class FineTuning:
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


def fine_tune(known: KnownTrips, settings: Settings, file: Path, log_loss: Callable[[int, float], None]) -> FineTuning:
    """The weights are written to the file if they are kept."""
    basis = known.usual_basis()
    trips, steps = known.table.filter(having_basis(basis), pl.col("seconds") >= WINDOW_S), settings.fine_tuning_steps
    if steps is None:
        steps = min(int(trips["seconds"].sum() / SECONDS_A_STEP), MOST_STEPS)
        if steps < FEWEST_STEPS:
            hours = FEWEST_STEPS * SECONDS_A_STEP / 3600
            return FineTuning(f"Not tried: by default it takes {hours:.0f} hours of driving by named drivers.")
    if not steps:
        return FineTuning("Not tried: fine_tuning_steps is 0.")
    trips = _sample(
        trips.join(_unseen(known, basis), VEHICLE_KEY, maintain_order="left"), max(steps, MOST_STEPS) * SECONDS_A_STEP
    )
    if trips["driver"].n_unique() < 2 or not trips["unseen"].any():
        return FineTuning("Not tried: it takes two named drivers, and a trip to hold out.")

    def impostors_beaten(windows: pl.DataFrame) -> Values:
        """By each held-out trip, in the order of their keys."""
        compared, unseen = _with_unseen(windows.sort(VEHICLE_KEY, maintain_order=True), trips)
        gallery = Gallery.of(compared.where(~unseen), settings.adapt_fingerprints)
        stretches = compared.where(unseen).stretches(TESTED_S, or_whole=True)
        return stretches.impostors_beaten(gallery.likeness(stretches.rows, stretches.seconds).cosines)

    old = impostors_beaten(known.on(basis, among=trips))
    # The clearest gain that there could be is the same one in every trip that has room for any.
    if settings.fine_tuning_steps is None and not _is_clear(old < 1):
        return FineTuning("Not tried: too few of the held-out trips are mistaken for any gain to show.")
    cuts = list(known.cut(trips, basis))
    owners = pl.concat(key(pl.DataFrame({"vehicle": windows.vehicle})) for windows, key in cuts)
    owners = owners.join(trips.select(*VEHICLE_KEY, "unseen"), VEHICLE_KEY, maintain_order="left")
    driver = np.where(owners["unseen"], -1, codes(owners["driver"]))

    def train(device: str, _: str | None) -> tuple["Encoder", str]:
        start = deepcopy(known.weights.encoder).to(device)
        return _trained(start, [windows for windows, _ in cuts], driver, steps, settings.seed, log_loss), device

    encoder, device = on_working_device(settings, train)
    new = impostors_beaten(pl.concat(key(encode(windows, encoder)) for windows, key in cuts))
    if kept := _is_clear(new - old):
        from safetensors.torch import save_file

        save_file(encoder.state_dict(), file)
    outcome = "Kept: what was held out gains." if kept else "Not kept: what was held out gains no more than by chance."
    return FineTuning(outcome, kept, steps, device, trips["driver"].n_unique(), len(old), old.mean(), new.mean())


def tuned_matcher(known: KnownTrips, tuned: Weights, adapted: bool) -> Matcher:
    """It is calibrated only on what the encoder never saw, or it would be too sure of itself."""
    basis = known.usual_basis()
    trips, unseen = _with_unseen(known.on(basis, tuned), _unseen(known, basis))
    return Matcher.fit(trips.holding_out(unseen), adapted)


def _is_clear(gains: Values | Flags) -> bool:
    """Whether the 95% interval of the trips' mean gain is above zero."""
    return bool((mean_interval(gains.astype(float), np.arange(len(gains))).low or 0) > 0)


def _unseen(known: KnownTrips, basis: SignalBasis) -> pl.DataFrame:
    """The key of each trip, its `fold`, and whether it is `unseen` in tuning."""
    if (trips := known.table.filter(having_basis(basis))).is_empty():
        return trips.select(*VEHICLE_KEY, fold=0, unseen=False)
    unseen = pl.col("fold").is_in(UNSEEN_FOLDS)
    return trips.with_columns(fold=folds_of(trips)[1]).select(*VEHICLE_KEY, "fold", unseen=unseen)


def _with_unseen(windows: pl.DataFrame, marked: pl.DataFrame) -> tuple[Trips, Flags]:
    trips = Trips.of(windows, "features")
    keys = windows.select(VEHICLE_KEY)[trips.start]
    return trips, keys.join(marked, VEHICLE_KEY, "left", maintain_order="left")["unseen"].to_numpy()


def _sample(trips: pl.DataFrame, seconds: float) -> pl.DataFrame:
    """So much driving, spread evenly over the folds of a few drivers. Those who can be held out come first."""
    drivers = trips.group_by("driver", maintain_order=True).agg(pl.any("unseen"))
    drivers = drivers.sort("unseen", descending=True, maintain_order=True).head(2 * DRIVERS_A_STEP)
    trips = trips.join(drivers, "driver", "semi", maintain_order="left")
    trips = trips.sort(pl.int_range(pl.len()).over("driver", "fold"), "fold", maintain_order=True)
    trips = trips.filter((pl.col("seconds").cum_sum() <= seconds) | (pl.int_range(pl.len()).over("driver") < 2))
    return trips.with_columns(pl.col("unseen") & ~pl.all("unseen").over("driver"))  # every driver stays known


def _trained(
    encoder: "Encoder",
    cuts: list[Windows],
    driver: Numbers,
    steps: int,
    seed: int,
    log_loss: Callable[[int, float], None],
) -> "Encoder":
    """As in pretraining, a few windows of each driver must pick out a few more. Those of driver -1 are left out."""
    import torch

    from fingerprint_dag.fingerprints.network import contrastive_loss
    from fingerprint_dag.models.networks.adamw import adamw_for
    from fingerprint_dag.models.networks.repeatability import single_threaded

    offsets = np.cumsum([0, *(len(each.samples) for each in cuts[:-1])])
    samples = np.concatenate([each.samples for each in cuts])
    starts = np.concatenate([each.start + offset for each, offset in zip(cuts, offsets, strict=True)])
    own = [starts[driver == each] for each in np.unique(driver[driver >= 0])]
    length, device = min(each.length.min() for each in cuts), encoder.fingerprint.weight.device
    optimizer = adamw_for(device)(encoder.requires_grad_().parameters(), LEARNING_RATE, weight_decay=0, fused=True)
    random = np.random.default_rng(seed)
    with single_threaded():
        for step in range(steps):
            chosen = random.permutation(len(own))[:DRIVERS_A_STEP]
            firsts = np.stack([random.choice(own[each], (2, WINDOWS_A_STRETCH)) for each in chosen], axis=1)
            windows = torch.from_numpy(samples[firsts.reshape(-1, 1) + np.arange(length)]).to(device)
            # A mean of several windows varies less than one does, by the root of their number.
            loss = contrastive_loss(
                encoder(windows).unflatten(0, (-1, WINDOWS_A_STRETCH)).sum(1) / WINDOWS_A_STRETCH**0.5
            )
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            log_loss(step, loss.item())
    return encoder.cpu().requires_grad_(False)
