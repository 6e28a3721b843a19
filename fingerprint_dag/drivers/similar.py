"""Fingerprint vectors, the drivers nearest to each other among them, and whether two are one driver's."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.drivers.reference.traits import TRAIT_NAMES
from fingerprint_dag.errors import UsageError
from fingerprint_dag.fingerprints.tables import squared_distances, vectors
from fingerprint_dag.schema import VEHICLE_KEY

PAIRS_AT_ONCE = 4_000_000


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
    """Row for row, how strongly two tracks' traits suggest one driver rather than two.

    This is the log likelihood ratio for Gaussian traits that were shrunk by these reliabilities, less a constant.
    Unlike a distance, it counts an unusual habit that both share for more than an ordinary one.
    """
    agreement = first * second - reliabilities * (first**2 + second**2) / 2
    return (agreement / (1 - reliabilities**2)).sum(axis=1)


def with_fingerprints(drivers: pl.DataFrame, fingerprints: pl.DataFrame | None) -> pl.DataFrame:
    """The drivers with their learnt `fingerprint`. A run may have ended before it made them."""
    if fingerprints is None:
        return drivers
    return drivers.join(fingerprints.select(*VEHICLE_KEY, "fingerprint"), VEHICLE_KEY, "left", maintain_order="left")


def nearest_drivers(
    drivers: pl.DataFrame, count: int = 5, rows: Sequence[int] | None = None
) -> tuple[list[list[int]], list[list[float]]]:
    """For these rows (all by default), the rows of the nearest other drivers and their distances, nearest first.

    They are found by `fingerprint`, and by traits in a table without that column. A driver whose fingerprint is null
    is like nobody.
    """
    points = vectors(drivers) if "fingerprint" in drivers.columns else fingerprint_vectors(drivers)
    asked = np.arange(len(points)) if rows is None else np.asarray(rows, int)
    unknown = np.isnan(points.sum(axis=1))
    nearest, apart = [], []
    for some in np.split(asked, range(0, len(asked), max(PAIRS_AT_ONCE // max(len(points), 1), 1))[1:]):
        block = squared_distances(points[some], points)
        block[:, unknown] = block[unknown[some]] = block[np.arange(len(some)), some] = np.inf
        for row, squares in zip(some, block, strict=True):
            found = np.argpartition(squares, min(count, len(points) - 1))[:count]
            found = found[np.lexsort((found, squares[found]))][: np.isfinite(squares[found]).sum()]
            nearest.append(found.tolist())
            apart.append(np.linalg.norm(points[found] - points[row], axis=1).tolist())
    return nearest, apart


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
    (found,), (distances,) = nearest_drivers(drivers, count, matches["index"].to_list())
    return drivers[found].insert_column(len(VEHICLE_KEY), pl.Series("distance", distances, pl.Float64))
