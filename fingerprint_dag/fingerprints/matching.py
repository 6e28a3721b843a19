"""How probable it is that a stretch was driven by each known driver, or by a stranger.

Drivers are compared by log distance, as Student's t would. A stranger is judged against the mean log distance to all
of them (cohort normalisation), because unusual traffic takes a stretch further from everyone.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fingerprint_dag.fingerprints.adaptation import adapt_to, whitening
from fingerprint_dag.fingerprints.signals import WINDOW_S
from fingerprint_dag.fingerprints.tables import Matrix, squared_distances
from fingerprint_dag.fingerprints.trips import Trips

CALIBRATED_S = (30, 60, 150, 300)
TRIP_SHARE = 0.25  # of a window's variance around its driver, the part that a whole trip shares
USUAL_RIVAL = 0.5  # the log distance of another driver. It counts as one of the cohort, so that one driver is enough
SIMULATED_VARIANCE = 4.0  # of a window around its driver; it steadies the estimate from a very few windows
NEAREST = 20  # drivers beyond these have no weight in a calibration
# Of a driver's lead over the cohort, the cohort's distance and a constant; then of each times the log length. They hold
# where no trip can be held out, and are the mean of the prior elsewhere.
USUAL_WEIGHTS = np.array([5.0, 0.7, 1.0, 0.0, 0.0, 0.0])
PRIOR_DEVIATIONS = np.array([10.0, 2.0, 3.0, 3.0, 1.0, 1.0])


@dataclass(frozen=True)
class Gallery:
    """The known drivers' fingerprints."""

    means: Matrix
    # The variance of a mean, as a share of a window's. It is one for all, or those least known would be named most.
    uncertainty: float
    matrix: Matrix | None
    window_variance: float

    @classmethod
    def of(cls, trips: Trips, adapted: bool) -> "Gallery":
        means = trips.means()
        uncertainty = _variance(np.bincount(trips.driver, trips.seconds), trips.counts)
        squares = ((trips.rows - means[trips.driver]) ** 2).sum()
        # Windows overlap and share their trip, so they vary less around their own mean than new ones will.
        freedom = (1 - np.minimum(uncertainty, 1))[trips.driver].sum()
        variance = (squares + SIMULATED_VARIANCE) / (freedom + 1)
        return cls(means, uncertainty.mean(), whitening(trips) if adapted else None, variance)

    def log_distances(self, rows: Matrix, seconds: NDArray[np.float64]) -> Matrix:
        """(stretch, driver), against the squared distance that is expected of the right driver."""
        expected = self.window_variance * (_variance(seconds, 1)[:, None] + self.uncertainty)
        return np.log(squared_distances(rows, self.means, self.matrix) / expected + 0.05)


@dataclass(frozen=True)
class Matcher:
    names: list[str]
    gallery: Gallery
    weights: NDArray[np.float64]
    calibration_trips: int

    @classmethod
    def fit(cls, trips: Trips, may_adapt: bool = True) -> "Matcher":
        adapted = may_adapt and adapt_to(trips).matrix is not None
        held_out = sum(len(each.sample().runs) for _, each in trips.folds()) if len(trips.names) > 1 else 0
        weights = _calibrate(trips, adapted) if held_out else USUAL_WEIGHTS
        return cls(trips.names, Gallery.of(trips, adapted), weights, held_out)

    def probabilities(self, rows: Matrix, seconds: NDArray[np.float64], stranger_share: float) -> Matrix:
        """(stretch, driver), with one more column for a stranger."""
        distances = self.gallery.log_distances(rows, seconds)
        logits = _terms(distances, _cohort(distances), seconds) @ self.weights
        logits[:, -1] += np.log(len(self.names) * stranger_share / (1 - stranger_share))
        return _softmax(logits)


def _variance(seconds: NDArray, trips: NDArray[np.intp] | int) -> NDArray[np.float64]:
    return TRIP_SHARE / trips + (1 - TRIP_SHARE) * WINDOW_S / seconds


def _cohort(distances: Matrix) -> NDArray[np.float64]:
    return (distances.sum(axis=1) + USUAL_RIVAL) / (distances.shape[1] + 1)


def _terms(distances: Matrix, cohort: NDArray[np.float64], seconds: NDArray[np.float64]) -> Matrix:
    """(stretch, answer, weight). The last answer is a stranger."""
    terms = np.zeros((len(distances), distances.shape[1] + 1, 3))
    terms[:, :-1, 0], terms[:, -1, 1], terms[:, -1, 2] = cohort[:, None] - distances, cohort, 1
    length = np.log(seconds.clip(CALIBRATED_S[0], CALIBRATED_S[-1]) / 90)
    brevity = np.sqrt(np.minimum(seconds / WINDOW_S, 1))
    return np.concatenate([terms, terms * length[:, None, None]], axis=-1) * brevity[:, None, None]


def _softmax(logits: Matrix) -> Matrix:
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def _calibrate(trips: Trips, adapted: bool) -> NDArray[np.float64]:
    """Multinomial logistic regression on held-out stretches: each as it is, and with its driver taken for unknown."""
    from scipy.optimize import minimize

    cases = []
    for known, held_out in trips.folds():
        gallery, sample = Gallery.of(known, adapted), held_out.sample()
        for seconds in CALIBRATED_S:
            stretches = sample.stretches(seconds, or_whole=True)
            distances = gallery.log_distances(stretches.rows, stretches.seconds)
            is_own = np.arange(len(trips.names)) == stretches.driver[:, None]
            others = np.sort(distances[~is_own].reshape(len(distances), -1), axis=1)
            for columns, answer in ((np.c_[distances[is_own], others], 0), (others, -1)):
                terms = _terms(columns[:, :NEAREST], _cohort(columns), stretches.seconds)
                cases.append((terms, answer, np.log(columns.shape[1]), stretches.weights / len(CALIBRATED_S)))

    def cost(weights: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        surprise = (weights - USUAL_WEIGHTS) / PRIOR_DEVIATIONS
        total, slope = surprise @ surprise / 2, surprise / PRIOR_DEVIATIONS
        for terms, answer, even_odds, counted in cases:
            flat = terms.reshape(-1, len(weights))  # one matrix product, where each stretch would get its own
            logits = (flat @ weights).reshape(len(terms), -1)
            logits[:, -1] += even_odds
            errors = _softmax(logits)
            total -= counted @ np.log(errors[:, answer] + 1e-300)
            errors[:, answer] -= 1
            slope = slope + (errors * counted[:, None]).ravel() @ flat
        return total, slope

    return minimize(cost, USUAL_WEIGHTS, jac=True, method="L-BFGS-B").x
