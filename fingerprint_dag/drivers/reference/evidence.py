"""The samples of some recordings as plain arrays: each trait's values, and the conditions that they were seen in."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.drivers.observation.observe import Observations
from fingerprint_dag.drivers.observation.samples import SAMPLE_FRAMES
from fingerprint_dag.drivers.reference.basis import Basis
from fingerprint_dag.drivers.reference.expectation import Conditions
from fingerprint_dag.drivers.reference.roads import Roads, place, road_numbers
from fingerprint_dag.drivers.reference.situations import accel, moving
from fingerprint_dag.drivers.reference.traits import Trait
from fingerprint_dag.schema import ENGINE
from fingerprint_dag.stats import Floats
from fingerprint_dag.stats.clusters import Codes, person_codes
from fingerprint_dag.trajectories.runs import Runs


@dataclass(frozen=True)
class Evidence:
    """Conditions and trait values, one of each a sample, with NaN for what is unknown."""

    columns: Conditions
    person: Codes  # of each vehicle, whether or not it has samples here

    @property
    def vehicles(self) -> int:
        return len(self.person)

    @classmethod
    def gather(cls, basis: Basis, observations: Sequence[Observations], roads: Roads, free_speed_mps: float) -> Self:
        """Of the vehicles that the basis applies to."""
        quantities = {**basis.conditions, **{each.name: each.value for each in basis.traits if each.value is not None}}
        quantities |= {f"{trait.name}_weight": trait.weight for trait in basis.traits if trait.weight is not None}
        wanted = [basis.applies(one)[one.samples["vehicle"]] for one in observations]
        total = sum(map(np.count_nonzero, wanted))
        columns = {name: np.empty(total, np.float32) for name in (*quantities, "standing_share", "jitter")}
        columns |= {name: np.empty(total, np.int32) for name in ("road", "line", "moment", "vehicle")}
        done = first = 0
        for whole, kept in zip(observations, wanted, strict=True):
            one = whole if kept.all() else replace(whole, samples=whole.samples.filter(kept))
            road = road_numbers(one, roads)
            for column in _of_source(basis, one):
                columns[column.name][done : done + one.samples.height] = column.to_numpy()
            # A block of vehicles at a time, since the expressions take several times the memory of their results.
            for block in Runs.of(one.samples["vehicle"]).blocks() if kept.any() else []:
                samples = basis.prepared(one.samples[block])
                samples = samples.hstack(place(samples, road[block], roads)).with_columns(free_speed_mps=free_speed_mps)
                part = samples.lazy().select(
                    *(value.cast(pl.Float32).alias(name) for name, value in quantities.items()),
                    "road",
                    "line",
                    moment=pl.col("frame") // SAMPLE_FRAMES,
                    vehicle=pl.col("vehicle") + first,
                )
                for column in part.collect(engine=ENGINE):
                    columns[column.name][done + block.start : done + block.stop] = column.to_numpy()
            done, first = done + one.samples.height, first + one.vehicles.height
        drivers = pl.concat(one.vehicles.select("driver") for one in observations)
        return cls(columns, person_codes(drivers))

    def of(self, trait: Trait, wanted: NDArray[np.bool_], names: Iterable[str]) -> tuple[Floats, Conditions]:
        """The trait's values in those of the wanted samples that show it, and the conditions of these names."""
        rows = np.flatnonzero(wanted & np.isfinite(self.columns[trait.name]) & np.isfinite(self.columns["speed"]))
        conditions = {name: self.columns[name][rows] for name in ("vehicle", "moment", *names)}
        conditions["road"] = self.columns[trait.within][rows]
        weight = np.ones(len(rows)) if trait.weight is None else self.columns[f"{trait.name}_weight"][rows]
        return self.columns[trait.name][rows].astype(np.float64), conditions | {"weight": weight.astype(np.float64)}

    def count(self, wanted: NDArray[np.bool_]) -> NDArray[np.integer]:
        """Each vehicle's number of these samples."""
        return np.bincount(self.columns["vehicle"][wanted], minlength=self.vehicles)


def _of_source(basis: Basis, one: Observations) -> pl.DataFrame:
    """For each sample, what is true of its whole recording or log."""
    recording = one.vehicles["recording"].rle_id()[one.samples["vehicle"]]
    samples = one.samples.select("vehicle", "speed_mps", accel, recording, bend=accel.diff().diff().over("track"))
    return samples.select(standing_share=(~moving).mean().over("recording"), jitter=basis.jitter)
