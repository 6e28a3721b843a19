"""What other drivers do in the same conditions: a sum of piecewise-linear curves, fitted once for each fold.

Such curves need only NumPy to apply, and a rounding error in the input cannot flip them as it can a tree.
"""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

FOLDS = 5
KNOTS = 8
ROAD_CONDITIONS = ("road", "position_m", "lane")  # these mean something only on the road where they were learnt
FEWEST_ROAD_VEHICLES = 15
STIFFNESS = 10.0  # penalties, in units of one driver's samples: on a curve's bends,
ROAD_SHRINKAGE = 2.0  # and on what is particular to a road

Column = NDArray[np.float64]
Conditions = Mapping[str, NDArray]  # by name, a value for each sample; always `vehicle`, `fold`, `road` and `weight`


class Curve(BaseModel, frozen=True):
    condition: str
    road: int | None = None
    knots: list[float]
    heights: list[list[float]] = []  # for each fold, at each knot

    def locate(self, conditions: Conditions) -> Column:
        """Each sample's place along the knots, as a fractional index; NaN where the curve does not apply."""
        place = np.interp(conditions[self.condition], self.knots, np.arange(len(self.knots)))
        return place if self.road is None else np.where(conditions["road"] == self.road, place, np.nan)


class Expectation(BaseModel, frozen=True):
    """The model of a fold has seen no vehicle of that fold. An unknown condition has the average effect."""

    intercepts: list[float]
    curves: list[Curve]

    @classmethod
    def fit(cls, values: Column, conditions: Conditions, names: Sequence[str]) -> Self:
        curves = _place_knots(conditions, names)
        bases = [_basis(curve, conditions) for curve in curves]
        design = np.hstack([np.ones((len(values), 1)), *(basis for basis, _ in bases)])
        edges = np.cumsum([1, *(len(curve.knots) for curve in curves)])
        spans = list(map(slice, edges[:-1], edges[1:]))
        penalty = np.eye(edges[-1]) * 1e-6
        for curve, span in zip(curves, spans, strict=True):
            penalty[span, span] = _penalty(curve)
        penalty *= conditions["weight"].sum() / len(np.unique(conditions["vehicle"]))
        scale = np.sqrt(conditions["weight"])
        design *= scale[:, None]
        values = values * scale
        folds = [conditions["fold"] == fold for fold in range(FOLDS)]
        grams = np.array([(part := design[rows]).T @ part for rows in folds])
        moments = np.array([values[rows] @ design[rows] for rows in folds])
        solved = np.linalg.solve(grams.sum(0) - grams + penalty, (moments.sum(0) - moments)[..., None])[..., 0]
        fitted = [
            curve.model_copy(update={"heights": (solved[:, span] - (solved[:, span] @ mean)[:, None]).tolist()})
            for curve, span, (_, mean) in zip(curves, spans, bases, strict=True)
        ]
        return cls(intercepts=solved[:, 0].tolist(), curves=fitted)

    def predict(self, conditions: Conditions) -> Column:
        fold = conditions["fold"]
        expected = np.array(self.intercepts)[fold]
        for curve in self.curves:
            # With the folds' curves laid end to end, one interpolation serves them all.
            heights = np.ravel(curve.heights)
            effect = np.interp(curve.locate(conditions) + fold * len(curve.knots), np.arange(len(heights)), heights)
            np.add(expected, effect, out=expected, where=~np.isnan(effect))
        return expected


def _place_knots(conditions: Conditions, names: Sequence[str]) -> list[Curve]:
    curves = []
    roads = [road for road in np.unique(conditions["road"]).tolist() if road >= 0]
    for name in names:
        for road in roads if name in ROAD_CONDITIONS else [None]:
            rows = ~np.isnan(conditions[name]) & (road is None or conditions["road"] == road)
            if not rows.any() or (road is not None and len(set(conditions["vehicle"][rows])) < FEWEST_ROAD_VEHICLES):
                continue
            values = conditions[name][rows]
            knots = np.unique(
                values if name in ("road", "lane") else np.quantile(values, np.linspace(0.005, 0.995, KNOTS))
            )
            if len(knots) > 1 or name == "road":
                curves.append(Curve(condition=name, road=road, knots=knots.tolist()))
    return curves


def _basis(curve: Curve, conditions: Conditions) -> tuple[Column, Column]:
    """The weight of each knot in each sample, less the mean that is returned beside it."""
    hats = np.maximum(1 - np.abs(curve.locate(conditions)[:, None] - np.arange(len(curve.knots))), 0)
    # A road's curves keep their level, so that drivers are compared with others on the same road.
    mean = np.nanmean(hats, axis=0) if curve.road is None else np.zeros(len(curve.knots))
    return np.nan_to_num(hats - mean), mean


def _penalty(curve: Curve) -> Column:
    identity = np.eye(len(curve.knots))
    if curve.road is not None:
        return ROAD_SHRINKAGE * identity
    spacing = np.diff(curve.knots)
    bends = np.diff(np.diff(identity, axis=0) / spacing[:, None], axis=0) * np.median(spacing)
    return STIFFNESS * bends.T @ bends + 0.01 * identity
