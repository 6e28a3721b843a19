"""How probable it is that a stretch was driven by each known driver, by a stranger, or by whom it names.

Drivers are compared by cosine, and by log distance as Student's t would. A stranger is judged against the mean log
distance to all of them (cohort normalisation), because unusual traffic takes a stretch further from everyone.
"""

from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fingerprint_dag.fingerprints.adaptation import whitening
from fingerprint_dag.fingerprints.signals import WINDOW_S
from fingerprint_dag.fingerprints.tables import Matrix
from fingerprint_dag.fingerprints.trips import Numbers, Trips

CALIBRATED_S = (30, 60, 150, 300, 600, 1800)
TRIP_VARIANCE_SHARE = 0.25  # of a window's variance around its driver, the part that a whole trip shares
USUAL_IMPOSTOR = 0.5  # the log distance of another driver. It counts as one of the cohort, so that one driver is enough
SIMULATED_VARIANCE = 4.0  # of a window around its driver; it steadies the estimate from a very few windows
WELL_KNOWN_S = 300  # of a driver, or half of the usual driver's time where that is less
FEW_DRIVERS = 4  # their middle says little of drivers at large, so a cosine counts for less
NEAREST = 16  # drivers who count singly in a calibration. As many again stand for all the rest
OWN_RANK = 2 / 3  # between a mid-p value and the usual one, so that no number of trips turns 5% into more than 8%
FEWEST_OF_A_LENGTH = 20  # trips, so that one of them is 5%
STRANGE_IMPOSTORS = 0.5  # of those who drive under another's name, the share who are not known either
# Of a driver's cosine and lead over the cohort, and for a stranger of the least distance and a constant; then of
# each times the log length. They hold where no trip can be held out, and are the mean of the prior elsewhere.
USUAL_WEIGHTS = np.array([10.0, 4.5, 1.0, 0.5, 0.0, 0.0, 0.0, 0.0])
PRIOR_DEVIATIONS = np.array([5.0, 2.0, 0.5, 2.0, 3.0, 1.0, 0.2, 1.0])

Values = NDArray[np.floating]


class Likeness(NamedTuple):
    """Of stretches to drivers."""

    cosines: Matrix  # (stretch, driver), seen from the middle of all drivers
    distances: Matrix  # the log of their squares, against what is expected of the right driver
    cohort: Values  # the mean of those
    seconds: Values
    reliability: Matrix  # of each driver's mean; one who is hardly known is as good as a stranger

    def logits(self, weights: Values) -> Matrix:
        """(stretch, driver), with one more column for a stranger, if each of these is as likely beforehand."""
        cosine, lead, far, constant = (self.scales() @ weights.reshape(2, -1)).T[..., None]
        leads, beyond = self.cohort[:, None] - self.distances, self.distances.min(axis=1, keepdims=True).clip(0)
        stranger = far * beyond**2 + constant
        return np.hstack([stranger + self.reliability * (cosine * self.cosines + lead * leads - stranger), stranger])

    def scales(self) -> Matrix:
        """(stretch, 2): what the two halves of the weights are multiplied by."""
        length = np.log(self.seconds.clip(WINDOW_S, 600) / 120)
        return np.c_[np.ones(len(length)), length] * np.sqrt(np.minimum(self.seconds / WINDOW_S, 1))[:, None]


