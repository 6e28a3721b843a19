"""The Intelligent Driver Model, fitted to all drivers at once by simulating their whole following episodes.

Stepping through time would cost a Python call a step. Instead the model's equation of motion, in central differences,
is solved for every step of every episode together by Newton's method: linearised about the current trajectories it is
one banded triangular system. The same system gives each trajectory's sensitivity to the parameters, so trajectories
and parameters converge together.
"""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.linalg.lapack import dtbtrs

from fingerprint_dag.drivers.observation.samples import SAMPLE_FRAMES, SAMPLE_S
from fingerprint_dag.schema import ENGINE
from fingerprint_dag.stats import Floats
from fingerprint_dag.trajectories.runs import Runs, changes

IDM_COLUMNS = ["idm_desired_speed_mps", "idm_time_gap_s", "idm_jam_gap_m", "idm_accel_mps2", "idm_decel_mps2"]
TEXTBOOK = np.array([30.0, 1.2, 2.0, 1.2, 1.8])
LOWEST, HIGHEST = np.log([5.0, 0.1, 0.2, 0.3, 0.7]), np.log([70.0, 5.0, 12.0, 5.0, 6.0])
PRIOR_SPREAD = np.array([0.25, 0.5, 0.5, 0.5, 0.5])  # between drivers, in the logarithm of each parameter
# The model is only roughly right, so a parameter that hardly shows would drift to absorb its faults however many
# drivers there are. The textbook's value therefore counts as if this share of the drivers had shown it.
TEXTBOOK_SHARE = np.array([0.01, 0.01, 0.1, 0.1, 0.1])
POOLING_ROUNDS = 2
MEMORY_SAMPLES = 20  # spacing errors persist for about ten seconds, so this many samples are worth one
IDENTIFIED = 0.5  # a parameter is reported where the data leaves at most this share of its prior variance
BLOCK_SAMPLES = 20_000  # fitted together: their working arrays stay in the processor's cache
ITERATIONS = 24
ROUGH_ITERATIONS = 5  # at first cars may roll backwards: a false stop in a rough trajectory is slow to undo
LARGEST_STEP = 0.4
SMALLEST_GAP_M = 0.1
STIFFEST = 2  # beyond 4, as in a long wait at a tiny gap, Newton's correction grows with every step until it overflows
SOLVED_M = 0.01  # trajectories that Newton's method would move by less than this obey the model
SETTLED_M = 1e-6  # a driver whose trajectory moves less than this needs no more iterations
FIT_SETTLED_M, FIT_SETTLED_STEP = 1e-3, 1e-4  # the same in a fit, for the trajectory and the log parameters
_UPPER = np.triu_indices(len(TEXTBOOK))


@dataclass(frozen=True)
class Episodes:
    """Samples of following episodes, end to end. A driver's episodes are adjacent."""

    driver: NDArray[np.integer]
    position: Floats
    gap: Floats
    leader_speed: Floats
    given: NDArray[np.bool_]  # the first two samples of an episode, which set its position and speed

    @classmethod
    def of(cls, samples: pl.DataFrame) -> Self:
        known = (pl.col(name).is_not_null() for name in ("episode", "position_m", "speed_mps", "closing_mps"))
        another = (pl.col(name).ne_missing(pl.col(name).shift(2)) for name in ("episode", "vehicle"))
        rows = (
            samples.lazy()
            .filter(known)
            .select(
                "vehicle",
                "position_m",
                pl.col("gap_m").cast(pl.Float64),
                (pl.col("speed_mps") - pl.col("closing_mps")).clip(0).cast(pl.Float64),
                # After samples of unknown motion, an episode starts afresh.
                pl.any_horizontal(*another, pl.col("frame").diff(2) != 2 * SAMPLE_FRAMES),
            )
        )
        return cls(*(column.to_numpy() for column in rows.collect(engine=ENGINE)))

    def __getitem__(self, rows: NDArray[np.intp] | slice) -> Self:
        """The samples of some of the drivers."""
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))


@dataclass(frozen=True)
class Fits:
    """What each driver's episodes say of their log parameters, in Laplace's approximation."""

    parameters: Floats  # drawn towards the pooled ones
    information: Floats  # [driver, parameter, parameter]: the curvature of the likelihood, and 0 with no solution
    gradient: Floats  # of the log likelihood at `parameters`, which the prior's pull balances
    gap_error_m: Floats
    top_speed_mps: Floats

    @property
    def identified(self) -> NDArray[np.bool_]:
        return are_identified(np.log(self.parameters), self.information)

    def table(self) -> pl.DataFrame:
        return pl.DataFrame(vars(self))

    @classmethod
    def of(cls, table: pl.DataFrame) -> Self:
        """The reverse of `table`."""
        return cls(*(table[field.name].to_numpy() for field in fields(cls)))


def are_identified(logs: Floats, information: Floats) -> NDArray[np.bool_]:
    return (_variance_left(information) <= IDENTIFIED) & (logs > LOWEST + 1e-9) & (logs < HIGHEST - 1e-9)


