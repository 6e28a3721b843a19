"""The two tests of a population. Each fits it anew to earlier driving, and has it drive what came later."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from fingerprint_dag.calibration.driving import Simulated
from fingerprint_dag.calibration.evidence import DEFAULT, EVIDENCE, OURS, POOLED, evidence_table
from fingerprint_dag.calibration.population import population_table, rows_of_trips, typical_drivers
from fingerprint_dag.calibration.replay import real_following, replay
from fingerprint_dag.calibration.stretch import Stretch, with_neighbours
from fingerprint_dag.calibration.tuning import Tuning, tune
from fingerprint_dag.calibration.vehicle_types import DESIRED_SPEED, fitted_drivers, vehicle_types
from fingerprint_dag.drivers.observation.observe import observe
from fingerprint_dag.drivers.observation.samples import SAMPLE_FRAMES
from fingerprint_dag.drivers.reference import idm
from fingerprint_dag.drivers.reference.scores import fit_reference
from fingerprint_dag.schema import Recording
from fingerprint_dag.settings import Settings
from fingerprint_dag.stats.clusters import person_codes
from fingerprint_dag.threads import side_by_side

MOST_FOLLOWING_S = 50_000  # of more, an even sample of the vehicles is replayed
TEST_SEEDS = range(1, 6)  # none of which a fit has seen
MOST_SAMPLES = 50_000  # of a scenario, that are driven
ROUND_SAMPLES, ROUND_TRIALS = 600_000, (20, 60)  # a round of a fit drives about so many, within these numbers of trials
FEWEST_FOLLOWERS = 20  # in the first half, for a fit by simulation
# A scenario that misses the held-out speed by more lacks something of the road, such as signals. A fit would bend the
# drivers to make up for that.
LARGEST_SPEED_ERROR = 0.2

log = logging.getLogger(__name__)


def replay_test(profiles: pl.DataFrame, samples: Iterable[pl.DataFrame], limit_mps: float) -> pl.DataFrame:
    """Fit on the first half of each vehicle's driving, and replay the second.

    `samples` are those of the profiles' vehicles, in parts that each count their `vehicle` from 0.
    """
    following = profiles["following_s"].to_numpy()
    chosen = np.flatnonzero(following)[:: int(following.sum() // MOST_FOLLOWING_S) + 1]
    vehicle, parts, first = pl.col("vehicle"), [], 0
    for part in samples:
        parts.append(part.with_columns(vehicle + first).filter(vehicle.is_in(chosen.tolist())))
        first += part["vehicle"].n_unique()
    rows, profiles = pl.concat(parts).with_columns(vehicle.rle_id()), profiles[chosen]
    is_late = (pl.int_range(pl.len()) >= pl.len() // 2).over("vehicle")
    early, real = idm.Episodes.of(rows.filter(~is_late)), real_following(idm.Episodes.of(rows.filter(is_late)))
    if real.is_empty() or not len(early.driver):
        return EVIDENCE.to_frame()
    log.info("Replaying %d held-out following episodes in SUMO", real["vehicle"].n_unique())
    population = population_table(profiles, idm.fit_drivers(early, profiles.height, idm.fit_pooled(early)))
    own = population[rows_of_trips(profiles)]
    pooled = own.select("vehicle_class").join(typical_drivers(population), "vehicle_class", maintain_order="left")
    types = {
        name: vehicle_types(drivers, limit_mps).with_columns(maxSpeed=drivers.select(DESIRED_SPEED).to_series())
        for name, drivers in {POOLED: pooled, OURS: own}.items()
    }
    types = {DEFAULT: types[OURS].select("vClass", maxSpeed=limit_mps), **types}
    driven = side_by_side(lambda each: replay(real, each), list(types.values()))
    return evidence_table("replay", real, dict(zip(types, driven, strict=True)), person_codes(profiles))


@dataclass(frozen=True)
class Scenario:
    """A stretch that has been written to a folder. Only its start is driven here, which keeps fits short."""

    stretch: Stretch
    folder: Path
    limit_mps: float

    @property
    def steps(self) -> int:
        return self.stretch.samples["step"].sort()[:MOST_SAMPLES][-1] + 1

    def real(self, first: int, stop: int) -> pl.DataFrame:
        return _between(self.stretch.samples, first, stop)

    def drive(self, types: pl.DataFrame, seeds: Sequence[int], first: int, stop: int) -> Simulated:
        """All seeds' driving between these steps. A `unit` is the same arrival in each."""

        def once(seed: int) -> Simulated:
            samples, collisions = self.stretch.drive(self.folder, types, seed, stop)
            apart = pl.col("vehicle") + (seed << 32)
            return Simulated(
                _between(samples, first, stop).with_columns(apart), tuple(s for s in collisions if s >= first)
            )

        samples, collisions = zip(*side_by_side(once, seeds), strict=True)
        return Simulated(pl.concat(samples), sum(collisions, ()))

    def types(self, drivers: pl.DataFrame, tuning: Tuning) -> pl.DataFrame:
        return vehicle_types(tuning.applied(drivers), self.limit_mps, lane_changing=tuning.lane_changing)

    def tune(self, drivers: pl.DataFrame, stop: int, what: str) -> Tuning:
        real = self.real(0, stop)
        trials = int(np.clip(ROUND_SAMPLES / real.height, *ROUND_TRIALS))
        return tune(real, lambda tuning, seed: self.drive(self.types(drivers, tuning), [seed], 0, stop), trials, what)

    def test(self, recording: Recording, settings: Settings) -> pl.DataFrame:
        """Fit everything on the first half of the time, and compare the second."""
        split = self.steps // 2
        earlier = recording.frames.filter(pl.col("frame") < self.stretch.first_frame + split * SAMPLE_FRAMES)
        if not earlier["studied"].any():
            return EVIDENCE.to_frame()
        observations = observe(replace(recording, frames=earlier), settings)
        if np.count_nonzero(observations.vehicles["following_s"]) < FEWEST_FOLLOWERS:
            return EVIDENCE.to_frame()
        reference = fit_reference([observations], settings)
        fits = reference.fit_following(observations)
        population = population_table(reference.describe(observations, fits), fits)
        drivers, typical = fitted_drivers(population), typical_drivers(population)
        tuning = self.tune(drivers, split, "the first half")
        types = {
            DEFAULT: pl.DataFrame({"vClass": ["passenger"]}),
            POOLED: self.types(typical.with_columns(probability=pl.col("drivers").cast(pl.Float64)), tuning),
            OURS: self.types(drivers, tuning),
        }
        log.info("Driving the second half with %d seeds", len(TEST_SEEDS))
        driven = {name: self.drive(each, TEST_SEEDS, split, self.steps) for name, each in types.items()}
        return evidence_table("scenario", self.real(split, self.steps), driven)


def is_faithful(tested: pl.DataFrame) -> bool:
    """Whether the scenario's test came near the real speed."""
    error = pl.col("error").abs() / (pl.col("value") - pl.col("error"))
    return tested.filter(error <= LARGEST_SPEED_ERROR, measure="mean_speed_mps", drivers=OURS).height > 0


def _between(samples: pl.DataFrame, first: int, stop: int) -> pl.DataFrame:
    return (
        with_neighbours(samples.filter(pl.col("step") < stop))
        .filter(pl.col("step") >= first)
        .with_columns(unit="vehicle")
    )
