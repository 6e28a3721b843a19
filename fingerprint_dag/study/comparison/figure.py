"""A comparison as a forest plot."""

import textwrap

import numpy as np
import polars as pl
from matplotlib.figure import Figure

BLUE, GREY = "#0072b2", "#6b757f"
PANELS_IN_A_ROW = 4


def comparison_figure(comparison: pl.DataFrame, title: str = "") -> Figure:
    """Effect sizes with their simultaneous intervals, in a panel for each group."""
    measures = comparison.drop_nulls("effect_size")["measure"].unique(maintain_order=True).to_list()
    groups = comparison.partition_by("group", maintain_order=True)
    columns, rows = min(len(groups), PANELS_IN_A_ROW), -(-len(groups) // PANELS_IN_A_ROW)
    size = (max(7.0, 2.4 + 2.6 * columns), 0.9 + rows * (1.1 + 0.24 * len(measures)))
    figure = Figure(figsize=size, dpi=130, layout="constrained")
    panels = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).ravel()
    for axes, group in zip(panels, groups, strict=False):
        for row in group.drop_nulls("effect_size").iter_rows(named=True):
            place = measures.index(row["measure"])
            colour = BLUE if row["low"] is not None and row["low"] * row["high"] > 0 else GREY
            if row["low"] is not None:
                axes.hlines(place, row["effect_low"], row["effect_high"], colour, lw=2.4 if colour == BLUE else 1.1)
            axes.plot(row["effect_size"], place, "o", color=colour, ms=5, mfc="white" if row["note"] else colour)
        axes.axvline(0, color="black", lw=0.7, zorder=0)
        axes.grid(axis="y", color="#eceff1")
        axes.set_axisbelow(True)
        axes.spines[["top", "right"]].set_visible(False)
        heading = textwrap.fill(f"{group['group'][0]} against {group['baseline'][0]}", 70 // min(columns, 2))
        axes.set_title(f"{heading}\n{max(group['units']):,} {group['unit'][0]}", size=9, parse_math=False)
        axes.set_xlabel("Effect size (standard deviations)", size=9)
    for axes in panels[len(groups) :]:
        axes.set_visible(False)
    panels[0].set_yticks(np.arange(len(measures)), measures, parse_math=False)
    panels[0].set_ylim(max(len(measures), 1) - 0.4, -0.6)
    legend = "Lines are 95% intervals for all rows at once; the thick ones exclude 0."
    if comparison["note"].is_not_null().any():
        legend += "\nA hollow point is adjusted for what sets the groups apart, and so may hide a difference."
    figure.supxlabel(legend, size=8, color=GREY)
    figure.suptitle(title, size=11, parse_math=False)
    return figure
