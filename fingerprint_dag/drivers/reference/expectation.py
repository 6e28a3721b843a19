"""What other drivers do in the same conditions: an additive model of penalised linear splines.

Such curves need only NumPy to apply, and a rounding error in the input cannot flip them as it can a tree. They are too
stiff to learn one driver, so the fit needs no folds, and nothing in it depends on how vehicles are named.
"""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy import sparse
from scipy.sparse.linalg import splu

from fingerprint_dag.stats import Floats
from fingerprint_dag.trajectories.runs import Runs, changes

KNOTS = 8
NEAREST_KNOTS = 1e-3  # nearer quantiles, as at a standstill in noise-free data, differ only by rounding
CATEGORIES = ("road", "lane", "shared_lane")
ROAD_CONDITIONS = (*CATEGORIES, "position_m")  # these mean something only on the road where they were learnt
FEWEST_ROAD_VEHICLES = 15
STIFFNESS = 10.0  # penalties, in units of one driver's samples: on a curve's bends,
ROAD_SHRINKAGE = 2.0  # and on what is particular to a road

Rows = NDArray[np.intp] | slice
Conditions = Mapping[str, NDArray]  # by name, a value for each sample; always `vehicle`, `road` and `weight`


class Curve(BaseModel, frozen=True):
    condition: str
    road: int | None = None
    knots: list[float]
    heights: list[float] = []  # at each knot


class Expectation(BaseModel, frozen=True):
    """An unknown condition has the average effect."""

    intercept: float
    curves: list[Curve]

    @classmethod
    def fit(cls, values: Floats, conditions: Conditions, names: Sequence[str]) -> Self:
        roads, weight = _rows_by_road(conditions), conditions["weight"]
        curves = _place_knots(conditions, names, roads)
        edges = np.cumsum([1, *(len(curve.knots) for curve in curves)])
        samples = np.arange(len(values))
        # A sample touches two knots of each curve of its own road, so memory does not grow with the number of roads.
        entries, centrings = [(np.ones(len(values)), samples, np.zeros_like(samples))], [np.eye(1)]
        for curve, first in zip(curves, edges[:-1], strict=True):
            shares, rows, knots = _hats(curve, conditions, samples[roads[curve.road]])
            entries.append((shares, rows, first + knots))
            # A road's curves keep their level, so that drivers are compared with others on the same road.
            mean = np.bincount(knots, shares, len(curve.knots)) / shares.sum() if curve.road is None else 0
            centrings.append(np.eye(len(curve.knots)) - mean)
        shares, rows, knots = map(np.concatenate, zip(*entries, strict=True))
        design = sparse.csr_array((shares * np.sqrt(weight)[rows], (rows, knots)), (len(values), edges[-1]))
        centring = sparse.block_diag(list(map(sparse.coo_array, centrings)), "csr")
        penalty = sparse.block_diag([sparse.eye_array(1) * 1e-6, *map(_penalty, curves)], "csr")
        penalty *= weight.sum() / len(np.unique(conditions["vehicle"]))
        gram, moment = centring.T @ (design.T @ design) @ centring, centring.T @ (values * np.sqrt(weight) @ design)
        # Positive definite, so it needs no pivoting, which would fill in the space between roads.
        solved = centring @ splu(sparse.csc_array(gram + penalty), "MMD_AT_PLUS_A", diag_pivot_thresh=0).solve(moment)
        fitted = [
            curve.model_copy(update={"heights": solved[first:end].tolist()})
            for curve, first, end in zip(curves, edges[:-1], edges[1:], strict=True)
        ]
        return cls(intercept=solved[0], curves=fitted)

    def predict(self, conditions: Conditions) -> Floats:
        roads, expected = _rows_by_road(conditions), np.full(len(conditions["road"]), self.intercept)
        for curve in self.curves:
            if (rows := roads.get(curve.road)) is not None:
                effect = np.interp(conditions[curve.condition][rows], curve.knots, curve.heights)
                expected[rows] += np.where(np.isnan(effect), 0, effect)
        return expected


def _rows_by_road(conditions: Conditions) -> dict[int | None, Rows]:
    """The samples of each known road, and under None all of them."""
    order = np.argsort(conditions["road"], kind="stable")
    ordered = conditions["road"][order]
    runs = Runs.starting(changes(ordered))
    spans = zip(ordered[runs.starts].tolist(), runs.starts, runs.ends, strict=True)
    return {None: slice(None), **{road: order[first : last + 1] for road, first, last in spans if road >= 0}}


def _place_knots(conditions: Conditions, names: Sequence[str], roads: Mapping[int | None, Rows]) -> list[Curve]:
    curves = []
    for name in names:
        for road, rows in roads.items():
            if (name in ROAD_CONDITIONS) != (road is not None):
                continue
            known = ~np.isnan(conditions[name][rows])
            values, vehicles = conditions[name][rows][known], conditions["vehicle"][rows][known]
            if not len(values) or (road is not None and len(np.unique(vehicles)) < FEWEST_ROAD_VEHICLES):
                continue
            knots = np.unique(values if name in CATEGORIES else np.quantile(values, np.linspace(0.005, 0.995, KNOTS)))
            knots = knots[np.diff(knots, prepend=-np.inf) >= NEAREST_KNOTS]
            if len(knots) > 1 or name == "road":
                curves.append(Curve(condition=name, road=road, knots=knots.tolist()))
    return curves


def _hats(curve: Curve, conditions: Conditions, rows: NDArray[np.intp]) -> tuple[Floats, NDArray, NDArray]:
    """The shares that the knots on either side have in each sample whose condition is known: share, sample, knot."""
    place = np.interp(conditions[curve.condition][rows], curve.knots, np.arange(len(curve.knots)))
    rows, place = rows[~np.isnan(place)], place[~np.isnan(place)]
    below, above = np.floor(place), np.ceil(place)
    return np.r_[1 - (place - below), place - below], np.r_[rows, rows], np.r_[below, above].astype(np.intp)


def _penalty(curve: Curve) -> Floats:
    identity = np.eye(len(curve.knots))
    if curve.road is not None:
        return ROAD_SHRINKAGE * identity
    spacing = np.diff(curve.knots)
    bends = np.diff(np.diff(identity, axis=0) / spacing[:, None], axis=0) * np.median(spacing)
    return STIFFNESS * bends.T @ bends + 0.01 * identity
