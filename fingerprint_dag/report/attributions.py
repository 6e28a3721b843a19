"""What the network's verdict on one vehicle rests on."""

import numpy as np

from fingerprint_dag.drivers.verdict import Verdict
from fingerprint_dag.report.blocks import Block
from fingerprint_dag.report.plotting import DIVERGING, axis, colour_bar, figure, rows_axis


def attribution_block(verdict: Verdict, sub_window_s: float) -> Block:
    title, reading = "What does the network's verdict rest on?", " ".join(verdict.sentences)
    if verdict.attributions.is_empty():
        return Block("attributions", title, reading, wide=True)
    features = verdict.attributions.drop("sub_window")
    shares = features.to_numpy().astype(float).T
    order = np.argsort(-np.abs(shares).sum(axis=1), kind="stable")
    cells = {
        "type": "heatmap",
        "x": ((verdict.attributions["sub_window"] + 0.5) * sub_window_s).to_list(),
        "y": [features.columns[feature] for feature in order],
        "z": shares[order].round(3).tolist(),
        "zmid": 0,
        "colorscale": DIVERGING,
        "colorbar": colour_bar("Added to the log odds"),
        "xgap": 1,
        "ygap": 1,
        "hovertemplate": "%{y}: %{z:+.2f}<extra></extra>",
    }
    x = axis("Time into<br>the segment (s)", showgrid=False)
    plot = figure([cells], x, rows_axis(), max(240, 96 + 19 * len(order)))
    return Block("attributions", title, f"{reading} Orange points to aggressive, and blue to normal.", plot, wide=True)
