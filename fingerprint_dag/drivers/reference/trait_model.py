"""Compare drivers with what is expected of them, with empirical-Bayes shrinkage for how little was seen."""

import math
import statistics
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel

from fingerprint_dag.drivers.observation.samples import SAMPLE_S
from fingerprint_dag.drivers.reference.evidence import Evidence
from fingerprint_dag.drivers.reference.expectation import Conditions, Expectation
from fingerprint_dag.drivers.reference.traits import FEWEST_VEHICLES, Trait
from fingerprint_dag.stats import Floats
from fingerprint_dag.stats.clusters import Codes

MOST_FITTED_SAMPLES = 150_000  # of a trait; they are ample for a few dozen knots
RELIABILITY_BOUNDS = (0.01, 0.95)  # so that neither the drivers' variance nor the noise is ever 0
WINSORISED = 0.01  # of each tail, so that a few wild tracks cannot make a trait look reliable
FARTHEST_LEVEL = 4  # standard deviations, which one driver in 16,000 exceeds; beyond it, a fault is likelier
# A gap or a speed drifts about a driver's own level, as an Ornstein-Uhlenbeck process with this time constant. The
# halves of a short track share the drift and cannot measure it, so it is set for intervals to hold in simulation.
DRIFT_S = 20
LEAST_NOISE = 0.02  # of the variance of a half
LEAST_PERSONAL = 0.02  # of the variance between trips
PRIOR_COUNT = 5  # a trait's `usual_spread` counts as much as this many people, or repeated trips


class Estimate(NamedTuple):
    """A trait of each vehicle."""

    level: Floats  # the posterior mean, in standard deviations between drivers; NaN without evidence
    certainty: Floats  # the share of the prior variance that the evidence removes


class TraitFit(NamedTuple):
    model: "TraitModel"
    estimate: Estimate  # of the vehicles that it was fitted to
    # Each one's unshrunk level in two halves of its evidence, or NaN. A person's habit is in their first trip's row.
    halves: Floats


class TraitModel(BaseModel, frozen=True):
    """A random-intercept model: a trip's mean residual is the person's level, plus the trip's own, drift and noise."""

    expectation: Expectation
    driver_variance: float
    sample_variance: float  # divided by the number of samples, the quick noise in a driver's mean
    trip_variance: float = 0  # between one person's trips, however long
    reliability: float  # the correlation between halves of a track, less one standard error

    @classmethod
    def fit(cls, trait: Trait, evidence: Evidence, usable: NDArray[np.bool_]) -> TraitFit | None:
        values, conditions = evidence.of(trait, usable, trait.conditions)
        vehicle, weight = conditions["vehicle"], conditions["weight"]
        samples, counts = (np.bincount(vehicle, part, evidence.vehicles) for part in (None, weight))
        if np.count_nonzero(counts) < FEWEST_VEHICLES or np.ptp(values) < 1e-6:
            return None
        # Thinned by the clock, since the order of the rows follows the vehicles' ids.
        kept = conditions["moment"] % math.ceil(len(values) / MOST_FITTED_SAMPLES) == 0
        thinned = {name: column[kept] for name, column in conditions.items()}
        expectation = Expectation.fit(values[kept], thinned, trait.conditions)
        expected = expectation.predict(conditions)
        residuals = _residuals(trait, values, expected)
        # The mean over drivers is 0, where the fit has made it so over samples.
        owner = evidence.person if trait.by_person else np.arange(len(counts))
        means, person = _means(vehicle, residuals, weight, len(counts))[counts > 0], owner[counts > 0]
        trust = _trust(counts)
        centre = np.average(means, weights=trust / np.maximum(np.bincount(person, trust), 1)[person])
        expectation = expectation.model_copy(update={"intercept": expectation.intercept + centre})
        residuals = _residuals(trait, values, expected + centre)

        late = np.arange(len(values)) - (samples.cumsum() - samples)[vehicle] >= samples[vehicle] / 2
        halves = _means(2 * vehicle + late, residuals, weight, 2 * len(counts)).reshape(-1, 2)
        # Glimpses of a vehicle would swamp the estimate with their noise.
        typical = (samples >= 2) & (counts >= np.median(counts[counts > 0]) / 3)
        halves[~typical] = np.nan
        if np.count_nonzero(typical) < FEWEST_VEHICLES:
            reliability, variance, half_count, half_s = RELIABILITY_BOUNDS[0], residuals.var(), 1.0, SAMPLE_S
        else:
            halves = halves.clip(*np.nanquantile(halves, [WINSORISED, 1 - WINSORISED]))
            reliability, variance = measure_reliability(halves[typical]), np.nanvar(halves)
            half_count, half_s = counts[typical].mean() / 2, samples[typical].mean() / 2 * SAMPLE_S
        lasting = reliability / (1 + trait.drift * (np.expm1(-half_s / DRIFT_S) * DRIFT_S / half_s) ** 2)
        noise = max(1 - lasting * (1 + trait.drift * _drift(half_s)), LEAST_NOISE)
        variance = max(variance, 1e-12)
        lasting, noise = lasting * variance, noise * variance * half_count
        errors = (noise / counts[counts > 0]) + lasting * trait.drift * _drift(samples[counts > 0] * SAMPLE_S)
        personal, of_trip, scale = _nested_variances(means - centre, errors, person, lasting, trait.usual_spread)
        model = cls(
            expectation=expectation,
            driver_variance=personal,
            trip_variance=of_trip,
            sample_variance=noise * scale,
            reliability=reliability,
        )
        # One who drove again is halved by trips, so that one day's traffic cannot make two traits agree.
        trip = pl.DataFrame({"owner": owner}).select(pl.int_range(pl.len()).over("owner")).to_series().to_numpy()
        by_trips = _means(2 * person + trip[counts > 0] % 2, means - centre, 1 / (errors + of_trip), 2 * len(counts))
        again = np.bincount(owner)[owner, None] > 1
        halves = np.where(again, by_trips.reshape(-1, 2)[owner] / personal**0.5, halves / (personal + of_trip) ** 0.5)
        halves[(trip > 0) | np.isnan(halves).any(axis=1)] = np.nan
        return TraitFit(model, model._shrunk(trait, residuals, conditions, evidence.vehicles), halves)

    def estimate(self, trait: Trait, evidence: Evidence, usable: NDArray[np.bool_]) -> Estimate:
        values, conditions = evidence.of(trait, usable, {curve.condition for curve in self.expectation.curves})
        residuals = _residuals(trait, values, self.expectation.predict(conditions))
        return self._shrunk(trait, residuals, conditions, evidence.vehicles)

    def _shrunk(self, trait: Trait, residuals: Floats, conditions: Conditions, vehicles: int) -> Estimate:
        vehicle, weight = conditions["vehicle"], conditions["weight"]
        samples, counts = (np.bincount(vehicle, part, vehicles) for part in (None, weight))
        means = _means(vehicle, residuals, weight, vehicles)
        drift = trait.drift * _drift(np.maximum(samples, 1) * SAMPLE_S) + self.trip_variance / self.driver_variance
        certainty = counts / (counts * (1 + drift) + self.sample_variance / self.driver_variance)
        level = certainty * means / np.sqrt(self.driver_variance)
        return Estimate(level.clip(-FARTHEST_LEVEL, FARTHEST_LEVEL), certainty)


