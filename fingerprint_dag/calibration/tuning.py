"""Fit by simulation what no single trajectory shows: lane changing, and how the drivers add up to traffic.

It is the method of simulated moments, with normal priors. One simulation is too noisy for an optimiser to follow, so
each round runs a Latin hypercube of trials and fits a plane to their misfits (a response surface). SciPy's
`lsq_linear` finds the best point on that, and the next round looks more closely there.
"""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl
from scipy.optimize import lsq_linear
from scipy.stats.qmc import LatinHypercube

from fingerprint_dag.calibration.driving import TIME_GAP, Simulated
from fingerprint_dag.drivers.observation.samples import SAMPLE_S
from fingerprint_dag.drivers.reference.idm import HIGHEST, IDM_COLUMNS, LOWEST
from fingerprint_dag.stats import Floats
from fingerprint_dag.threads import side_by_side

# Each parameter's prior: its median, and the standard deviation of its logarithm.
FOLLOWING_PRIORS = {"desired_speed_scale": (1, 0.1), "time_gap_scale": (1, 0.15), "spread": (1.2, 0.25)}
# The priors and fixed values of two customs. Drivers keep right and pass on the left, as SUMO's do by default. Or they
# keep their lane, and look ahead for a faster one on either side.
CUSTOMS = [
    ({"lcSpeedGain": (2, 1.2), "lcSpeedGainRight": (0.1, 1), "lcAssertive": (1.5, 0.4), "lcKeepRight": (1, 1)}, {}),
    (
        {
            "lcSpeedGain": (2, 1.2),
            "lcSpeedGainRight": (0.5, 1),
            "lcAssertive": (2, 0.4),
            "lcSpeedGainLookahead": (3, 1),
        },
        {"lcKeepRight": 0, "lcOvertakeRight": 1},
    ),
]
FEWEST_CHANGES = 5
# The misfit that counts as one standard deviation, in each logarithm that `_moments` returns.
TOLERANCES = np.array([0.015, 0.015, 0.05, 0.03, 0.05, 0.05, 0.4, 0.2])
FOLLOWING_MOMENTS = 5
# In standard deviations of the priors: how far each round's trials lie from its centre, and any answer from the median.
REACHES, FARTHEST = (1.5, 0.8, 0.5), 3

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Tuning:
    """What is applied to every driver. By default, nothing."""

    desired_speed_scale: float = 1
    time_gap_scale: float = 1
    spread: float = 1  # shrunk estimates differ less than the drivers do; this keeps their order and correlations
    lane_changing: Mapping[str, float] = field(default_factory=dict)

    def applied(self, drivers: pl.DataFrame) -> pl.DataFrame:
        logs = pl.col(IDM_COLUMNS).log()
        typical = logs.mean().over("vehicle_class")
        spread = drivers.select((typical + self.spread * (logs - typical)).exp()).to_numpy()
        scaled = spread * [self.desired_speed_scale, self.time_gap_scale, 1, 1, 1]
        return drivers.with_columns(map(pl.Series, IDM_COLUMNS, scaled.clip(np.exp(LOWEST), np.exp(HIGHEST)).T))


@dataclass(frozen=True)
class _Search:
    """A point has the logarithm of each parameter, in standard deviations of its prior."""

    priors: Mapping[str, tuple[float, float]]
    fixed: Mapping[str, float]
    best: Floats | float = 0
    cost: float = np.inf

    def tuning(self, point: Floats | float) -> Tuning:
        medians, deviations = np.transpose(list(self.priors.values()))
        values = dict(zip(self.priors, (medians * np.exp(deviations * point)).tolist(), strict=True))
        return Tuning(**{name: values.pop(name) for name in FOLLOWING_PRIORS}, lane_changing={**values, **self.fixed})

    def improved(self, misfit: Callable[[Tuning, int], Floats], seeds: range, reach: float) -> "_Search":
        size = len(self.priors)
        points = self.best + reach * (2 * LatinHypercube(size, rng=seeds[0]).random(len(seeds)) - 1)
        misfits = side_by_side(lambda trial: misfit(self.tuning(points[trial]), seeds[trial]), range(len(seeds)))
        plane = np.linalg.lstsq(np.column_stack([np.ones(len(points)), points]), misfits)[0]
        bounds = np.maximum(self.best - reach, -FARTHEST), np.minimum(self.best + reach, FARTHEST)
        found = lsq_linear(np.vstack([plane[1:].T, np.eye(size)]), np.append(-plane[0], np.zeros(size)), bounds)
        return replace(self, best=found.x, cost=found.cost)


def tune(real: pl.DataFrame, simulate: Callable[[Tuning, int], Simulated], trials: int, what: str) -> Tuning:
    """`simulate` takes a seed, and runs so many times a round. With too few lane changes, SUMO's own model stays."""
    has_changes, target = real.select((pl.col("moved") != 0).sum()).item() >= FEWEST_CHANGES, _moments(real)

    def misfit(tuning: Tuning, seed: int) -> Floats:
        driven = simulate(tuning, seed)
        errors = ((_moments(driven.samples) - target) / TOLERANCES)[: None if has_changes else FOLLOWING_MOMENTS]
        return np.append(np.nan_to_num(errors), np.sqrt(len(driven.collision_steps)))

    searches = [_Search(FOLLOWING_PRIORS | priors, fixed) for priors, fixed in (CUSTOMS if has_changes else [({}, {})])]
    for number, reach in enumerate(REACHES, start=1):
        log.info("Fitting to %s by simulation: round %d of %d", what, number, len(REACHES))
        seeds = range(number * trials, (number + 1) * trials)
        searches = [min((each.improved(misfit, seeds, reach) for each in searches), key=lambda each: each.cost)]
    return searches[0].tuning(searches[0].best)


def _moments(samples: pl.DataFrame) -> Floats:
    """The mean and a high speed, and three time gaps; then the rate of lane changes, their side and their gaps."""
    moved, speed = pl.col("moved"), pl.col("speed_mps")
    moments = samples.select(
        speed.mean(),
        speed.quantile(0.9).alias("fast"),
        *(TIME_GAP.quantile(share, "linear").alias(str(share)) for share in (0.15, 0.5, 0.85)),
        rate=(moved.abs().sum() + 1) / (speed.sum() * SAMPLE_S),
        side=((moved > 0).sum() + 1) / ((moved < 0).sum() + 1),
        accepted=pl.min_horizontal("gap_m", "lag_gap_m").filter(moved != 0).clip(1, 50).log().mean().exp(),
    )
    return moments.select(pl.all().cast(pl.Float64).log()).to_numpy()[0]
