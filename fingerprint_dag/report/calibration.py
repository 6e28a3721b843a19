"""Whether the drivers that `calibrate` wrote drive like the real ones."""

import polars as pl

from fingerprint_dag.calibration.evidence import DRIVERS, MEASURES, REAL, TESTS, printed_rows, title, verdicts
from fingerprint_dag.report.blocks import Block, Table
from fingerprint_dag.report.plotting import axis, figure, marker, plain, rows_axis, rows_height, with_intervals


def calibration_blocks(evidence: pl.DataFrame | None) -> list[Block]:
    return [] if evidence is None else list(map(_test, evidence.partition_by("test", maintain_order=True)))


def _test(rows: pl.DataFrame) -> Block:
    test = rows["test"][0]
    real = rows.filter(pl.col("drivers") == REAL, pl.col("value") > 0).select("measure", real="value")
    errors = (
        rows.filter(pl.col("drivers") != REAL)
        .join(real, "measure", maintain_order="left")
        .with_columns(pl.col("error", "error_low", "error_high") / pl.col("real") * 100)
    )
    dots = [
        with_intervals(
            {
                "name": DRIVERS[own["drivers"][0]],
                "y": [plain(MEASURES[measure].partition(" (")[0], 16) for measure in own["measure"]],
                "orientation": "h",
                "offsetgroup": str(number),
                "marker": marker(number, size=9),
                "hovertemplate": "%{x:+.0f}%",
            },
            "x",
            *own["error", "error_low", "error_high"],
        )
        for number, own in enumerate(errors.partition_by("drivers", maintain_order=True))
    ]
    height = 160 + rows_height(dots[0]["y"], 48)
    x = axis("Simulated less real (%),<br>with 95% intervals", zeroline=True)
    return Block(
        f"calibration-{test}",
        f"Do the drivers fitted for SUMO drive like the real ones, {TESTS[test]}?",
        " ".join([f"{title(rows)}.", *verdicts(rows)]),
        figure(dots, x, rows_axis() | {"showgrid": True}, height, scattermode="group", scattergap=0.4),
        Table(["measure", *DRIVERS.values()], printed_rows(rows), numeric=(1, 2, 3, 4), stacks=True),
        wide=True,
    )