def measure_reliability(halves: Floats) -> float:
    """The correlation between the two columns, less one standard error."""
    if len(halves) < FEWEST_VEHICLES or halves.std(axis=0).min() < 1e-9:
        return RELIABILITY_BOUNDS[0]
    correlation = statistics.correlation(*halves.T.tolist())
    return float(np.clip(correlation - (1 - correlation**2) / np.sqrt(len(halves) - 1), *RELIABILITY_BOUNDS))


def heterogeneity(means: Floats, errors: Floats, person: Codes) -> tuple[float, int, float]:
    """Of trips about their person's mean: Cochran's Q, its degrees of freedom, and its rise with a variance of 1."""
    people, person = np.unique(person, return_inverse=True)
    sums = np.bincount(person, 1 / errors)
    deviations = means - _means(person, means, 1 / errors, len(people))[person]
    rise = (sums - np.bincount(person, errors**-2) / sums).sum()
    return (deviations**2 / errors).sum(), len(person) - len(people), rise


def _nested_variances(
    means: Floats, errors: Floats, person: Codes, lasting: float, usual_spread: float
) -> tuple[float, float, float]:
    """The variances between people and between one person's trips, by DerSimonian and Laird's method of moments.

    Then a factor for the errors, under 1 where trips agree better than the halves of one let us expect.
    """
    q, repeats, rise = heterogeneity(means, errors, person)
    personal, scale = lasting, min((q + PRIOR_COUNT) / (repeats + PRIOR_COUNT), 1)
    of_trip = _blend(max(q - repeats, 0) / rise if repeats else 0, repeats, (usual_spread / 2) ** 2)
    people, person = np.unique(person, return_inverse=True)
    if repeats:
        weight = 1 / (scale * errors + of_trip)
        levels, error = _means(person, means, weight, len(people)), 1 / np.bincount(person, weight)
        squares = levels**2 * len(people) / max(len(people) - 1, 1)
        personal = max(np.average(squares - error, weights=(lasting + error) ** -2), LEAST_PERSONAL * lasting)
    return _blend(personal, len(people), usual_spread**2) if usual_spread else personal, of_trip, scale


def _blend(measured: float, count: int, prior: float) -> float:
    return (count * measured + PRIOR_COUNT * prior) / (count + PRIOR_COUNT)


def _residuals(trait: Trait, values: Floats, expected: Floats) -> Floats:
    return np.clip(values - np.maximum(expected, trait.least), -trait.limit, trait.limit)


def _means(group: NDArray[np.integer], values: Floats, weight: Floats, groups: int) -> Floats:
    counts = np.bincount(group, weight, groups)
    return np.bincount(group, weight * values, groups) / np.where(counts > 0, counts, np.nan)


def _trust(counts: NDArray) -> Floats:
    """A glimpse counts for less than a track, but a slow track for no more than a quick one."""
    seen = counts[counts > 0]
    return np.minimum(seen / np.median(seen), 1)


def _drift(seconds: ArrayLike) -> Floats:
    """The share of the drift's variance that is left in its mean over this long."""
    spans = np.divide(seconds, DRIFT_S)
    return 2 * (spans + np.expm1(-spans)) / spans**2
