"""Driving styles: a name for each driver who probably stands out in some trait."""

from collections.abc import Mapping, Sequence
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from fingerprint_dag.drivers.reference.trait_model import Estimate
from fingerprint_dag.drivers.reference.traits import TRAITS
from fingerprint_dag.stats import Floats

FEWEST_DRIVERS = 30  # so that an outer quarter is more than a handful
OUTER_QUARTER = NormalDist().inv_cdf(0.75)
PROBABLY = NormalDist().inv_cdf(0.75)  # three chances in four


class Style(BaseModel, frozen=True):
    name: str
    share: float  # of the reference's drivers
    traits: dict[str, float]  # the mean of its drivers


def find_styles(estimates: Mapping[str, Estimate], most: int) -> list[Style]:
    """The commonest styles, from the calmest to the most aggressive."""
    if not estimates:
        return []
    levels = np.transpose([estimate.level for estimate in estimates.values()])
    drivers = np.count_nonzero(~np.isnan(levels).all(axis=1))
    if drivers < FEWEST_DRIVERS:
        return []
    margins = _margins(estimates)
    sizes = {name: np.count_nonzero(margin > 0) for name, margin in margins.items()}
    commonest = sorted(sizes, key=lambda name: -sizes[name])[:most]
    assigned = _most_marked({name: margins[name] for name in commonest}, len(levels))
    styles = [
        Style(
            name=name,
            share=np.count_nonzero(assigned == name) / drivers,
            traits=dict(zip(estimates, np.nan_to_num(levels[assigned == name]).mean(axis=0), strict=True)),
        )
        for name in commonest
        if name in assigned
    ]
    return sorted(styles, key=lambda style: sum(trait.sign * style.traits.get(trait.name, 0) for trait in TRAITS))


def assign_styles(styles: Sequence[Style], estimates: Mapping[str, Estimate], vehicles: int) -> NDArray[np.str_]:
    """Each vehicle's style, or an empty text."""
    names = {style.name for style in styles}
    return _most_marked({name: margin for name, margin in _margins(estimates).items() if name in names}, vehicles)


def _margins(estimates: Mapping[str, Estimate]) -> dict[str, Floats]:
    """For each style, how far the cautious end of each driver's trait lies inside the outer quarter of drivers."""
    margins = {}
    for trait in TRAITS:
        if trait.styles and trait.name in estimates:
            level, certainty = estimates[trait.name]
            needed = OUTER_QUARTER + PROBABLY * np.sqrt(1 - certainty)
            for name, side in zip(trait.styles, (1, -1), strict=True):
                margins[name] = side * np.nan_to_num(level) - needed
    return margins


def _most_marked(margins: Mapping[str, Floats], vehicles: int) -> NDArray[np.str_]:
    return np.array(["", *margins])[np.argmax([np.zeros(vehicles), *margins.values()], axis=0)]
