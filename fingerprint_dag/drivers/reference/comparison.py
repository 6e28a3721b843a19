"""Compare drivers with what is expected of them, and shrink each result by how well it repeats."""

import statistics
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import BaseModel

from fingerprint_dag.drivers.observation.observe import Observations
from fingerprint_dag.drivers.reference.expectation import FOLDS, Column, Conditions, Expectation
from fingerprint_dag.drivers.reference.roads import Roads, place
from fingerprint_dag.drivers.reference.traits import CONDITIONS, TRAITS, Trait

FEWEST_VEHICLES = 10  # with evidence of a trait, for it to be measured at all
MOST_FITTED_SAMPLES = 100_000
RELIABILITY_BOUNDS = (0.01, 0.95)
TREND_SHRINKAGE = 10.0  # as if this many more drivers, 1 m/s from the mean, had shown no trend
SPEED_MARGIN_MPS = 3.0  # further than this outside the reference's speeds, there is nobody to compare with

Estimate = tuple[Column, Column]  # levels and their variances


@dataclass(frozen=True)
class Evidence:
    """Conditions and trait values, one of each a sample, with NaN for what is unknown."""

    columns: Conditions
    vehicles: int

    @classmethod
    def gather(cls, observations: Sequence[Observations], roads: Roads, free_speed_mps: float) -> Self:
        quantities = CONDITIONS | {trait.name: trait.value for trait in TRAITS}
        quantities |= {f"{trait.name}_weight": trait.weight for trait in TRAITS if trait.weight is not None}
        parts, first = [], 0
        for one in observations:
            # Polars' own hash changes between versions, and a vehicle must keep its fold.
            folds = np.array([zlib.crc32(name.encode()) % FOLDS for name in one.vehicles["vehicle_id"]], int)
            samples = one.samples.hstack(place(one, roads)).with_columns(free_speed_mps=free_speed_mps)
            part = samples.select(
                *(value.cast(pl.Float32).alias(name) for name, value in quantities.items()),
                "road",
                "line",
                vehicle=pl.col("vehicle").cast(pl.Int64) + first,
                fold=folds[one.samples["vehicle"].to_numpy()],
            )
            parts.append(part)
            first += one.vehicles.height
        return cls({column.name: column.to_numpy() for column in pl.concat(parts)}, first)

    def of(self, trait: Trait, rows: NDArray[np.integer]) -> tuple[Column, Conditions]:
        """The trait's values in these samples, and their conditions."""
        conditions = {
            name: self.columns[name][rows] for name in ("vehicle", "fold", "passage_speed", *trait.conditions)
        }
        conditions["road"] = self.columns[trait.within][rows]
        weight = np.ones(len(rows)) if trait.weight is None else self.columns[f"{trait.name}_weight"][rows]
        return self.columns[trait.name][rows].astype(np.float64), conditions | {"weight": weight.astype(np.float64)}


class Trend(BaseModel, frozen=True):
    """What is left of the traffic's speed between drivers, after curves that were fitted mostly within passages."""

    speeds: tuple[float, float]
    slope: float

    @classmethod
    def fit(cls, residuals: Column, conditions: Conditions) -> Self:
        vehicle, weight = conditions["vehicle"], conditions["weight"]
        counts, sums = np.bincount(vehicle, weight), np.bincount(vehicle, weight * residuals)
        seen, first = np.unique(vehicle, return_index=True)
        speeds = conditions["passage_speed"][first].astype(np.float64)
        # A glimpse counts for less than a passage, but a slow passage for no more than a quick one.
        trust = np.minimum(counts[seen] / np.median(counts[seen]), 1)
        spread = speeds - np.average(speeds, weights=trust)
        slope = (trust * spread) @ (sums[seen] / counts[seen]) / ((trust * spread) @ spread + TREND_SHRINKAGE)
        return cls(speeds=(speeds.min(), speeds.max()), slope=slope)

    def predict(self, conditions: Conditions) -> Column:
        return self.slope * np.clip(conditions["passage_speed"].astype(np.float64), *self.speeds)


