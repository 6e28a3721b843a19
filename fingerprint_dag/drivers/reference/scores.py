"""The reference that drivers are compared with, and each driver's row in the light of it."""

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
from fingerprint_dag.drivers.reference.basis import BASES, OWN_MOTION, TRAFFIC, Basis
from fingerprint_dag.drivers.reference.evidence import Evidence
from fingerprint_dag.drivers.reference.migration import upgraded
from fingerprint_dag.drivers.reference.peers import Estimates, Peers
from fingerprint_dag.drivers.reference.roads import Roads, road_numbers, survey
from fingerprint_dag.drivers.reference.scope import Unscored
from fingerprint_dag.drivers.reference.styles import Style, assign_styles, find_styles
from fingerprint_dag.drivers.reference.trait_model import Estimate
from fingerprint_dag.drivers.reference.traits import FEWEST_VEHICLES, TRAIT_ERRORS, TRAIT_NAMES
from fingerprint_dag.schema import VEHICLE_KEY
from fingerprint_dag.settings.profiles import ProfileSettings
from fingerprint_dag.stats import Floats
from fingerprint_dag.trajectories.runs import Runs

SCORE = "aggressiveness_score"
FILE = "reference.json"
POOLED_IDM_VEHICLES = 500
FEWEST_PEERS = 5  # the middle of fewer drivers is less sure than the built-in peers
BUILT_IN = ", built-in reference"  # ends `score_basis` where the peers are not from the user's files

Texts = NDArray[np.str_]