@dataclass(frozen=True)
class Gallery:
    """The known drivers' mean features."""

    middle: Values
    matrix: Matrix
    means: Matrix  # from the middle, times the matrix
    # The variance of a mean, as a share of a window's. It is one for all, or those least known would be named most.
    uncertainty: float
    window_variance: float
    reliability: Values  # 1 for a driver who is well known, and less with less driving

    @classmethod
    def of(cls, trips: Trips, adapted: bool) -> "Gallery":
        means, (matrix, variance) = trips.means(), whitening(trips)
        seconds = np.bincount(trips.driver, trips.seconds)
        uncertainty = _variance(seconds, np.bincount(trips.driver))
        # Windows overlap and share their trip, so they vary less around their own mean than new ones will.
        degrees_of_freedom = (1 - np.minimum(uncertainty, 1))[trips.driver] @ trips.count
        variance = (variance * trips.count.sum() + SIMULATED_VARIANCE) / (degrees_of_freedom + 1)
        matrix = matrix if adapted else np.eye(len(matrix))
        reliability = np.minimum(seconds / min(WELL_KNOWN_S, np.median(seconds) / 2), 1)
        middle = np.average(means, axis=0, weights=reliability)
        return cls(middle, matrix, (means - middle) @ matrix, uncertainty.mean(), variance, reliability)

    def likeness(self, rows: Matrix, seconds: Values, without: Numbers | None = None) -> Likeness:
        """`without` each row's own driver, the middle is that of the others, as it is for a stranger."""
        rows, squares = (rows - self.middle) @ self.matrix, (self.means**2).sum(axis=1)
        if without is None:
            products = rows @ self.means.T
        else:
            shift = self.means[without] / (len(self.means) - 1)
            rows, squares = rows + shift, (squares + 2 * shift @ self.means.T + _dots(shift, shift)).clip(0)
            products = rows @ self.means.T + _dots(rows, shift)
        own, expected = _dots(rows, rows), self.window_variance * (_variance(seconds, 1)[:, None] + self.uncertainty)
        distances = np.log((own + squares - 2 * products) / expected + 0.05)
        cosines = products / np.sqrt(own * squares + 1e-12) * (len(self.means) - 1) / (len(self.means) + FEW_DRIVERS)
        return Likeness(cosines, distances, _cohort(distances), seconds, self.reliability)


Folds = list[tuple[Gallery, Trips]]  # the trips that are held out, each with the gallery of the others


@dataclass(frozen=True)
class Matcher:
    names: list[str]
    gallery: Gallery
    weights: Values
    calibration_trips: int
    # For each of CALIBRATED_S that the trips reach: held-out true claims' log odds in order, and their running weight.
    honest: list[Matrix]

    @classmethod
    def fit(cls, trips: Trips, adapted: bool, folds: Folds | None = None) -> Self:
        folds = galleries(trips, adapted) if folds is None else folds
        lengths = CALIBRATED_S[: np.searchsorted(CALIBRATED_S, trips.seconds.max()) + 1] if folds else ()
        held_out = sum(len(each) for _, each in folds) if len(trips.names) > 1 else 0
        weights = _calibrate(folds, lengths) if held_out else USUAL_WEIGHTS
        matcher = cls(trips.names, Gallery.of(trips, adapted), weights, held_out, [])
        return replace(matcher, honest=[matcher._true_claims(folds, seconds) for seconds in lengths])

    def probabilities(self, likeness: Likeness, stranger_share: float) -> Matrix:
        """(stretch, driver), with one more column for a stranger."""
        logits = likeness.logits(self.weights)
        logits[:, -1] += np.log(len(self.names) * stranger_share / (1 - stranger_share))
        return _softmax(logits)

    def log_odds(self, likeness: Likeness) -> Matrix:
        """(stretch, driver): the log likelihood ratio of that driver against anyone else."""
        odds = _softmax(likeness.logits(self.weights)) + 1e-12
        known, stranger = odds[:, :-1], odds[:, -1:]
        others = (known.sum(axis=1, keepdims=True) - known) / (len(self.names) - 1) if len(self.names) > 1 else stranger
        return np.log(known / (STRANGE_IMPOSTORS * stranger + (1 - STRANGE_IMPOSTORS) * others))

    def claims(self, likeness: Likeness, claimed: Numbers) -> tuple[Values, Values]:
        """The log odds of these drivers, and how often a true claim has none better (a conformal p-value).

        A calibrated likelihood ratio bounds that share too. This holds with few trips, and where many are false.
        """
        log_odds = self.log_odds(likeness)[np.arange(len(claimed)), claimed]
        p_values = np.exp(np.minimum(log_odds, 0))
        nearest = _nearest_length(likeness.seconds).clip(0, len(self.honest) - 1)
        for length, (scores, below) in enumerate(self.honest):
            own = nearest == length
            shares = (np.append(0, below)[np.searchsorted(scores, log_odds[own] - 1e-6)] + OWN_RANK) / (below[-1] + 1)
            p_values[own] = np.minimum(p_values[own], shares)
        return log_odds, p_values

    def _true_claims(self, folds: Folds, seconds: int) -> Matrix:
        """Of about this length. Shorter trips count only where there are too few that long."""
        parts = []
        for gallery, held_out in folds:
            stretches = held_out.stretches(seconds, or_whole=True)
            log_odds = self.log_odds(gallery.likeness(stretches.rows, stretches.seconds))
            parts.append((log_odds[np.arange(len(log_odds)), stretches.driver], stretches.weights, stretches.seconds))
        scores, weights, lengths = np.concatenate(parts, axis=1)
        if weights[is_long := _nearest_length(lengths) == CALIBRATED_S.index(seconds)].sum() >= FEWEST_OF_A_LENGTH:
            scores, weights = scores[is_long], weights[is_long]
        return np.array([np.sort(scores), weights[np.argsort(scores)].cumsum()])


