"""Small pictures of one model's training, for Dagster's metadata and the MLflow run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from fingerprint_dag.models.metrics import CLASSES, confusion_matrix


def save_training_figures(folder: Path, overall: Mapping[str, Any], curves: pl.DataFrame, simulated: bool) -> None:
    title = f"{overall['model']}{' (simulated data)' if simulated else ''}"
    _confusion_figure(overall, f"{title}, out of fold").savefig(folder / "confusion_matrix.png")
    if curves.height:
        _loss_figure(curves, title).savefig(folder / "loss.png")


def _blank(title: str) -> tuple[Figure, Axes]:
    """With fixed margins, since a layout engine draws the figure a second time."""
    figure = Figure(figsize=(4.6, 3.2))
    axes = figure.add_axes((0.24, 0.15, 0.73, 0.75))
    axes.set_title(title, fontsize=10, y=1, parse_math=False)
    return figure, axes


def _confusion_figure(counts: Mapping[str, Any], title: str) -> Figure:
    matrix = confusion_matrix(counts)
    figure, axes = _blank(title)
    axes.imshow(matrix, cmap="Blues", vmin=0, aspect="auto")
    for (row, column), count in np.ndenumerate(matrix):
        colour = "white" if count > matrix.max() / 2 else "black"
        axes.text(column, row, f"{count:,}", ha="center", va="center", color=colour)
    axes.set(xticks=[0, 1], yticks=[0, 1], xticklabels=CLASSES, yticklabels=CLASSES)
    axes.set(xlabel="Model's call (segments)", ylabel="Rule's label")
    return figure


def _loss_figure(curves: pl.DataFrame, title: str) -> Figure:
    figure, axes = _blank(title)
    for (fold,), curve in curves.partition_by("fold", as_dict=True).items():
        axes.plot(curve["step"], curve["loss"], label="all data" if fold == "final" else f"fold {fold}", linewidth=1)
    axes.set(xlabel="Training step", ylabel="Training loss", yscale="log")
    # Plain numbers, where powers of ten would start the slow parser of formulas.
    axes.minorticks_off()
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.legend(fontsize=8, loc="upper right")
    return figure
