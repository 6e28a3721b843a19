"""Adapt the distance between fingerprints to the user's own trips, and keep that only where it helps."""

from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from fingerprint_dag.fingerprints.halves import FEWEST_VEHICLES, Halves
from fingerprint_dag.fingerprints.tables import Matrix, squared_distances
from fingerprint_dag.fingerprints.trips import Trips
from fingerprint_dag.fingerprints.weights import SHIPPED, Weights, shipped_weights
from fingerprint_dag.stats.halves import Pairs

TRIP_WEIGHT = 4  # what a whole trip shares does not average out over a long stretch, so it counts for more
LEAST_SHRINKAGE = 0.03  # towards the distance that was learnt in simulation; there is more with few windows
MOST_WINDOWS = 8000  # from which the variation within trips is estimated
TESTED_S = 60  # the stretches on which an adaptation must gain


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
    if count < FEWEST_VEHICLES:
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