def galleries(trips: Trips, adapted: bool) -> Folds:
    return [(Gallery.of(known, adapted), held_out) for known, held_out in trips.folds()]


def _variance(seconds: NDArray, trips: Numbers | int) -> Values:
    return TRIP_VARIANCE_SHARE / trips + (1 - TRIP_VARIANCE_SHARE) * WINDOW_S / seconds


def _nearest_length(seconds: Values) -> Numbers:
    """Into CALIBRATED_S."""
    return np.abs(np.log(seconds[:, None] / CALIBRATED_S)).argmin(axis=1)


def _dots(rows: Matrix, others: Matrix) -> Matrix:
    return (rows * others).sum(axis=1, keepdims=True)


def _cohort(distances: Matrix) -> Values:
    return (distances.sum(axis=1) + USUAL_IMPOSTOR) / (distances.shape[1] + 1)


def _softmax(logits: Matrix) -> Matrix:
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def _calibrate(folds: Folds, lengths: tuple[int, ...]) -> Values:
    """Multinomial logistic regression on held-out stretches: each as it is, and with its driver taken for unknown."""
    from scipy.optimize import minimize

    cases = []
    for (gallery, held_out), seconds in product(folds, lengths):
        stretches = held_out.stretches(seconds, or_whole=True)
        is_own = np.arange(len(gallery.means)) == stretches.driver[:, None]
        for without, answer in ((None, 0), (stretches.driver, -1)):
            likeness = gallery.likeness(stretches.rows, stretches.seconds, without)
            order = np.argsort(np.where(is_own, -np.inf, -likeness.cosines), axis=1)[:, without is not None :]
            cosines, distances = (np.take_along_axis(each, order, 1) for each in likeness[:2])
            rest = np.array_split(np.arange(NEAREST, drivers := order.shape[1]), NEAREST)
            groups = [group for group in (*np.arange(min(NEAREST, drivers))[:, None], *rest) if len(group)]
            columns = [group[len(group) // 2] for group in groups]
            few = Likeness(
                cosines[:, columns],
                distances[:, columns],
                _cohort(distances),
                stretches.seconds,
                gallery.reliability[order[:, columns]],
            )
            terms = np.stack([few.logits(unit) for unit in np.eye(len(USUAL_WEIGHTS))], axis=-1)
            cases.append((terms, answer, np.log([*map(len, groups), drivers]), stretches.weights / len(lengths)))

    def cost(weights: Values) -> tuple[float, Values]:
        z_scores = (weights - USUAL_WEIGHTS) / PRIOR_DEVIATIONS
        total, slope = z_scores @ z_scores / 2, z_scores / PRIOR_DEVIATIONS
        for terms, answer, log_priors, counted in cases:
            flat = terms.reshape(-1, len(weights))  # one matrix product, where each stretch would get its own
            errors = _softmax((flat @ weights).reshape(len(terms), -1) + log_priors)
            total -= counted @ np.log(errors[:, answer] + 1e-300)
            errors[:, answer] -= 1
            slope = slope + (errors * counted[:, None]).ravel() @ flat
        return total, slope

    bounds = [(0, None)] * 3 + [(None, None)] * 5  # so that to be nearer never speaks against a driver
    return minimize(cost, USUAL_WEIGHTS, jac=True, method="L-BFGS-B", bounds=bounds).x
