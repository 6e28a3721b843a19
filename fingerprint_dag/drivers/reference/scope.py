"""The traffic that a reference has seen, and why a driver outside it, or hardly seen, gets no score."""

from enum import StrEnum
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from fingerprint_dag.drivers.observation.samples import SAMPLE_S
from fingerprint_dag.drivers.reference.evidence import Evidence
from fingerprint_dag.drivers.reference.traits import FEWEST_VEHICLES
from fingerprint_dag.trajectories.traffic.context import MOVING_MPS

SHORTEST_DRIVE_S = 5
SPEED_MARGIN_MPS = 3.0  # further than this outside the reference's speeds, there is nobody to compare with
# Even jammed freeway traffic stands for less of the time than this, and traffic at signals for more.
INTERRUPTED_SHARE = 0.2
# Video tracking jitters by about 0.4 m/s², and smoothed or satellite data by a tenth of that.
JITTER_FACTOR = 2
NEGLIGIBLE_JITTER_MPS2 = 0.05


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
    jitters: tuple[float, float] | None = None  # the least and the most of its recordings, where that is known

    @classmethod
    def fit(cls, evidence: Evidence) -> Self:
        speeds = _traffic_speeds(evidence)
        seen = ~np.isnan(speeds) & ~seen_briefly(evidence)[evidence.columns["vehicle"]]
        _, vehicle = np.unique(evidence.columns["vehicle"][seen], return_inverse=True)
        means = np.bincount(vehicle, speeds[seen]) / np.bincount(vehicle)
        # Tracking faults make the extreme samples, but every vehicle of the reference must lie inside its range.
        ends = np.r_[np.quantile(speeds[seen], [0.01, 0.99]), means]
        interrupted = np.count_nonzero(evidence.count(evidence.columns["standing_share"] > INTERRUPTED_SHARE))
        jitters = _jitters(evidence)
        return cls(
            speeds=(ends.min(), ends.max()),
            # A manoeuvre is compared with others of its kind, however long the waits between them.
            interrupted_flow=not _in_traffic(evidence) or bool(interrupted >= min(FEWEST_VEHICLES, len(means) / 10)),
            jitters=(jitters.min(), jitters.max()),
        )

    def judge(self, evidence: Evidence) -> tuple[NDArray[np.bool_], NDArray[np.str_]]:
        """Which samples can be compared with the reference, and for each vehicle why none can, or an empty text."""
        speeds, moving = _traffic_speeds(evidence), evidence.columns["speed"] >= MOVING_MPS
        known = (speeds >= self.speeds[0] - SPEED_MARGIN_MPS) & (speeds <= self.speeds[1] + SPEED_MARGIN_MPS)
        interrupted = evidence.count(evidence.columns["standing_share"] > INTERRUPTED_SHARE) > 0
        faults = {
            Unscored.BRIEF: seen_briefly(evidence),
            Unscored.STOPS: interrupted & (not self.interrupted_flow),
            Unscored.SPEEDS: evidence.count(moving & known) < evidence.count(moving) / 2,
        }
        reasons = np.select(list(faults.values()), [reason.value for reason in faults], "")
        return known & (reasons == "")[evidence.columns["vehicle"]], reasons

    def measured_alike(self, evidence: Evidence) -> NDArray[np.bool_]:
        """The samples whose acceleration is about as noisy as the reference's, so that the two can be compared."""
        jitters, (least, most) = _jitters(evidence), self.jitters or (0, np.inf)
        return (jitters >= least / JITTER_FACTOR) & (jitters <= most * JITTER_FACTOR)


def _in_traffic(evidence: Evidence) -> bool:
    return "ambient_speed" in evidence.columns


def _jitters(evidence: Evidence) -> NDArray:
    return np.fmax(evidence.columns["jitter"], NEGLIGIBLE_JITTER_MPS2)


def seen_briefly(evidence: Evidence) -> NDArray[np.bool_]:
    return evidence.count(evidence.columns["speed"] >= MOVING_MPS) * SAMPLE_S < SHORTEST_DRIVE_S


def _traffic_speeds(evidence: Evidence) -> NDArray:
    """On a known road, the speed that others set, so that one who speeds there is scored; else the vehicle's own."""
    if not _in_traffic(evidence):
        return evidence.columns["speed"]
    ambient = evidence.columns["ambient_speed"]
    return np.where(np.isnan(ambient) | (evidence.columns["road"] < 0), evidence.columns["speed"], ambient)
