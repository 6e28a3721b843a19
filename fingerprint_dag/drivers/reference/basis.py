"""What a score rests on: the traffic around a vehicle, or its own motion alone. Drivers are compared within one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.drivers.observation.observe import Observations
from fingerprint_dag.drivers.reference import own_motion
from fingerprint_dag.drivers.reference.situations import with_situations
from fingerprint_dag.drivers.reference.traits import CONDITIONS, TRAITS, Trait


@dataclass(frozen=True)
class Basis:
    name: str
    traits: tuple[Trait, ...]
    conditions: Mapping[str, pl.Expr]
    prepared: Callable[[pl.DataFrame], pl.DataFrame]  # adds to the samples what those expressions read
    applies: Callable[[Observations], NDArray[np.bool_]]  # to each vehicle


def _sees_traffic(one: Observations) -> NDArray[np.bool_]:
    """A log sees other traffic only through its gap."""
    followers = one.samples["vehicle"].filter(one.samples["gap_m"].is_not_null())
    return (np.bincount(followers, minlength=one.vehicles.height) > 0) | (not one.info.own_sensors)


def _is_log(one: Observations) -> NDArray[np.bool_]:
    return np.full(one.vehicles.height, one.info.own_sensors)


TRAFFIC = Basis(
    "traffic",
    tuple(trait for trait in TRAITS if trait.value is not None),
    CONDITIONS,
    with_situations,
    _sees_traffic,
)
OWN_MOTION = Basis(
    "own motion",
    own_motion.OWN_MOTION_TRAITS,
    own_motion.CONDITIONS,
    own_motion.with_manoeuvres,
    _is_log,
)
BASES = {basis.name: basis for basis in (TRAFFIC, OWN_MOTION)}  # a vehicle is scored on the first that can
