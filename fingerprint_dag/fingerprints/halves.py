"""Where no driver is named, the two halves of a vehicle's driving stand in for two trips of one driver."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.fingerprints.tables import Matrix, group_means, vectors, vehicle_numbers
from fingerprint_dag.schema import VEHICLE_KEY
from fingerprint_dag.stats.halves import Pairs, recognition

FEWEST_VEHICLES = 100  # so that 64 dimensions can be estimated, and the result tells of nobody in particular
FOLDS = 5
IMPOSTORS = 6
SHRINKAGE = 0.7


def pair_halves(first: pl.DataFrame, second: pl.DataFrame) -> pl.DataFrame:
    """From each half's WINDOWS, a row for each vehicle that has a fingerprint from the same signals in both."""

    def pooled(windows: pl.DataFrame, half: str) -> pl.DataFrame:
        windows = windows.drop_nulls("fingerprint")
        means = {
            f"{half}_{name}": pl.Series(group_means(vectors(windows, name), vehicle_numbers(windows)))
            for name in ("fingerprint", "context")
        }
        return windows.select(*VEHICLE_KEY, "signals").unique(maintain_order=True).with_columns(**means)

    return pooled(first, "first").join(pooled(second, "second"), [*VEHICLE_KEY, "signals"], maintain_order="left")


@dataclass(frozen=True)
class Halves:
    rows: Matrix  # (half, vehicle, dimension); NaN for a vehicle with no fingerprints
    context: Matrix

    @classmethod
    def of(cls, table: pl.DataFrame) -> "Halves":
        return cls(
            *(
                np.stack([vectors(table, f"{half}_{name}") for half in ("first", "second")])
                for name in ("fingerprint", "context")
            )
        )

    @property
    def known(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.rows[0, :, 0])

    def projection(self, used: NDArray[np.bool_]) -> Matrix:
        """Probabilistic LDA: each direction is weighted by how well it repeats between a vehicle's halves.

        Both halves share their traffic, so whatever the traffic explains is counted as noise.
        """
        rows, context = self.rows[:, used], np.log(self.context[:, used] + 0.5).reshape(-1, self.context.shape[-1])
        rows = rows - rows.mean(axis=1, keepdims=True)
        flat, context = rows.reshape(len(context), -1), context - context.mean(axis=0)
        explained = context @ np.linalg.lstsq(context, flat)[0]
        first, second = (flat - explained).reshape(rows.shape)
        within = np.cov((first - second).T) / 2
        between = np.cov((first + second).T) / 4 - within / 2
        within += np.cov(explained.T)
        variances, axes = np.linalg.eigh(within)
        whiten = axes / np.sqrt((1 - SHRINKAGE) * variances + SHRINKAGE * variances.mean() + 1e-9)
        ratios, directions = np.linalg.eigh(whiten.T @ between @ whiten)
        ratios = np.maximum(ratios, 0)
        return whiten @ directions * np.sqrt(ratios / (1 + 2 * ratios))

    def impostors(self) -> Pairs:
        """For each vehicle, those whose second half is nearest in speed to its own."""
        order = np.argsort(self.context[1, :, 0], kind="stable")
        pairs = np.concatenate([np.c_[order[step:], order[:-step]] for step in range(1, IMPOSTORS // 2 + 1)])
        return np.concatenate([pairs, pairs[:, ::-1]])

    def recognition(self, pairs: Pairs, adapted: bool) -> NDArray[np.float64]:
        """The split-half test, in which a vehicle is judged by a projection that was fitted without it."""
        pairs, shares = pairs[self.known[pairs].all(axis=1)], np.empty(len(self.known))
        for held_out in np.arange(len(shares)) % FOLDS == np.arange(FOLDS)[:, None]:
            first, second = self.rows @ self.projection(self.known & ~held_out) if adapted else self.rows
            shares[held_out] = recognition(first, second, pairs[held_out[pairs[:, 0]]])[held_out]
        return shares
