"""The population that drivers are compared with, and each driver's row in the light of it."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy.special import ndtr, ndtri

from fingerprint_dag.drivers.observation.observe import Observations
from fingerprint_dag.drivers.reference import idm
from fingerprint_dag.drivers.reference.comparison import Estimate, TraitModel
from fingerprint_dag.drivers.reference.evidence import Evidence
from fingerprint_dag.drivers.reference.expectation import Column
from fingerprint_dag.drivers.reference.factor import Factor
from fingerprint_dag.drivers.reference.migration import upgraded
from fingerprint_dag.drivers.reference.roads import Roads, road_numbers, survey
from fingerprint_dag.drivers.reference.scope import Scope, Unscored, seen_briefly
from fingerprint_dag.drivers.reference.styles import Style, assign_styles, find_styles
from fingerprint_dag.drivers.reference.traits import FEWEST_VEHICLES, TRAIT_NAMES, TRAITS, Trait
from fingerprint_dag.schema import VEHICLE_KEY
from fingerprint_dag.settings.profiles import ProfileSettings
from fingerprint_dag.trajectories.runs import Runs

SCORE = "aggressiveness_score"
FILE = "reference.json"
POOLED_IDM_VEHICLES = 500
LEAST_ACCELERATION_RELIABILITY = 0.15  # below this, a trait from acceleration is mostly tracking noise
LEAST_CERTAINTY = 0.05  # from the defining traits; with less, a score would be near 50 whatever the driver did


class Reference(BaseModel, frozen=True):
    format: Literal[2] = 2
    vehicles: int
    interval: float
    scope: Scope | None = None  # None where there were too few drivers to learn anything from
    roads: Roads = {}
    models: dict[str, TraitModel] = {}  # by trait; one that the data could not measure is absent
    factor: Factor = Factor()
    styles: list[Style] = []  # from the calmest to the most aggressive
    pooled_idm: list[float] = idm.TEXTBOOK.tolist()

    @property
    def weights(self) -> dict[str, float]:
        """Each trait's share of the score."""
        return {name: self.factor.weights.get(name, 0) for name in TRAIT_NAMES}

    @property
    def reliabilities(self) -> dict[str, float | None]:
        """For each trait, how well the halves of a track agreed; None where it could not be measured."""
        return {name: self.models[name].reliability if name in self.models else None for name in TRAIT_NAMES}

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / FILE).write_text(self.model_dump_json(), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> Self:
        """A trait that no longer exists is passed over, and one that the reference lacks stays unmeasured."""
        saved = dict(json.loads((folder / FILE).read_bytes()))
        return cls.model_validate(saved if saved.get("format", 1) > 1 else upgraded(saved))

    def score(self, observations: Observations) -> pl.DataFrame:
        """For each studied vehicle: its key, the score with its interval or why there is none, style and traits."""
        vehicles = observations.vehicles.height
        estimates: dict[str, Estimate] = {}
        reasons = np.full(vehicles, Unscored.FEW_DRIVERS.value)
        if self.scope:
            evidence = Evidence.gather([observations], self.roads, self.pooled_idm[0])
            usable, reasons = self.scope.judge(evidence)
            estimates = _estimates(self.models, evidence, usable, self.scope)
        level, certainty = self.factor.posterior(estimates, vehicles)
        defining = {trait.name: estimates[trait.name] for trait in TRAITS if trait.defining and trait.name in estimates}
        grounds = self.factor.posterior(defining, vehicles).certainty
        reasons = np.where((reasons == "") & (grounds < LEAST_CERTAINTY), Unscored.NO_EVIDENCE.value, reasons)
        scored, unmeasured = reasons == "", np.full(vehicles, np.nan)
        return observations.vehicles.select(VEHICLE_KEY).hstack(
            [
                *self.percentiles(Estimate(np.where(scored, level, np.nan), certainty)),
                _texts("unscored_reason", reasons),
                _texts("style", np.where(scored, assign_styles(self.styles, estimates, vehicles), "")),
                *(_numbers(n, estimates[n].level if n in estimates else unmeasured) for n in TRAIT_NAMES),
            ]
        )

    def describe(self, observations: Observations) -> pl.DataFrame:
        """The columns of `score`, then car-following parameters, the road, exposure and event rates."""
        vehicles, episodes = observations.vehicles, idm.Episodes.of(observations.samples)
        parameters, identified, error = idm.fit_drivers(episodes, vehicles.height, np.array(self.pooled_idm))
        following = map(_numbers, idm.IDM_COLUMNS, np.where(identified, parameters, np.nan).T)
        profiles = self.score(observations).hstack([*following, _numbers("idm_gap_error_m", error)])
        road = road_numbers(observations, self.roads)[Runs.of(observations.samples["vehicle"]).starts]
        profiles = profiles.with_columns(reference_road=pl.Series(road).replace(-1, None))
        # A user's attribute may have the name of a column of ours, such as `style`.
        return profiles.join(vehicles, on=VEHICLE_KEY, suffix="_attribute", maintain_order="left")

    def percentiles(self, aggressiveness: Estimate) -> list[pl.Series]:
        """The score and the ends of its credible interval."""
        level, certainty = aggressiveness
        margin = ndtri((1 + self.interval) / 2) * np.sqrt(1 - certainty)
        ends = {SCORE: level, "score_low": level - margin, "score_high": level + margin}
        return [_numbers(name, 100 * ndtr(value)) for name, value in ends.items()]

    def aggressiveness(self, scored: pl.DataFrame) -> Estimate:
        """The reverse of `percentiles`."""
        level, low, high = ndtri(scored.select(SCORE, "score_low", "score_high").to_numpy().T / 100)
        return Estimate(level, 1 - ((high - low) / (2 * ndtri((1 + self.interval) / 2))) ** 2)

    def contributions(self, driver: Mapping[str, Any]) -> dict[str, float]:
        """The points that each trait adds to a score of 50, given a scored row of the drivers table."""
        parts = {name: weight * (driver.get(name) or 0) for name, weight in self.weights.items() if weight}
        total = sum(parts.values())
        points = (driver[SCORE] - 50) / total if abs(total) > 1e-9 else 100 / np.sqrt(2 * np.pi)
        return {name: part * points for name, part in parts.items()}


def fit_reference(observations: Sequence[Observations], settings: ProfileSettings) -> Reference:
    """Learn what drivers do in which conditions, and how far each trait can be trusted. No label is used.

    With too few drivers, the reference scores nobody and says why.
    """
    observations = sorted(observations, key=lambda one: (one.info.site, one.info.members[0].name))
    vehicles = sum(one.vehicles.height for one in observations)
    empty = Reference(vehicles=vehicles, interval=settings.score_interval)
    if vehicles < FEWEST_VEHICLES:
        return empty
    roads, pooled_idm = survey(observations), _pooled_idm(observations, vehicles).tolist()
    evidence = Evidence.gather(observations, roads, pooled_idm[0])
    if np.count_nonzero(~seen_briefly(evidence)) < FEWEST_VEHICLES:
        return empty
    scope = Scope.fit(evidence)
    usable, _ = scope.judge(evidence)
    fits = {trait.name: fit for trait in TRAITS if (fit := TraitModel.fit(trait, evidence, usable))}
    models = {name: model for name, (model, _) in fits.items()}
    estimates = _estimates(models, evidence, usable, scope)
    return Reference(
        vehicles=vehicles,
        interval=settings.score_interval,
        scope=scope,
        roads=roads,
        models=models,
        factor=Factor.fit(
            {trait.name: fits[trait.name][1] for trait in TRAITS if _is_scored(trait, models)}, estimates
        ),
        styles=find_styles(estimates, settings.max_styles),
        pooled_idm=pooled_idm,
    )


def _is_scored(trait: Trait, models: Mapping[str, TraitModel]) -> bool:
    least = LEAST_ACCELERATION_RELIABILITY if trait.from_acceleration else 0
    return bool(trait.sign) and trait.name in models and models[trait.name].reliability >= least


def _estimates(
    models: Mapping[str, TraitModel], evidence: Evidence, usable: NDArray[np.bool_], scope: Scope
) -> dict[str, Estimate]:
    alike = usable & scope.measured_alike(evidence)
    return {
        trait.name: models[trait.name].estimate(trait, evidence, alike if trait.from_acceleration else usable)
        for trait in TRAITS
        if trait.name in models
    }


def _pooled_idm(observations: Sequence[Observations], vehicles: int) -> Column:
    """From an even sample of the vehicles in order of arrival, since their order in the table follows their ids."""
    order = ["site", "recording", "first_frame", "last_frame", "mean_speed_mps"]
    everybody = pl.concat(one.vehicles.select(order) for one in observations).with_row_index()
    chosen = everybody.sort(order, maintain_order=True)["index"].gather_every(-(-vehicles // POOLED_IDM_VEHICLES))
    parts, first = [], 0
    for one in observations:
        samples = one.samples.with_columns(pl.col("vehicle") + first)
        parts.append(samples.filter(pl.col("vehicle").is_in(chosen.implode())))
        first += one.vehicles.height
    return idm.fit_pooled(idm.Episodes.of(pl.concat(parts)))


def _numbers(name: str, values: Column) -> pl.Series:
    return pl.Series(name, values, nan_to_null=True)


def _texts(name: str, values: NDArray[np.str_]) -> pl.Series:
    return pl.Series(name, values, pl.String).replace("", None)