def _variance_left(information: Floats) -> Floats:
    """The share of each parameter's variance between drivers that is left after this much evidence."""
    covariance = np.linalg.inv(information + np.diag(PRIOR_SPREAD**-2))
    return np.diagonal(covariance, axis1=1, axis2=2) / PRIOR_SPREAD**2


def textbook_drivers(drivers: int) -> Floats:
    """How many drivers the textbook's parameters count for, beside so many real ones."""
    return 0.5 + TEXTBOOK_SHARE * drivers


def fit_pooled(episodes: Episodes) -> Floats:
    """The typical driver: the mean of a hierarchical model, by the iterated two-stage method.

    One fit to everybody would spend the parameters on the differences between drivers, and describe none of them.
    """
    present, group = np.unique(episodes.driver, return_inverse=True)
    textbook = typical = np.log(TEXTBOOK)
    pull = textbook_drivers(len(present))
    for _ in range(POOLING_ROUNDS if len(present) else 0):
        logs, information, _ = _fit(episodes, group, np.tile(typical, (len(present), 1)))
        shown = (1 - _variance_left(information)).sum(axis=0)
        step = ((logs - typical).sum(axis=0) + pull * (textbook - typical)) / (shown + pull)
        typical = np.clip(typical + step, LOWEST, HIGHEST)
    return np.exp(typical)


def fit_drivers(episodes: Episodes, drivers: int, pooled: Floats) -> Fits:
    parameters, errors = np.tile(pooled, (drivers, 1)), np.full(drivers, np.nan)
    information = np.zeros((drivers, len(pooled), len(pooled)))
    for block in Runs.starting(changes(episodes.driver)).blocks(BLOCK_SAMPLES) if len(episodes.driver) else []:
        some = episodes[block]
        present, group = np.unique(some.driver, return_inverse=True)
        logs, information[present], position = _fit(some, group, np.log(parameters[present]))
        parameters[present] = np.exp(logs)
        errors[present] = _gap_errors(some, _where_solved(some, position, parameters), drivers)[present]
    unsolved = np.isnan(errors)
    parameters[unsolved], information[unsolved] = pooled, 0
    top_speed = np.zeros(drivers)
    np.maximum.at(top_speed, episodes.driver[1:], np.diff(episodes.position) * ~episodes.given[1:] / SAMPLE_S)
    return Fits(parameters, information, np.log(parameters / pooled) / PRIOR_SPREAD**2, errors, top_speed)


def simulate(episodes: Episodes, parameters: Floats) -> Floats:
    """The follower's position at every sample, given a row of parameters for each driver; NaN where none is found."""
    position, rows = episodes.position.copy(), np.arange(len(episodes.driver))
    for iteration in range(4 * ITERATIONS):
        if not len(rows):
            return position
        unsettled = episodes[rows]
        (move,) = _linearise(unsettled, position[rows], parameters.T.take(unsettled.driver, axis=1), iteration)
        position[rows] = _keep_behind(unsettled, position[rows], move)
        if iteration >= ROUGH_ITERATIONS:
            rows = rows[np.bincount(unsettled.driver, np.abs(move) >= SETTLED_M)[unsettled.driver] > 0]
    return _where_solved(episodes, position, parameters)


def _where_solved(episodes: Episodes, position: Floats, parameters: Floats) -> Floats:
    (move,) = _linearise(episodes, position, parameters.T.take(episodes.driver, axis=1), ITERATIONS)
    return np.where(np.abs(move) <= SOLVED_M, position, np.nan)


def gap_errors(episodes: Episodes, parameters: Floats) -> Floats:
    """Each driver's root mean square error in metres, over simulated episodes; NaN if none, or one unsolved."""
    return _gap_errors(episodes, simulate(episodes, parameters), len(parameters))


def _gap_errors(episodes: Episodes, position: Floats, drivers: int) -> Floats:
    counts = np.bincount(episodes.driver, minlength=drivers)
    squares = np.bincount(episodes.driver, (position - episodes.position) ** 2, drivers)
    return np.sqrt(squares / np.where(counts > 0, counts, np.nan))


def _fit(episodes: Episodes, group: NDArray[np.integer], prior: Floats) -> tuple[Floats, Floats, Floats]:
    """Gauss-Newton on log parameters: them, the information on them, and the trajectories."""
    logs, position = prior.copy(), episodes.position.copy()
    information = np.empty((*prior.shape, len(TEXTBOOK)))
    drivers, rows = np.arange(len(prior)), np.arange(len(group))  # those that have not settled
    for iteration in range(ITERATIONS):
        unsettled, groups = episodes[rows], Runs.starting(changes(group[rows]))
        step, information[drivers], move = _step(
            unsettled, groups, position[rows], logs[drivers], prior[drivers], iteration
        )
        logs[drivers] += step
        position[rows] = _keep_behind(unsettled, position[rows], move)
        if iteration >= ROUGH_ITERATIONS:
            moving = np.maximum.reduceat(np.abs(move), groups.starts) >= FIT_SETTLED_M
            moving |= np.abs(step).max(axis=1) >= FIT_SETTLED_STEP
            drivers, rows = drivers[moving], rows[groups.spread(moving)]
            if not len(drivers):
                break
    return logs, information, position


