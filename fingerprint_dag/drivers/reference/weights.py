"""How much each trait counts in the score: by how well it repeats, and how well it agrees with the best one."""

import numpy as np

from fingerprint_dag.drivers.reference.comparison import TraitModel
from fingerprint_dag.drivers.reference.expectation import Column

# A loading is the correlation between aggressiveness and a trait measured without error.
LOWEST_LOADING, HIGHEST_LOADING = 0.1, 0.8
PRIOR_LOADING, PRIOR_SPREAD = 0.1, 0.15


def weigh(fits: dict[str, tuple[TraitModel, Column]]) -> dict[str, float]:
    """The weights of a one-factor model, adding up to 1. Each fit comes with its halves' standard scores.

    The most reliable trait is taken to have the highest loading. Another's follows from how its value in one half of
    a passage goes with that trait's in the other half, so that one manoeuvre cannot make two traits agree.
    """
    anchor, anchor_halves = max(fits.values(), key=lambda fit: fit[0].reliability)
    weights = {}
    for name, (model, halves) in fits.items():
        loading = HIGHEST_LOADING
        if model is not anchor:
            products = (halves * anchor_halves[:, ::-1]).ravel()
            products = products[~np.isnan(products)]
            slope = HIGHEST_LOADING * np.sqrt(model.reliability * anchor.reliability)  # of a product on the loading
            estimate = (slope * products.sum() + PRIOR_LOADING / PRIOR_SPREAD**2) / (
                slope**2 * len(products) + 1 / PRIOR_SPREAD**2
            )
            loading = np.clip(estimate, LOWEST_LOADING, HIGHEST_LOADING)
        whole_passage = 2 * model.reliability / (1 + model.reliability)
        weights[name] = loading / (1 - loading**2 * whole_passage)
    return {name: weight / sum(weights.values()) for name, weight in weights.items()}


def shared_noise(fits: dict[str, tuple[TraitModel, Column]], weights: dict[str, float]) -> float:
    """How many times the variance of the score's noise exceeds what it would be if the traits erred independently.

    One burst of speed shows in several traits, so that their differences between the halves go together.
    """
    noise = np.nan_to_num([weights[name] * (halves[:, 0] - halves[:, 1]) for name, (_, halves) in fits.items()])
    independent = (noise**2).sum()
    return max(float((noise.sum(axis=0) ** 2).sum() / independent), 1) if independent else 1
