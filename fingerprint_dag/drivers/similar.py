"""Fingerprint vectors, the drivers nearest to each other among them, and whether two are one driver's."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.spatial import KDTree

from fingerprint_dag.drivers.reference.traits import TRAIT_NAMES
from fingerprint_dag.errors import UsageError
from fingerprint_dag.schema import VEHICLE_KEY


def trait_values(drivers: pl.DataFrame) -> NDArray[np.float64]:
    """A row for each driver and a column for each trait; an unknown trait is the average, 0."""
    return drivers.select(TRAIT_NAMES).fill_null(0).to_numpy()


def fingerprint_vectors(drivers: pl.DataFrame) -> NDArray[np.float64]:
    """The traits, drawn into the unit ball.

    Two unusual drivers who differ in degree are more alike than two ordinary ones who do. Traits are already shrunk by
    their reliability, so Euclidean distance weighs them well.
    """
    traits = trait_values(drivers)
    return traits / np.sqrt(1 + (traits**2).sum(axis=1, keepdims=True))


def match_scores(first: NDArray, second: NDArray, reliabilities: NDArray) -> NDArray[np.float64]:
    """Row for row, how strongly two passages' traits suggest one driver rather than two.

    This is the log likelihood ratio for Gaussian traits that were shrunk by these reliabilities, less a constant.
    Unlike a distance, it counts an unusual habit that both share for more than an ordinary one.
    """
    agreement = first * second - reliabilities * (first**2 + second**2) / 2
    return (agreement / (1 - reliabilities**2)).sum(axis=1)


def nearest_rows(
    drivers: pl.DataFrame, count: int = 5, rows: Sequence[int] | None = None
) -> tuple[NDArray[np.integer], NDArray[np.float64]]:
    """For these rows (all by default), the rows of the nearest other drivers and their distances, nearest first."""
    vectors = fingerprint_vectors(drivers)
    asked = np.arange(len(vectors)) if rows is None else np.asarray(rows, int)
    shape = (len(asked), max(min(count, len(vectors) - 1), 0))
    if 0 in shape:
        return np.zeros(shape, int), np.zeros(shape)
    distances, found = KDTree(vectors).query(vectors[asked], shape[1] + 1)
    # Among identical drivers, a driver need not come first in their own list.
    others = np.argsort(found == asked[:, None], axis=1, kind="stable")[:, :-1]
    return np.take_along_axis(found, others, 1), np.take_along_axis(distances, others, 1)


def similar_drivers(
    drivers: pl.DataFrame, vehicle_id: str, count: int = 5, *, site: str | None = None, recording: str | None = None
) -> pl.DataFrame:
    """The rows of the drivers most like this one, nearest first, with `distance` after the key."""
    key = {"site": site, "recording": recording, "vehicle_id": vehicle_id}
    matches = drivers.with_row_index().filter(**{name: value for name, value in key.items() if value is not None})
    if matches.is_empty():
        raise UsageError(f"There is no driver with vehicle id {vehicle_id!r}. The drivers table lists them all.")
    if matches.height > 1:
        places = ", ".join(f"{site} {name}" for site, name in matches.select("site", "recording").rows())
        raise UsageError(f"Vehicle {vehicle_id!r} is in several recordings ({places}). Name one of them.")
    (found,), (distances,) = nearest_rows(drivers, count, matches["index"].to_list())
    return drivers[found].insert_column(len(VEHICLE_KEY), pl.Series("distance", distances))
