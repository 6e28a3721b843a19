"""The drivers nearest to each other, and whether two tracks are one driver's."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.drivers.reference.traits import TRAIT_NAMES
from fingerprint_dag.errors import UsageError
from fingerprint_dag.fingerprints.tables import squared_distances, vectors
from fingerprint_dag.schema import VEHICLE_KEY, with_all_columns

_ROWS_AT_ONCE = 100


def trait_values(drivers: pl.DataFrame) -> NDArray[np.float64]:
    """A row for each driver and a column for each trait; an unknown trait is the average, 0."""
    traits = pl.Schema(dict.fromkeys(TRAIT_NAMES, pl.Float64))
    return with_all_columns(drivers, traits).select(TRAIT_NAMES).fill_null(0).to_numpy()


def trait_points(drivers: pl.DataFrame) -> NDArray[np.float64]:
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
    """For these distinct rows (all by default), the rows of the nearest others and their distances, nearest first.

    They are found by `fingerprint`, and by traits in a table without that column. A driver whose fingerprint is null
    is like nobody.
    """
    points = (vectors(drivers) if "fingerprint" in drivers.columns else trait_points(drivers)).astype(np.float64)
    known = np.flatnonzero(~np.isnan(points.sum(axis=1)))
    nearest = dict.fromkeys(range(len(points)) if rows is None else rows, known[:0])
    asked, others = np.intersect1d(list(nearest), known).astype(int), points[known]
    most = min(count + 1, len(known))
    for first in range(0, len(asked), _ROWS_AT_ONCE):
        some = asked[first : first + _ROWS_AT_ONCE]
        # scikit-learn would take longer to import than this takes to search.
        for row, squares in zip(some, squared_distances(points[some], others), strict=True):
            near = np.argpartition(squares, most - 1)[:most]
            near = known[near[np.argsort(squares[near])]]
            nearest[row] = near[near != row][:count]
    apart = [np.linalg.norm(points[near] - points[row], axis=1).tolist() for row, near in nearest.items()]
    return [near.tolist() for near in nearest.values()], apart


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
