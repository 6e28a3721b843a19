"""Aggressiveness as the common factor of the scored traits: their loadings, and each driver's posterior."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from pydantic import BaseModel

from fingerprint_dag.drivers.reference.trait_model import Estimate
from fingerprint_dag.drivers.reference.traits import Trait
from fingerprint_dag.stats import Floats

LOADING_BOUNDS = (0.1, 0.95)
MISFIT = 0.05  # one factor explains a correlation between two traits only this well, however many drivers there are
SWEEPS = 50
NOISE_SHRINKAGE = 20  # as if this many more drivers had shown no correlation between the traits' errors


class Factor(BaseModel, frozen=True):
    """Everything is by trait. The score is the weighted sum of a driver's traits, scaled for how much was seen."""

    loadings: dict[str, float] = {}  # the correlation between aggressiveness and the trait measured without error
    weights: dict[str, float] = {}  # they add up to 1
    error_correlations: dict[str, dict[str, float]] = {}  # one burst of speed shows in several traits

    @classmethod
    def fit(cls, halves: Mapping[Trait, Floats], estimates: Mapping[str, Estimate]) -> Self:
        """`halves` has each scored trait's unshrunk levels in the two halves of each person's driving."""
        traits = list(halves)
        if not traits:
            return cls()
        names = [trait.name for trait in traits]
        first, second = np.transpose(list(halves.values()), (2, 1, 0))
        loadings, errors = _loadings(first, second, traits), _errors(first - second)
        typical = np.array([np.mean(own[own > 0]) for own in (estimates[name].certainty for name in names)])
        weights = _weights(loadings, typical, errors)
        return cls(
            loadings=dict(zip(names, np.minimum(loadings, [trait.trusted_loading for trait in traits]), strict=True)),
            weights=dict(zip(names, weights / weights.sum(), strict=True)),
            error_correlations={n: dict(zip(names, row, strict=True)) for n, row in zip(names, errors, strict=True)},
        )

    def posterior(self, estimates: Mapping[str, Estimate], vehicles: int) -> Estimate:
        """Each driver's aggressiveness, which is a standard normal before anything is seen."""
        names = [name for name in self.loadings if name in estimates]
        if not names:
            return Estimate(np.zeros(vehicles), np.zeros(vehicles))
        levels, certainty = np.nan_to_num(np.transpose([estimates[name] for name in names], (1, 2, 0)))
        weights, loadings = (np.array([values[name] for name in names]) for values in (self.weights, self.loadings))
        errors = np.array([[self.error_correlations[one][other] for other in names] for one in names])
        covariance = certainty @ (weights * loadings)  # of the weighted sum with aggressiveness
        personal = certainty**2 @ (weights**2 * (1 - loadings**2))
        noise = weights * np.sqrt(certainty * (1 - certainty))
        slope = covariance / np.maximum(covariance**2 + personal + (noise @ errors * noise).sum(axis=1), 1e-300)
        return Estimate(slope * (levels @ weights), slope * covariance)


def _loadings(first: Floats, second: Floats, traits: Sequence[Trait]) -> Floats:
    """The posterior mode, by coordinate descent, given that two traits covary by the product of their loadings.

    A trait in one half is set against another in the other half, so that one manoeuvre cannot make the two agree.
    """
    seen = (~np.isnan(first)).astype(float)
    first, second, pairs = np.nan_to_num(first), np.nan_to_num(second), seen.T @ seen
    covariance = (first.T @ second + second.T @ first) / np.maximum(2 * pairs, 1)
    variance = (first**2 + second**2).sum(axis=0) / np.maximum(2 * pairs.diagonal(), 1)
    precision = pairs / (np.outer(variance, variance) / 2 + pairs * MISFIT**2 + 1e-12)
    alike = np.array([trait.from_acceleration for trait in traits])
    precision[np.outer(alike, alike) | np.eye(len(traits), dtype=bool)] = 0  # their agreement shows nothing
    # A trait that defines aggressiveness counts no less because the minor ones do not go with it.
    defining = np.array([trait.defining for trait in traits])
    precision[np.outer(defining, ~defining)] = 0
    priors = [trait.loading for trait in traits]
    loadings = np.array([mean for mean, _ in priors])
    for _ in range(SWEEPS):
        for trait, (mean, deviation) in enumerate(priors):
            slopes = precision[trait] * loadings
            mode = (slopes @ covariance[trait] + mean / deviation**2) / (slopes @ loadings + 1 / deviation**2)
            loadings[trait] = np.clip(mode, *LOADING_BOUNDS)
    return loadings


def _errors(differences: Floats) -> Floats:
    """The correlations between the traits' differences from one half to the other, which hold only their errors."""
    differences = np.nan_to_num(differences[~np.isnan(differences).all(axis=1)])
    standard = differences / np.maximum(np.linalg.norm(differences, axis=0), 1e-12)
    correlations = standard.T @ standard * len(standard) / (len(standard) + NOISE_SHRINKAGE)
    np.fill_diagonal(correlations, 1)
    return correlations


def _weights(loadings: Floats, certainty: Floats, errors: Floats) -> Floats:
    """Thomson's regression weights for a typical track, with none below 0."""
    from scipy.optimize import nnls  # only fitting needs it, and scoring should not wait for its import

    shared, noise = certainty * loadings, np.sqrt(certainty * (1 - certainty))
    covariance = np.outer(shared, shared) + np.diag(certainty**2 * (1 - loadings**2)) + np.outer(noise, noise) * errors
    root = np.linalg.cholesky(covariance)
    return nnls(root.T, np.linalg.solve(root, shared))[0]