class TraitModel(BaseModel, frozen=True):
    """A driver's mean residual is their own lasting level, plus noise that fades as samples accumulate."""

    expectation: Expectation
    trend: Trend
    speeds: tuple[float, float]  # the range that the reference covers
    centre: float
    driver_variance: float
    sample_variance: float  # divided by the number of samples, the noise in a driver's mean
    reliability: float  # the correlation between halves of a passage, less one standard error
    vehicles: int

    @classmethod
    def fit(cls, trait: Trait, evidence: Evidence) -> tuple[Self, Column, Estimate] | None:
        """The model, each vehicle's standard score in the halves of its evidence (NaN with too little), its level."""
        rows = np.flatnonzero(np.isfinite(evidence.columns[trait.name]) & np.isfinite(evidence.columns["speed"]))
        values, conditions = evidence.of(trait, rows)
        vehicle, weight = conditions["vehicle"], conditions["weight"]
        counts = np.bincount(vehicle, weight, evidence.vehicles)
        if np.count_nonzero(counts) < FEWEST_VEHICLES or np.ptp(values) < 1e-6:
            return None
        fitted = rows[:: -(-len(rows) // MOST_FITTED_SAMPLES)]
        expectation = Expectation.fit(*evidence.of(trait, fitted), trait.conditions)
        residuals = np.clip(values - expectation.predict(conditions), -trait.limit, trait.limit)
        trend = Trend.fit(residuals, conditions)
        residuals -= trend.predict(conditions)
        samples = np.bincount(vehicle, minlength=evidence.vehicles)
        half = 2 * vehicle + (np.arange(len(rows)) - (samples.cumsum() - samples)[vehicle] >= samples[vehicle] / 2)
        # Glimpses of a vehicle would swamp the estimate with their noise.
        typical = (samples >= 2) & (counts >= np.median(counts[counts > 0]) / 3)
        sizes, sums = (np.bincount(half, part, 2 * len(counts)) for part in (weight, weight * residuals))
        halves = sums.reshape(-1, 2)[typical] / sizes.reshape(-1, 2)[typical]
        reliability = measure_reliability(halves)
        enough = len(halves) >= FEWEST_VEHICLES
        variance = max(float(halves.var() if enough else residuals.var()), 1e-12)
        half_size = counts[typical].mean() / 2 if enough else 1
        speeds = evidence.columns["speed"][rows]
        model = cls(
            expectation=expectation,
            trend=trend,
            speeds=(speeds.min(), speeds.max()),
            centre=halves.mean() if enough else residuals.mean(),
            driver_variance=reliability * variance,
            sample_variance=(1 - reliability) * variance * half_size,
            reliability=reliability,
            vehicles=int(np.count_nonzero(counts)),
        )
        standard = np.full((evidence.vehicles, 2), np.nan)
        standard[typical] = (halves - model.centre) / np.sqrt(variance)
        return model, standard, model._shrink(residuals, conditions, evidence.vehicles)

    def estimate(self, trait: Trait, evidence: Evidence) -> Estimate:
        """Each driver's level, in standard deviations between drivers, and its variance; NaN and 1 without evidence."""
        speed = evidence.columns["speed"]
        covered = (speed >= self.speeds[0] - SPEED_MARGIN_MPS) & (speed <= self.speeds[1] + SPEED_MARGIN_MPS)
        values, conditions = evidence.of(trait, np.flatnonzero(np.isfinite(evidence.columns[trait.name]) & covered))
        residuals = np.clip(values - self.expectation.predict(conditions), -trait.limit, trait.limit)
        return self._shrink(residuals - self.trend.predict(conditions), conditions, evidence.vehicles)

    def _shrink(self, residuals: Column, conditions: Conditions, vehicles: int) -> Estimate:
        vehicle, weight = conditions["vehicle"], conditions["weight"]
        counts, sums = (np.bincount(vehicle, part, vehicles) for part in (weight, weight * (residuals - self.centre)))
        total = counts * self.driver_variance + self.sample_variance
        level = sums * np.sqrt(self.driver_variance) / total
        return np.where(counts > 0, level, np.nan), self.sample_variance / total


def measure_reliability(halves: Column) -> float:
    """The correlation between the two columns, less one standard error."""
    if len(halves) < FEWEST_VEHICLES or halves.std(axis=0).min() < 1e-9:
        return RELIABILITY_BOUNDS[0]
    correlation = statistics.correlation(*halves.T.tolist())
    return float(np.clip(correlation - (1 - correlation**2) / np.sqrt(len(halves) - 1), *RELIABILITY_BOUNDS))
