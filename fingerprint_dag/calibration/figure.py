"""The evidence as dots with intervals: a row of panels for each test, and a panel for each measure."""

import polars as pl
from matplotlib.figure import Figure

from fingerprint_dag.calibration.evidence import DRIVERS, MEASURES, OURS, REAL, title

BLUE, GREY, PALE = "#0072b2", "#6b757f", "#e3e7eb"


def evidence_figure(evidence: pl.DataFrame) -> Figure:
    tests = evidence.partition_by("test", maintain_order=True)
    figure = Figure(figsize=(13, 0.4 + 2.1 * len(tests)), dpi=130, layout="constrained")
    contenders = [name for name in DRIVERS if name != REAL]
    for strip, test in zip(figure.subfigures(len(tests), squeeze=False).ravel(), tests, strict=True):
        strip.suptitle(title(test), size=11)
        measures = test.partition_by("measure", maintain_order=True)
        for axes, rows in zip(strip.subplots(1, len(measures), sharey=True), measures, strict=True):
            real = rows.filter(drivers=REAL)["value", "low", "high"].rows() or [(0, None, None)]
            axes.axvline(real[0][0], color="black", lw=0.8)
            if real[0][1] is not None:
                axes.axvspan(*real[0][1:], color=PALE, zorder=0)
            for name, value, low, high in rows.remove(drivers=REAL)["drivers", "value", "low", "high"].rows():
                colour, place = BLUE if name == OURS else GREY, contenders.index(name)
                axes.plot([low, high], [place, place], color=colour)
                axes.plot(value, place, "o", color=colour)
            axes.set_xlabel(MEASURES[rows["measure"][0]], size=9)
            axes.set_yticks(range(len(contenders)), [DRIVERS[name] for name in contenders])
            axes.set_ylim(len(contenders) - 0.5, -0.5)
            axes.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("The upright line is the real driving. Bands and bars are 95% intervals.", size=9, color=GREY)
    return figure