def _step(
    episodes: Episodes, groups: Runs, position: Floats, logs: Floats, prior: Floats, iteration: int
) -> tuple[Floats, Floats, Floats]:
    """The change in each driver's log parameters, the information on them, and the change in positions."""
    starts, counts = groups.starts, groups.lengths
    weight = 1 / (episodes.gap + 5)  # a metre matters more in a queue than at a distance
    solved = _linearise(episodes, position, np.exp(logs).T.repeat(counts, axis=1), iteration, slopes=True)
    error, slopes = (position + solved[0] - episodes.position) * weight, solved[1:] * weight
    noise = MEMORY_SAMPLES * np.add.reduceat(error**2, starts) / counts + 1e-9
    pull = noise[:, None] / PRIOR_SPREAD**2
    products = np.array([np.add.reduceat(slopes[i] * slopes[j], starts) for i, j in zip(*_UPPER, strict=True)]).T
    curvature = np.empty((len(starts), len(TEXTBOOK), len(TEXTBOOK)))
    curvature[:, _UPPER[0], _UPPER[1]] = curvature[:, _UPPER[1], _UPPER[0]] = products
    inverse = np.linalg.inv(curvature + pull[:, :, None] * np.eye(len(TEXTBOOK)))
    gradient = np.add.reduceat(slopes * error, starts, axis=1).T + pull * (logs - prior)
    step = -np.einsum("gij,gj->gi", inverse, gradient)
    # The limit tightens, so that a fit that swings between two answers settles.
    limit = LARGEST_STEP * min(1, 2 * (1 - (iteration + 1) / ITERATIONS)) ** 2
    step *= limit / np.maximum(np.abs(step).max(axis=1, keepdims=True), max(limit, 1e-12))
    step = np.clip(logs + step, LOWEST, HIGHEST) - logs
    move = solved[0] + np.einsum("in,in->n", solved[1:], step.T.repeat(counts, axis=1))
    return step, curvature / noise[:, None, None], move


def _keep_behind(episodes: Episodes, position: Floats, move: Floats) -> Floats:
    """Limit a Newton step: the model is singular at a gap of zero, and nearly flat at a long one."""
    gap = episodes.position + episodes.gap - position
    return position + np.clip(move, -(gap + 5), 0.75 * gap)


def _linearise(
    episodes: Episodes, position: Floats, parameters: Floats, iteration: int, slopes: bool = False
) -> Floats:
    """Rows: the Newton correction to the positions, then with `slopes` their derivatives by each log parameter."""
    desired_speed, time_gap, jam_gap, accel, decel = parameters[:, 1:-1]
    before, now, after = position[:-2], position[1:-1], position[2:]
    leader_speed = episodes.leader_speed[1:-1]
    speed = np.maximum(after - before, 0) / (2 * SAMPLE_S)
    gap = np.maximum((episodes.position + episodes.gap)[1:-1] - now, SMALLEST_GAP_M)
    braking = 0.5 / np.sqrt(accel * decel)
    approach = speed * (speed - leader_speed) * braking
    dynamic_gap = np.maximum(speed * time_gap + approach, 0)
    ratio = (jam_gap + dynamic_gap) / gap
    relative = speed / desired_speed
    cube = relative * relative * relative
    model = accel * (1 - cube * relative - ratio**2)
    by_desired_gap = -2 * accel * ratio / gap
    by_dynamic_gap = by_desired_gap * (dynamic_gap > 0)
    by_speed = -4 * accel * cube / desired_speed + by_dynamic_gap * (time_gap + (2 * speed - leader_speed) * braking)
    advance = now - before + model * SAMPLE_S**2

    # Each step's equation is `after - now = max(advance, 0)`: a car stops rather than roll backwards.
    free = ~episodes.given[2:]
    rolling = free & ((advance > 0) | (iteration < ROUGH_ITERATIONS))
    damping = rolling * by_speed * (SAMPLE_S / 2)
    bands = np.ones((3, len(position)), order="F")
    bands[0, 2:] -= damping
    bands[1, 0] = 0
    bands[1, 1:-1] = -(free + rolling * (1 + np.maximum(by_desired_gap * ratio * SAMPLE_S**2, -STIFFEST)))
    bands[2, :-2] = rolling + damping
    sides = np.zeros((1 + slopes * len(TEXTBOOK), len(position)))
    sides[0, 2:] = rolling * advance - free * (after - now)
    if slopes:
        sides[1, 2:] = 4 * accel * cube * relative
        sides[2, 2:] = by_dynamic_gap * speed * time_gap
        sides[3, 2:] = by_desired_gap * jam_gap
        sides[5, 2:] = -0.5 * by_dynamic_gap * approach
        sides[4, 2:] = model + sides[5, 2:]
        sides[1:, 2:] *= rolling * SAMPLE_S**2
    return dtbtrs(bands, sides.T, uplo="L", overwrite_b=True)[0].T