class Reference(BaseModel, frozen=True):
    format: Literal[3] = 3
    vehicles: int
    interval: float
    roads: Roads = {}
    peers: dict[str, Peers] = {}  # by basis, first the one with most vehicles; absent with too few to learn from
    styles: list[Style] = []  # from the calmest to the most aggressive
    pooled_idm: list[float] = idm.TEXTBOOK.tolist()

    @property
    def weights(self) -> dict[str, float]:
        """Each trait's share of the score, on the basis that most vehicles have."""
        weights = next((peers.factor.weights for peers in self.peers.values()), {})
        return {name: weights.get(name, 0) for name in TRAIT_NAMES}

    @property
    def reliabilities(self) -> dict[str, float | None]:
        """For each trait on that basis, how well the halves of a track agreed; None where it could not be measured."""
        models = next((peers.models for peers in self.peers.values()), {})
        return {name: models[name].reliability if name in models else None for name in TRAIT_NAMES}

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / FILE).write_text(self.model_dump_json(), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> Self:
        """A trait that no longer exists is passed over, and one that the reference lacks stays unmeasured."""
        return cls.model_validate(upgraded(dict(json.loads((folder / FILE).read_bytes()))))

    def score(self, observations: Observations) -> pl.DataFrame:
        """For each studied vehicle: its key, the score with its interval or why there is none, style and traits."""
        vehicles = observations.vehicles.height
        nothing, too_few = np.full(vehicles, ""), np.full(vehicles, Unscored.FEW_DRIVERS.value)
        table = self._rows(Estimate(*np.zeros((2, vehicles))), nothing, nothing, too_few, {})
        for basis in BASES.values():
            wanted = pl.Series(basis.applies(observations)) & table[SCORE].is_null()
            if wanted.any() and (peers := self._peers(basis.name)):
                evidence = Evidence.gather(basis, [observations], self.roads, self.pooled_idm[0])
                rows = self._against(peers, basis, evidence)
                if (unlike := pl.Series(peers.scope.other_logger(evidence))).any():
                    rows = _where(unlike, self._against(Peers.built_in(), basis, evidence), rows)
                # A later basis that cannot score a vehicle either leaves it its first reason and traits.
                wanted &= rows[SCORE].is_not_null() | (table["unscored_reason"] == Unscored.FEW_DRIVERS.value)
                table = _where(wanted, rows, table)
        return observations.vehicles.select(VEHICLE_KEY).hstack(table)

    def _against(self, peers: Peers, basis: Basis, evidence: Evidence) -> pl.DataFrame:
        traits = peers.estimates(basis, evidence)
        name = np.full(evidence.vehicles, basis.name + BUILT_IN * bool(peers.credit))
        signals, reasons = peers.signals(basis, evidence, traits), peers.reasons(basis, evidence, traits)
        return self._rows(peers.aggressiveness(traits, evidence.vehicles), name, signals, reasons, traits)

    def _rows(self, score: Estimate, basis: Texts, signals: Texts, reasons: Texts, traits: Estimates) -> pl.DataFrame:
        rows, scored = len(reasons), reasons == ""
        return pl.DataFrame(
            [
                *self.percentiles(Estimate(np.where(scored, score.level, np.nan), score.certainty)),
                _texts("score_basis", np.where(scored, basis, "")),
                _texts("score_signals", np.where(scored, signals, "")),
                _texts("unscored_reason", reasons),
                _texts("style", np.where(scored, assign_styles(self.styles, traits, rows), "")),
                *trait_columns(traits, rows),
            ]
        )

    def _peers(self, basis: str) -> Peers | None:
        return self.peers.get(basis) or (Peers.built_in() if basis == OWN_MOTION.name else None)

    def fit_following(self, observations: Observations) -> idm.Fits:
        episodes = idm.Episodes.of(observations.samples)
        return idm.fit_drivers(episodes, observations.vehicles.height, np.array(self.pooled_idm))

    def describe(self, observations: Observations, fits: idm.Fits | None = None) -> pl.DataFrame:
        """The columns of `score`, then car-following parameters, the road, exposure and event rates."""
        vehicles, fits = observations.vehicles, fits or self.fit_following(observations)
        following = map(_numbers, idm.IDM_COLUMNS, np.where(fits.identified, fits.parameters, np.nan).T)
        profiles = self.score(observations).hstack([*following, _numbers("idm_gap_error_m", fits.gap_error_m)])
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

    def peers_of(self, score_basis: str | None) -> Peers:
        """Those who made a score. A table of an earlier release names no basis, and knew only traffic."""
        basis, built_in, _ = (score_basis or TRAFFIC.name).partition(BUILT_IN)
        if not (peers := self._peers(basis)):
            raise ValueError(f"This reference has made no score on the basis {score_basis!r}.")
        return Peers.built_in() if built_in and not peers.credit else peers

    def contributions(self, driver: Mapping[str, Any]) -> dict[str, float]:
        """The points that each trait adds to a score of 50, given a scored row of drivers or of pooled trips."""
        weights = self.peers_of(driver.get("score_basis")).factor.weights
        parts = {name: weight * (driver.get(name) or 0) for name, weight in weights.items() if weight}
        total = sum(parts.values())
        points = (driver[SCORE] - 50) / total if abs(total) > 1e-9 else 100 / np.sqrt(2 * np.pi)
        return {name: part * points for name, part in parts.items()}


def fit_reference(observations: Sequence[Observations], settings: ProfileSettings) -> Reference:
    """Learn what drivers do in which conditions, and how far each trait can be trusted. No label is used.

    Logs of too few drivers, or of an unusual logger, get the built-in peers. Traffic with too few gets no score.
    """
    observations = sorted(observations, key=lambda one: (one.info.site, one.info.members[0].name))
    vehicles = sum(one.vehicles.height for one in observations)
    found = {OWN_MOTION.name: Peers.built_in()} if any(one.info.own_sensors for one in observations) else {}
    if vehicles < FEWEST_VEHICLES:
        return Reference(vehicles=vehicles, interval=settings.score_interval, peers=found)
    roads, pooled_idm = survey(observations), _pooled_idm(observations, vehicles).tolist()
    traits: Estimates = {}
    sizes, left = {}, np.ones(vehicles, bool)
    for basis in BASES.values():
        evidence = Evidence.gather(basis, observations, roads, pooled_idm[0])
        peers, estimates = Peers.fit(basis, evidence) or (None, {})
        if basis.name in found and not (peers and (peers.drivers or 0) >= FEWEST_PEERS):
            peers, estimates = Peers.built_in(), Peers.built_in().estimates(basis, evidence)
        if peers:
            own = left & np.concatenate([basis.applies(one) for one in observations])
            found[basis.name], sizes[basis.name] = peers, np.count_nonzero(own)
            left &= peers.reasons(basis, evidence, estimates) != ""
            for name, estimate in estimates.items():
                traits[name] = Estimate(*np.where(own, estimate, traits.get(name, np.nan)))
    return Reference(
        vehicles=vehicles,
        interval=settings.score_interval,
        roads=roads,
        peers={name: found[name] for name in sorted(sizes, key=lambda name: -sizes[name])},
        styles=find_styles(traits, settings.max_styles),
        pooled_idm=pooled_idm,
    )


def trait_columns(estimates: Estimates, rows: int) -> list[pl.Series]:
    """Every trait, and then every trait's error."""
    unmeasured = Estimate(*np.full((2, rows), np.nan))
    levels, certainties = zip(*(estimates.get(name, unmeasured) for name in TRAIT_NAMES), strict=True)
    errors = np.where(np.isnan(levels), np.nan, np.sqrt(1 - np.array(certainties)))
    return list(map(_numbers, [*TRAIT_NAMES, *TRAIT_ERRORS], [*levels, *errors]))


def _pooled_idm(observations: Sequence[Observations], vehicles: int) -> Floats:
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


def _where(chosen: pl.Series, table: pl.DataFrame, otherwise: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame([new.zip_with(chosen, old) for new, old in zip(table, otherwise, strict=True)])


def _numbers(name: str, values: Floats) -> pl.Series:
    return pl.Series(name, values, nan_to_null=True)


def _texts(name: str, values: Texts) -> pl.Series:
    return pl.Series(name, values, pl.String).replace("", None)
