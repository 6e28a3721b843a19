"""Turn exact positions into what NGSIM's video tracking would have reported."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.schema import FRAME_RATE_HZ, METRES_PER_FOOT
from fingerprint_dag.sources.formats.ngsim import ACCEL_LIMIT_FTPS2
from fingerprint_dag.sources.simulation.freeway import LANE_WIDTH_M, LANES, STUDY_LENGTH_M

FIX_ERROR_M = 0.085
DRIFT_ERROR_M = 0.2
COAST_SHARE = 0.13

Floats = NDArray[np.float64]


def as_tracked(exact: pl.DataFrame, random: np.random.Generator) -> pl.DataFrame:
    """Noisy positions, speed, acceleration and lane in the study section, under NGSIM's names and in feet."""
    along = _tracked_position(exact, random) / METRES_PER_FOOT
    speed = np.gradient(along) * FRAME_RATE_HZ
    accel = np.gradient(speed) * FRAME_RATE_HZ
    across = _lateral_position(exact, speed * METRES_PER_FOOT, random)
    # Filters run over all vehicles end to end. Where they mix two vehicles, the rows are in the margins cut off here.
    return (
        exact.select("number", Frame_ID="frame")
        .with_columns(
            Local_X=(across / METRES_PER_FOOT).round(3),
            Local_Y=along.round(3),
            v_Vel=speed.round(2) + 0.0,  # adding zero turns -0.0 into 0.0
            v_Acc=accel.clip(-ACCEL_LIMIT_FTPS2, ACCEL_LIMIT_FTPS2).round(2) + 0.0,
            Lane_ID=(across // LANE_WIDTH_M + 1).clip(1, LANES).astype(np.int64),
        )
        .filter(exact["along_m"].is_between(0, STUDY_LENGTH_M))
    )


def _tracked_position(exact: pl.DataFrame, random: np.random.Generator) -> Floats:
    """Straight lines between noisy fixes, with the corners rounded.

    That gives NGSIM's pattern: spells of exactly constant speed, between bursts of impossible acceleration.
    """
    along, size = exact["along_m"].to_numpy(), exact.height
    spells = np.where(random.random(size) < COAST_SHARE, random.integers(7, 16, size), random.integers(2, 6, size))
    fixes = spells.cumsum()
    ends = exact.select(pl.col("number").is_first_distinct() | pl.col("number").is_last_distinct()).to_series()
    fixes = np.union1d(fixes[fixes < size], ends.arg_true())
    moving = (np.abs(np.gradient(along)) * FRAME_RATE_HZ / 2.5).clip(0, 1)
    error = FIX_ERROR_M * random.standard_normal(size) + DRIFT_ERROR_M * _smooth_noise(size, 25, random)
    error *= moving * _personal(exact, 0.12, random)
    lines = pl.Series(np.interp(np.arange(size), fixes, (along + error)[fixes]))
    forwards = exact.with_columns(lines=lines).select(pl.col("lines").cum_max().over("number"))
    return np.convolve(forwards.to_series().to_numpy(), [0.25, 0.5, 0.25], "same")


def _lateral_position(exact: pl.DataFrame, speed_mps: Floats, random: np.random.Generator) -> Floats:
    """SUMO keeps to the middle of a lane. Add a slow wander, which stays inside the lane, and the tracker's jitter."""
    eased = exact.select(pl.col("across_m").rolling_mean(15, min_samples=1, center=True).over("number"))
    wander = _smooth_noise(exact.height, 120, random)
    # A vehicle wanders only as it moves, so the noise is read at a pace that follows its speed.
    pace = (np.abs(speed_mps) / 12).clip(0, 1)
    wander = np.interp(pace.cumsum(), np.arange(exact.height), wander)
    offset = 0.4 * _personal(exact, 0.25, random) * wander + 0.3 * np.log(_personal(exact, 1, random))
    jitter = 0.05 * _smooth_noise(exact.height, 13, random)
    return eased.to_series().to_numpy() + 1.5 * np.tanh(offset / 1.5) + jitter


def _personal(exact: pl.DataFrame, spread: float, random: np.random.Generator) -> Floats:
    """A log-normal factor for each row, constant for a vehicle and unrelated to its driver's aggressiveness."""
    numbers = exact["number"].to_numpy()
    return random.lognormal(0, spread, numbers.max() + 1)[numbers]


def _smooth_noise(size: int, span: int, random: np.random.Generator) -> Floats:
    kernel = np.hanning(span)
    return np.convolve(random.standard_normal(size + span - 1), kernel / np.linalg.norm(kernel), "valid")
