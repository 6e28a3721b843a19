"""The drivers that one basis compares a vehicle with, and what it learnt of them."""

from collections.abc import Mapping
from functools import cache, reduce
from importlib.resources import files
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from fingerprint_dag.drivers.reference.basis import OWN_MOTION, Basis
from fingerprint_dag.drivers.reference.evidence import Evidence
from fingerprint_dag.drivers.reference.factor import Factor
from fingerprint_dag.drivers.reference.scope import Scope, Unscored, seen_briefly
from fingerprint_dag.drivers.reference.trait_model import Estimate, TraitFit, TraitModel, measure_reliability
from fingerprint_dag.drivers.reference.traits import FEWEST_VEHICLES, Trait
from fingerprint_dag.stats.clusters import count
from fingerprint_dag.threads import map_ahead

BUILT_IN_FILE = files(__package__) / "built_in_peers.json"  # `python -m benchmarks.own_motion --renew` fits it
LEAST_RELIABILITY = 0.15  # below this, a trait is mostly tracking noise or the luck of the traffic
LEAST_CERTAINTY = 0.05  # from the defining traits; with less, a score would be near 50 whatever the driver did
TRAITS_AT_ONCE = 3  # are fitted side by side, each with a copy of its samples

Estimates = dict[str, Estimate]  # by trait


class Peers(BaseModel, frozen=True):
    scope: Scope
    models: dict[str, TraitModel] = {}  # by trait; one that the data could not measure is absent
    factor: Factor = Factor()
    drivers: int | None = None  # with levels of their own; references of format 2 did not count them
    credit: str | None = None  # where the built-in peers come from

    @classmethod
    @cache
    def built_in(cls) -> Self:
        """Ordinary drivers' own motion, for logs with too few others of their kind to be compared with."""
        return cls.model_validate_json(BUILT_IN_FILE.read_bytes())

    @classmethod
    def fit(cls, basis: Basis, evidence: Evidence) -> tuple[Self, Estimates] | None:
        """The peers, and their own traits."""
        if not (seen := ~seen_briefly(evidence)).any():
            return None
        scope = Scope.fit(evidence)
        seen &= ~scope.other_logger(evidence)
        if np.count_nonzero(seen) < FEWEST_VEHICLES:
            return None
        usable = scope.usable(evidence)
        tried = map_ahead(lambda trait: TraitModel.fit(trait, evidence, usable(trait)), basis.traits, TRAITS_AT_ONCE)
        fits = {trait: fit for trait, fit in zip(basis.traits, tried, strict=True) if fit}
        models = {trait.name: fit.model for trait, fit in fits.items()}
        estimates = {trait.name: fit.estimate for trait, fit in fits.items()}
        halves = {trait: fit.halves for trait, fit in fits.items() if _is_scored(trait, fit)}
        drivers = count(evidence.person[seen]) if all(trait.by_person for trait in halves) else np.count_nonzero(seen)
        return cls(scope=scope, models=models, factor=Factor.fit(halves, estimates), drivers=drivers), estimates

    def estimates(self, basis: Basis, evidence: Evidence) -> Estimates:
        usable = self.scope.usable(evidence)
        return {
            trait.name: self.models[trait.name].estimate(trait, evidence, usable(trait))
            for trait in basis.traits
            if trait.name in self.models
        }

    def reasons(self, basis: Basis, evidence: Evidence, estimates: Estimates) -> NDArray[np.str_]:
        """For each vehicle, why it can have no score, or an empty text."""
        names = [trait.name for trait in basis.traits if trait.defining and trait.name in estimates]
        grounds = self.factor.posterior({name: estimates[name] for name in names}, evidence.vehicles).certainty
        too_little = Unscored.NO_MANOEUVRES if basis is OWN_MOTION else Unscored.NO_EVIDENCE
        reasons = self.scope.reasons(evidence)
        return np.where((reasons == "") & (grounds < LEAST_CERTAINTY), too_little.value, reasons)

    def signals(self, basis: Basis, evidence: Evidence, estimates: Estimates) -> NDArray[np.str_]:
        """For each vehicle, the signals behind the traits that weigh in its score."""
        shown = {trait.signal: np.zeros(evidence.vehicles, bool) for trait in basis.traits}
        for trait in basis.traits:
            if trait.name in estimates and self.factor.weights.get(trait.name):
                shown[trait.signal] |= ~np.isnan(estimates[trait.name].level)
        if "speed limit" in shown:  # without one, the speed was set against that of others on the same route
            unlimited = evidence.count(evidence.columns["speed_limit"] > 0) == 0
            shown |= {
                "others' speed": shown["speed limit"] & unlimited,
                "speed limit": shown["speed limit"] & ~unlimited,
            }
        words = (np.where(shown[signal], f", {signal}", "") for signal in sorted(shown) if signal != "speed")
        return reduce(np.char.add, words, np.array("speed"))

    def aggressiveness(self, estimates: Mapping[str, Estimate], rows: int) -> Estimate:
        """Less certain for the error in the mean and the spread of a few peers."""
        level, certainty = self.factor.posterior(estimates, rows)
        return Estimate(level, certainty - (certainty + level**2 / 2) / (self.drivers or np.inf))


def _is_scored(trait: Trait, fit: TraitFit) -> bool:
    if trait.must_repeat:
        return measure_reliability(fit.halves[~np.isnan(fit.halves).any(axis=1)]) >= LEAST_RELIABILITY
    return bool(trait.sign) and fit.model.reliability >= (LEAST_RELIABILITY if trait.from_acceleration else 0)
