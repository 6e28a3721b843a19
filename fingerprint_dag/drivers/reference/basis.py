"""What a score rests on: the traffic around a vehicle, or its own motion alone. Drivers are compared within one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.drivers.observation.observe import Observations
from fingerprint_dag.drivers.reference import own_motion
from fingerprint_dag.drivers.reference.situations import moving, with_situations
from fingerprint_dag.drivers.reference.traits import CONDITIONS, TRAITS, Trait

NEGLIGIBLE_JITTER_MPS2 = 0.05


@dataclass(frozen=True)
class Basis:
    name: str
    traits: tuple[Trait, ...]
    conditions: Mapping[str, pl.Expr]
    jitter: pl.Expr  # how rough the source's acceleration is, from its second difference `bend`
    prepared: Callable[[pl.DataFrame], pl.DataFrame]  # adds to the samples what those expressions read
    applies: Callable[[Observations], NDArray[np.bool_]]  # to each vehicle


def _sees_traffic(one: Observations) -> NDArray[np.bool_]:
    """A log sees other traffic only through its gap."""
    followers = one.samples["vehicle"].filter(one.samples["gap_m"].is_not_null())
    return (np.bincount(followers, minlength=one.vehicles.height) > 0) | (not one.info.own_sensors)


def _is_log(one: Observations) -> NDArray[np.bool_]:
    return np.full(one.vehicles.height, one.info.own_sensors)


def _while_moving(column: str) -> pl.Expr:
    return pl.col(column).abs().filter(moving)


TRAFFIC = Basis(
    "traffic",
    tuple(trait for trait in TRAITS if trait.value is not None),
    CONDITIONS,
    # Video tracking jitters by about 0.4 m/s², and smoothed or satellite data by a negligible tenth of that.
    _while_moving("bend").median().over("recording").fill_null(0).clip(NEGLIGIBLE_JITTER_MPS2),
    with_situations,
    _sees_traffic,
)
OWN_MOTION = Basis(
    "own motion",
    own_motion.OWN_MOTION_TRAITS,
    own_motion.CONDITIONS,
    # Over the acceleration itself, so that it shows the logger's smoothing and not how hard the car is driven.
    # Chicago's smoothed logs have 0.02 to 0.11, and raw ones at 1 Hz from three other countries 0.16 to 0.36.
    (_while_moving("bend").mean() / _while_moving("accel_mps2").mean()).over("vehicle"),
    own_motion.with_manoeuvres,
    _is_log,
)
BASES = {basis.name: basis for basis in (TRAFFIC, OWN_MOTION)}  # a vehicle is scored on the first that can
