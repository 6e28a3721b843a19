"""Bring a saved reference of an earlier format up to date."""

from typing import Any

import numpy as np

from fingerprint_dag.drivers.reference import idm
from fingerprint_dag.drivers.reference.basis import TRAFFIC
from fingerprint_dag.drivers.reference.expectation import KNOTS
from fingerprint_dag.drivers.reference.roads import road_key
from fingerprint_dag.drivers.reference.traits import TRAITS
from fingerprint_dag.trajectories.traffic.context import MOVING_MPS

# In these traits, the speed that others set has taken the place of the vehicle's own.
_CONDITIONS = [
    ("close_following", "constrained_speed", "leader_speed"),
    ("lane_changing", "speed", "ambient_speed"),
]

Saved = dict[str, Any]


def upgraded(saved: Saved) -> Saved:
    """Formats 1 and 2 knew only traffic."""
    if (number := saved.get("format", 1)) > 2:
        return saved
    saved = saved if number == 2 else _from_format_1(saved)
    traffic = {TRAFFIC.name: {name: saved[name] for name in ("scope", "models", "factor")}} if saved["scope"] else {}
    return saved | {"format": 3, "peers": traffic}


def _from_format_1(saved: Saved) -> Saved:
    """It keeps its weights, so that the drivers tables made with it are explained as they were."""
    # Speed against others was a difference of fourth powers, so its curves say nothing about today's ratio.
    models = {name: _upgraded_model(model) for name, model in saved["models"].items() if name != "relative_speed"}
    for name, old, new in _CONDITIONS:
        for curve in models[name]["expectation"]["curves"] if name in models else []:
            if curve["condition"] == old:
                curve["condition"] = new
    weights = {name: weight for name, weight in saved["weights"].items() if weight}
    speeds = np.array([model["speeds"] for model in saved["models"].values()])
    # Its IDM was one fit to everybody. Only the desired speed, on which the curves rest, is sound.
    pooled_idm = [saved["pooled_idm"][0], *idm.TEXTBOOK[1:]]
    return {
        "vehicles": saved["vehicles"],
        "roads": {road_key(name): {"lines": lines} for name, lines in saved["roads"].items()},
        "scope": {"speeds": (speeds.min(), speeds.max()), "interrupted_flow": _stood_often(saved["models"])},
        "models": models,
        "factor": {
            "loadings": {
                trait.name: min(trait.loading[0], trait.trusted_loading) for trait in TRAITS if trait.name in weights
            },
            "weights": weights,
            "error_correlations": {one: {other: float(one == other) for other in weights} for one in weights},
        },
        "interval": saved["interval"],
        "styles": saved["clustering"]["styles"],
        "pooled_idm": pooled_idm,
    }


def _stood_often(models: Saved) -> bool:
    """Knots are evenly spaced quantiles, of which equal ones were merged, so they show how much traffic stood."""
    curves = models["close_following"]["expectation"]["curves"] if "close_following" in models else []
    knots = next((np.array(curve["knots"]) for curve in curves if curve["condition"] == "ambient_speed"), None)
    return knots is not None and bool(knots[0] < MOVING_MPS and np.count_nonzero(knots >= MOVING_MPS) < KNOTS - 1)


def _upgraded_model(model: Saved) -> Saved:
    """The folds' curves are averaged, and the trend with the traffic's speed becomes one more curve."""
    expectation, trend = model["expectation"], model["trend"]
    curves = [curve | {"heights": np.mean(curve["heights"], axis=0).tolist()} for curve in expectation["curves"]]
    heights = trend["slope"] * np.array(trend["speeds"])
    curves.append({"condition": "ambient_speed", "knots": trend["speeds"], "heights": heights - heights.mean()})
    intercept = np.mean(expectation["intercepts"]) + model["centre"] + heights.mean()
    return model | {"expectation": {"intercept": intercept, "curves": curves}}
