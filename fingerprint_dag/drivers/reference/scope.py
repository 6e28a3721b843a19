"""The traffic that a reference has seen, and why a driver outside it, or hardly seen, gets no score."""

from collections.abc import Callable
from enum import StrEnum
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from fingerprint_dag.drivers.observation.samples import SAMPLE_S
from fingerprint_dag.drivers.reference.evidence import Evidence
from fingerprint_dag.drivers.reference.traits import FEWEST_VEHICLES, Trait
from fingerprint_dag.trajectories.traffic.context import MOVING_MPS

SHORTEST_DRIVE_S = 5
SPEED_MARGIN_MPS = 3.0  # further than this outside the reference's speeds, there is nobody to compare with
# Even jammed freeway traffic stands for less of the time than this, and traffic at signals for more.
INTERRUPTED_SHARE = 0.2
# How far beyond the reference's `jitters` a source is of another kind. One kind of tracking varies by less, and two
# by several times. One logger's trips reach 2.5 times its usual range, and raw logs start at 3.4 times Chicago's.
TRAFFIC_JITTER_FACTOR, LOG_JITTER_FACTOR = 2, 3


class Unscored(StrEnum):
    """The values of `unscored_reason`."""

    BRIEF = f"seen moving for under {SHORTEST_DRIVE_S} s"
    FEW_DRIVERS = f"fewer than {FEWEST_VEHICLES} moving vehicles to compare with"
    STOPS = "traffic that stops, as at signals, which the model has not seen"
    SPEEDS = "traffic faster or slower than any that the model has seen"
    NO_EVIDENCE = "too little seen of following, or of free driving on a road that the model knows"
    NO_MANOEUVRES = "too little seen of speeding up and braking"


class Scope(BaseModel, frozen=True):
    speeds: tuple[float, float]  # of the traffic
    interrupted_flow: bool = False  # it has seen traffic that stands for much of the time
    jitters: tuple[float, float] | None = None  # the usual range of its basis's `jitter`; None takes any source

    @classmethod
    def fit(cls, evidence: Evidence) -> Self:
        speeds = _traffic_speeds(evidence)
        seen = ~np.isnan(speeds) & ~seen_briefly(evidence)[evidence.columns["vehicle"]]
        _, vehicle = np.unique(evidence.columns["vehicle"][seen], return_inverse=True)
        means = np.bincount(vehicle, speeds[seen]) / np.bincount(vehicle)
        # Tracking faults make the extreme samples, but every vehicle of the reference must lie inside its range.
        ends = np.r_[np.quantile(speeds[seen], [0.01, 0.99]), means]
        interrupted = np.count_nonzero(evidence.count(evidence.columns["standing_share"] > INTERRUPTED_SHARE))
        return cls(
            speeds=(ends.min(), ends.max()),
            # A manoeuvre is compared with others of its kind, however long the waits between them.
            interrupted_flow=not _in_traffic(evidence) or bool(interrupted >= min(FEWEST_VEHICLES, len(means) / 10)),
            jitters=_usual_jitters(evidence),
        )

    def reasons(self, evidence: Evidence) -> NDArray[np.str_]:
        """For each vehicle, why it cannot be compared with the reference, or an empty text."""
        moving = evidence.columns["speed"] >= MOVING_MPS
        interrupted = evidence.count(evidence.columns["standing_share"] > INTERRUPTED_SHARE) > 0
        faults = {
            Unscored.BRIEF: seen_briefly(evidence),
            Unscored.STOPS: interrupted & (not self.interrupted_flow),
            Unscored.SPEEDS: evidence.count(moving & self._at_known_speeds(evidence)) < evidence.count(moving) / 2,
        }
        return np.select(list(faults.values()), [reason.value for reason in faults], "")

    def other_logger(self, evidence: Evidence) -> NDArray[np.bool_]:
        """For each vehicle, whether all its traits rest on a speed that is logged unlike the reference's."""
        return (evidence.count(self._measured_unlike(evidence)) > 0) & (not _in_traffic(evidence))

    def usable(self, evidence: Evidence) -> Callable[[Trait], NDArray[np.bool_]]:
        """For a trait, the samples that can be compared with the reference's."""
        comparable = (self.reasons(evidence) == "") & ~self.other_logger(evidence)
        inside = self._at_known_speeds(evidence) & comparable[evidence.columns["vehicle"]]
        alike = inside & ~self._measured_unlike(evidence)
        return lambda trait: alike if trait.from_acceleration else inside

    def _at_known_speeds(self, evidence: Evidence) -> NDArray[np.bool_]:
        speeds = _traffic_speeds(evidence)
        return (speeds >= self.speeds[0] - SPEED_MARGIN_MPS) & (speeds <= self.speeds[1] + SPEED_MARGIN_MPS)

    def _measured_unlike(self, evidence: Evidence) -> NDArray[np.bool_]:
        """The samples whose acceleration is much rougher or smoother than the reference's."""
        jitters, (least, most) = evidence.columns["jitter"], self.jitters or (0, np.inf)
        factor = TRAFFIC_JITTER_FACTOR if _in_traffic(evidence) else LOG_JITTER_FACTOR
        return (jitters < least / factor) | (jitters > most * factor)


def _usual_jitters(evidence: Evidence) -> tuple[float, float] | None:
    """Of traffic, the whole range, since each road has a level of its own.

    Logs have none, and a smoother logger would pass for a gentler driver. So they are held to the commonest one: the
    narrowest range with half of the driving (the shorth).
    """
    if not len(jitters := np.sort(evidence.columns["jitter"][evidence.columns["jitter"] > 0])):
        return None
    span = len(jitters) - 1 if _in_traffic(evidence) else len(jitters) // 2
    first = np.argmin(jitters[span:] / jitters[: len(jitters) - span])
    return jitters[first], jitters[first + span]


def _in_traffic(evidence: Evidence) -> bool:
    return "ambient_speed" in evidence.columns


def seen_briefly(evidence: Evidence) -> NDArray[np.bool_]:
    return evidence.count(evidence.columns["speed"] >= MOVING_MPS) * SAMPLE_S < SHORTEST_DRIVE_S


def _traffic_speeds(evidence: Evidence) -> NDArray:
    """On a known road, the speed that others set, so that one who speeds there is scored; else the vehicle's own."""
    if not _in_traffic(evidence):
        return evidence.columns["speed"]
    ambient = evidence.columns["ambient_speed"]
    return np.where(np.isnan(ambient) | (evidence.columns["road"] < 0), evidence.columns["speed"], ambient)
