"""Adapt the distance between fingerprints to the user's own trips, and keep that only where it helps.

Where no driver is named, the two halves of a vehicle's driving stand in for two trips of one driver.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from fingerprint_dag.fingerprints.tables import Matrix, group_means, squared_distances, vectors, vehicle_numbers
from fingerprint_dag.fingerprints.trips import Trips
from fingerprint_dag.fingerprints.weights import SHIPPED, Weights, shipped_weights
from fingerprint_dag.schema import VEHICLE_KEY
from fingerprint_dag.stats.halves import Pairs, recognition

TRIP_WEIGHT = 4  # what a whole trip shares does not average out over a long stretch, so it counts for more
LEAST_SHRINKAGE = 0.03  # towards the distance that was learnt in simulation; there is more with few windows
MOST_WINDOWS = 8000  # from which the variation within trips is estimated
TESTED_S = 60  # the stretches on which an adaptation must gain
FEWEST_HALVED = 100  # vehicles, so that 64 dimensions can be estimated, and the result tells of nobody in particular
HALVES_FOLDS = 5
IMPOSTORS = 6  # for each vehicle
HALVES_SHRINKAGE = 0.7  # much, since a half is short


class Adaptation(BaseModel, frozen=True):
    """It says how drivers' trips vary, pooled over all of them. It holds no name and nobody's fingerprint."""

    held_out: Literal["trips", "halves", "vehicles"] | None = None  # None where there was too little to adapt to
    drivers: int = 0
    trips: int = 0
    # How often a held-out stretch is nearer to its own driver than to another.
    before: float | None = None
    after: float | None = None
    matrix: list[list[float]] | None = None  # None unless it was kept
    encoder: str = Field(default_factory=lambda: SHIPPED.digest)  # the matrix means nothing to another

    @property
    def weights(self) -> Weights | None:
        return shipped_weights(self.encoder)

    @property
    def transform(self) -> Matrix | None:
        return np.array(self.matrix) if self.matrix and self.weights else None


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
        whiten = axes / np.sqrt((1 - HALVES_SHRINKAGE) * variances + HALVES_SHRINKAGE * variances.mean() + 1e-9)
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
        for held_out in np.arange(len(shares)) % HALVES_FOLDS == np.arange(HALVES_FOLDS)[:, None]:
            first, second = self.rows @ self.projection(self.known & ~held_out) if adapted else self.rows
            shares[held_out] = recognition(first, second, pairs[held_out[pairs[:, 0]]])[held_out]
        return shares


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


def adapt(known: pl.DataFrame, halves: pl.DataFrame) -> Adaptation:
    """To the known drivers' WINDOWS where they can be held out, and else to the halves of vehicles' driving."""
    known = known.filter(pl.col("signals") == pl.col("signals").mode().min())
    if known.height and (adaptation := adapt_to(Trips.of(known, "fingerprint"))).held_out:
        return adaptation
    return _adapt_to_halves(Halves.of(halves))


def recognise_halves(halves: pl.DataFrame, pairs: Pairs) -> NDArray[np.float64]:
    """`Halves.recognition`, adapted if the halves show that it helps. A vehicle with no fingerprints has nulls."""
    adapted = _adapt_to_halves(Halves.of(halves.drop_nulls("first_fingerprint"))).matrix is not None
    return Halves.of(halves).recognition(pairs, adapted)


def _adapt_to_halves(halves: Halves) -> Adaptation:
    count = len(halves.known)
    if count < FEWEST_HALVED:
        return Adaptation()
    before, after = (halves.recognition(halves.impostors(), adapted).mean() for adapted in (False, True))
    matrix = halves.projection(halves.known).tolist() if after > before else None
    return Adaptation(held_out="vehicles", drivers=count, trips=count, before=before, after=after, matrix=matrix)


def adapt_to(trips: Trips) -> Adaptation:
    repeated = any(trips.folds())
    tested = trips if repeated else trips.halved()
    shares = [
        [_impostors_beaten(known, held_out, matrix) for matrix in (None, whitening(known)[0])]
        for known, held_out in tested.folds()
        if len(trips.names) > 1
    ]
    if not shares:
        return Adaptation()
    before, after = np.concatenate(shares, axis=1).mean(axis=1)
    return Adaptation(
        held_out="trips" if repeated else "halves",
        drivers=len(trips.names),
        trips=len(trips),
        before=before,
        after=after,
        matrix=whitening(trips)[0].tolist() if after > before else None,
    )


def whitening(trips: Trips) -> tuple[Matrix, float]:
    """Within-class covariance normalisation: a direction counts less, the more one driver's windows vary along it.

    It turns nothing, and leaves the variance of a window around its driver as it was. That comes second.
    """
    windows = trips.count.sum()
    shared, some = (trips.rows - trips.means()[trips.driver]), trips.sample(MOST_WINDOWS * len(trips) // windows)
    shared *= np.sqrt(trips.count / windows)[:, None]
    own = some.own_windows() - some.rows.astype(np.float32).repeat(some.count, axis=0)
    between_trips = shared.T @ shared
    scatter = own.T @ own / len(own) + between_trips
    variances, axes = np.linalg.eigh(scatter + TRIP_WEIGHT * between_trips)
    if variances.sum() < 1e-9:
        return np.eye(len(axes)), 0
    shrinkage = max(LEAST_SHRINKAGE, len(axes) / (len(axes) + 2 * windows))
    matrix = (axes / np.sqrt((1 - shrinkage) * variances + shrinkage * variances.mean())) @ axes.T
    return matrix * np.sqrt(np.trace(scatter) / (matrix @ scatter * matrix).sum()), np.trace(scatter)


def _impostors_beaten(known: Trips, held_out: Trips, matrix: Matrix | None) -> NDArray:
    stretches = held_out.stretches(TESTED_S, or_whole=True)
    return stretches.impostors_beaten(-squared_distances(stretches.rows, known.means(), matrix))
