"""Fit by simulation what no single trajectory shows: lane changing, and how the drivers add up to traffic.

It is the method of simulated moments, with normal priors. SciPy's `least_squares` minimises the misfit, and every
trial has the same seeds. Its differences take long steps, since a simulation's response to a short one is noise.
"""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import count

import numpy as np
import polars as pl
from scipy.optimize import approx_fprime, least_squares

from fingerprint_dag.calibration.driving import TIME_GAP, Driving
from fingerprint_dag.drivers.observation.samples import SAMPLE_S
from fingerprint_dag.drivers.reference.idm import HIGHEST, IDM_COLUMNS, LOWEST, Array

# Each parameter's prior: its median, and the standard deviation of its logarithm.
FOLLOWING_PRIORS = {"desired_speed_scale": (1, 0.1), "time_gap_scale": (1, 0.15), "spread": (1.2, 0.25)}
LANE_PRIORS = {"lcSpeedGain": (3, 1.5), "lcSpeedGainRight": (0.5, 1), "lcAssertive": (2, 0.4)}
# Drivers either keep right and pass on the left, or keep their lane and pass on both sides.
KEEP_RIGHT_PRIOR = {"lcKeepRight": (1, 1.5)}
KEEP_LANE = {"lcKeepRight": 0, "lcOvertakeRight": 1}
# With SUMO's default of none, drivers change lane late, and into longer gaps than real ones do.
LOOKAHEAD = {"lcSpeedGainLookahead": 5}
FEWEST_CHANGES = 5
# The misfit that counts as one standard deviation, in each logarithm that `_moments` returns.
TOLERANCES = np.array([0.01, 0.04, 0.03, 0.04, 0.04, 0.2, 0.15])
FOLLOWING_MOMENTS = 4
FARTHEST, DIFFERENCE = 3, 0.4  # in standard deviations of the priors
TRIAL_STEPS = 6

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


def tune(real: pl.DataFrame, simulate: Callable[[Tuning], Driving], what: str) -> Tuning:
    """With too few lane changes to fit, SUMO's own lane changing stays."""
    has_changes, target, trials = (
        real.select((pl.col("moved") != 0).sum()).item() >= FEWEST_CHANGES,
        _moments(real),
        count(1),
    )
    customs = [(LANE_PRIORS, KEEP_LANE | LOOKAHEAD), (LANE_PRIORS | KEEP_RIGHT_PRIOR, LOOKAHEAD)]

    def problem(priors: Mapping[str, tuple[float, float]], fixed: Mapping[str, float]) -> "_Problem":
        return _Problem(FOLLOWING_PRIORS | priors, fixed, misfit)

    def misfit(tuning: Tuning) -> Array:
        driven = simulate(tuning)
        errors = ((_moments(driven.samples) - target) / TOLERANCES)[: None if has_changes else FOLLOWING_MOMENTS]
        if (trial := next(trials)) % 10 == 0:
            log.info("Fitting %s by simulation: trial %d", what, trial)
        return np.append(np.nan_to_num(errors), np.sqrt(len(driven.collision_steps)))

    problems = [problem(*each) for each in (customs if has_changes else [({}, {})])]
    return min(problems, key=lambda each: np.square(each.residuals(each.start)).sum()).solve()


class _Problem:
    """Its variables are the parameters' logarithms, in standard deviations of their priors."""

    def __init__(
        self, priors: Mapping[str, tuple[float, float]], fixed: Mapping[str, float], misfit: Callable[[Tuning], Array]
    ) -> None:
        self.priors, self.fixed, self.misfit, self.start = priors, fixed, misfit, np.zeros(len(priors))
        self.tried: dict[bytes, Array] = {}

    def tuning(self, point: Array) -> Tuning:
        medians, deviations = np.transpose(list(self.priors.values()))
        values = dict(zip(self.priors, (medians * np.exp(deviations * point)).tolist(), strict=True))
        return Tuning(**{name: values.pop(name) for name in FOLLOWING_PRIORS}, lane_changing=values | self.fixed)

    def residuals(self, point: Array) -> Array:
        if (key := point.tobytes()) not in self.tried:
            self.tried[key] = np.append(self.misfit(self.tuning(point)), point)
        return self.tried[key]

    def solve(self) -> Tuning:
        def slopes(point: Array) -> Array:
            return approx_fprime(point, self.residuals, DIFFERENCE)

        return self.tuning(
            least_squares(self.residuals, self.start, slopes, (-FARTHEST, FARTHEST), max_nfev=TRIAL_STEPS).x
        )


def _moments(samples: pl.DataFrame) -> Array:
    """Mean speed and three quantiles of the time gap; then the rate of lane changes, their side and their gaps."""
    moved, speed = pl.col("moved"), pl.col("speed_mps")
    moments = samples.select(
        speed.mean(),
        *(TIME_GAP.quantile(share, "linear").alias(str(share)) for share in (0.15, 0.5, 0.85)),
        rate=(moved.abs().sum() + 1) / (speed.sum() * SAMPLE_S),
        side=((moved > 0).sum() + 1) / ((moved < 0).sum() + 1),
        accepted=pl.min_horizontal("gap_m", "lag_gap_m").filter(moved != 0).clip(1, 50).log().mean().exp(),
    )
    return moments.select(pl.all().cast(pl.Float64).log()).to_numpy()[0]
