"""The population that drivers are compared with, and each driver's row in the light of it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import NormalDist
from typing import Any, Self

import numpy as np
import polars as pl
from pydantic import BaseModel
from scipy.special import ndtr

from fingerprint_dag.drivers.observation.observe import Observations
from fingerprint_dag.drivers.reference import idm
from fingerprint_dag.drivers.reference.comparison import FEWEST_VEHICLES, Estimate, Evidence, TraitModel
from fingerprint_dag.drivers.reference.expectation import Column
from fingerprint_dag.drivers.reference.roads import Roads, survey
from fingerprint_dag.drivers.reference.styles import Style, Styles, find_styles
from fingerprint_dag.drivers.reference.traits import TRAIT_NAMES, TRAITS
from fingerprint_dag.drivers.reference.weights import shared_noise, weigh
from fingerprint_dag.schema import VEHICLE_KEY
from fingerprint_dag.settings.profiles import ProfileSettings

FILE = "reference.json"
POOLED_IDM_VEHICLES = 1000


class Reference(BaseModel, frozen=True):
    vehicles: int
    roads: Roads
    models: dict[str, TraitModel]  # by trait; one that the data could not measure is absent
    weights: dict[str, float]  # of each trait in the score; they add up to 1
    spread: float  # between drivers, of the weighted sum of their true traits
    noise_factor: float  # on the variance of that sum's error, because traits err together
    interval: float
    clustering: Styles
    pooled_idm: list[float]

    @property
    def reliabilities(self) -> dict[str, float | None]:
        """For each trait, how well the halves of a passage agreed; None where it could not be measured."""
        return {name: self.models[name].reliability if name in self.models else None for name in TRAIT_NAMES}

    @property
    def styles(self) -> list[Style]:
        """From the calmest to the most aggressive."""
        return self.clustering.styles

    @property
    def continuum(self) -> bool:
        return self.clustering.continuum

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / FILE).write_text(self.model_dump_json(), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls.model_validate_json((folder / FILE).read_bytes())

    def score(self, observations: Observations) -> pl.DataFrame:
        """For each studied vehicle: its key, the score with its interval, the style and the traits."""
        evidence = Evidence.gather([observations], self.roads, self.pooled_idm[0])
        measured = [trait for trait in TRAITS if trait.name in self.models]
        estimates = {trait.name: self.models[trait.name].estimate(trait, evidence) for trait in measured}
        levels, variances = _by_trait(estimates, evidence.vehicles)
        weights, vectors = np.array([self.weights[name] for name in TRAIT_NAMES]), np.nan_to_num(levels)
        middle = (vectors * weights).sum(axis=1)
        error = np.sqrt(self.noise_factor * (variances * weights**2).sum(axis=1))
        margin = NormalDist().inv_cdf((1 + self.interval) / 2) * error
        scores = {"aggressiveness_score": middle, "score_low": middle - margin, "score_high": middle + margin}
        unscored = np.isnan(levels[:, weights > 0]).all(axis=1)
        scores = {name: np.where(unscored, np.nan, value) for name, value in scores.items()}
        reason = "too little driving seen" if self.models else "too few drivers to compare with"
        styles = pl.Series("style", self.clustering.assign(vectors), pl.String)
        return observations.vehicles.select(VEHICLE_KEY).hstack(
            [
                *(pl.Series(name, 100 * ndtr(value / self.spread), nan_to_null=True) for name, value in scores.items()),
                pl.Series("unscored_reason", [reason if one else None for one in unscored], pl.String),
                styles.scatter(np.flatnonzero(unscored), None),
                *_columns(TRAIT_NAMES, levels),
            ]
        )

    def describe(self, observations: Observations) -> pl.DataFrame:
        """The columns of `score`, then car-following parameters, exposure and event rates."""
        vehicles, episodes = observations.vehicles, idm.Episodes.of(observations.samples)
        parameters, identified, error = idm.fit_drivers(episodes, vehicles.height, np.array(self.pooled_idm))
        fitted = np.column_stack([np.where(identified, parameters, np.nan), error])
        following = _columns([*idm.IDM_COLUMNS, "idm_gap_error_m"], fitted)
        return self.score(observations).hstack([*following, *vehicles.drop(VEHICLE_KEY)])

    def contributions(self, driver: Mapping[str, Any]) -> dict[str, float]:
        """The points that each trait adds to a score of 50, given a row of the drivers table."""
        parts = {name: weight * (driver[name] or 0) for name, weight in self.weights.items() if weight}
        total = sum(parts.values())
        slope = 100 * NormalDist().pdf(0) / self.spread
        points = (driver["aggressiveness_score"] - 50) / total if abs(total) > 1e-9 else slope
        return {name: part * points for name, part in parts.items()}


def fit_reference(observations: Sequence[Observations], settings: ProfileSettings) -> Reference:
    """Learn what drivers do in which conditions, and how far each trait can be trusted. No label is used."""
    observations = sorted(observations, key=lambda one: (one.info.site, one.info.name))
    vehicles = sum(one.vehicles.height for one in observations)
    fits = {}
    if vehicles >= FEWEST_VEHICLES:
        roads, pooled_idm = survey(observations), _pooled_idm(observations, vehicles).tolist()
        evidence = Evidence.gather(observations, roads, pooled_idm[0])
        fits = {trait.name: fit for trait in TRAITS if (fit := TraitModel.fit(trait, evidence))}
    scored = {
        trait.name: fits[trait.name][:2]
        for trait in TRAITS
        if trait.sign and trait.name in fits and fits[trait.name][0].reliability >= trait.least_reliability
    }
    if not scored:
        return Reference(
            vehicles=vehicles,
            roads={},
            models={},
            weights=dict.fromkeys(TRAIT_NAMES, 0.0),
            spread=1,
            noise_factor=1,
            interval=settings.score_interval,
            clustering=Styles(),
            pooled_idm=idm.TEXTBOOK.tolist(),
        )
    models = {name: model for name, (model, _, _) in fits.items()}
    weighed = weigh(scored)
    noise_factor = shared_noise(scored, weighed)
    weights = np.array([weighed.get(name, 0) for name in TRAIT_NAMES])
    levels, variances = _by_trait({name: estimate for name, (_, _, estimate) in fits.items()}, vehicles)
    vectors = np.nan_to_num(levels)
    return Reference(
        vehicles=vehicles,
        roads=roads,
        models=models,
        weights=dict(zip(TRAIT_NAMES, weights, strict=True)),
        spread=np.sqrt(np.mean((vectors @ weights) ** 2 + noise_factor * variances @ weights**2)),
        noise_factor=noise_factor,
        interval=settings.score_interval,
        clustering=find_styles(vectors, settings.max_styles),
        pooled_idm=pooled_idm,
    )


def _by_trait(estimates: Mapping[str, Estimate], vehicles: int) -> Estimate:
    """A row for each vehicle and a column for each trait, measured or not."""
    shape = (vehicles, len(TRAITS))
    levels, variances = np.full(shape, np.nan), np.ones(shape)
    for name, estimate in estimates.items():
        column = TRAIT_NAMES.index(name)
        levels[:, column], variances[:, column] = estimate
    return levels, variances


def _pooled_idm(observations: Sequence[Observations], vehicles: int) -> Column:
    stride = -(-vehicles // POOLED_IDM_VEHICLES)
    samples = pl.concat(
        one.samples.filter(pl.col("vehicle") % stride == 0).with_columns(pl.col("vehicle") + number * vehicles)
        for number, one in enumerate(observations)
    )
    return idm.fit_pooled(idm.Episodes.of(samples))


def _columns(names: Sequence[str], values: Column) -> list[pl.Series]:
    return [pl.Series(name, column, nan_to_null=True) for name, column in zip(names, values.T, strict=True)]
