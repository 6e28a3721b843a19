"""Whether the score, and the paper's label, describe the driver or the traffic."""

import polars as pl

from fingerprint_dag.drivers.reference.scores import SCORE
from fingerprint_dag.drivers.reference.traits import TRAIT_NAMES
from fingerprint_dag.drivers.validation.validate import with_label_and_speed
from fingerprint_dag.report.blocks import Block, Table, interval_note, present, shown, shown_interval
from fingerprint_dag.report.data import ReportData
from fingerprint_dag.report.plotting import axis, figure, marker
from fingerprint_dag.stats.intervals import Z

SPEED_BANDS = 5
FEWEST_IN_BAND = 5


def validity_blocks(data: ReportData) -> list[Block]:
    return present(_tests(data.validation), _against_speed(data))


def speed_bands(drivers: pl.DataFrame, labels: pl.DataFrame) -> pl.DataFrame:
    """The drivers that have a label, in equal groups by traffic speed: mean `label` (%) and `score`, with margins."""
    measures = pl.col("label", "score")
    return (
        with_label_and_speed(drivers, labels)
        .select("speed", pl.col("label") * 100, score=SCORE)
        .drop_nulls()
        .sort("speed", maintain_order=True)
        .group_by(band=pl.int_range(pl.len()) * SPEED_BANDS // pl.len(), maintain_order=True)
        .agg(
            pl.mean("speed"),
            measures.mean(),
            (measures.std() * Z / pl.len().sqrt()).name.suffix("_margin"),
            drivers=pl.len(),
        )
    )


def _against_speed(data: ReportData) -> Block | None:
    if data.labels is None or data.labels.is_empty():
        return None
    bands = speed_bands(data.drivers, data.labels)
    if bands["drivers"].sum() < SPEED_BANDS * FEWEST_IN_BAND:
        return None
    names = {"score": "our score (0 to 100)", "label": "paper's label (% aggressive)"}
    lines = [
        {
            "type": "scatter",
            "mode": "lines+markers",
            "name": name,
            "x": bands["speed"].round(2).to_list(),
            "y": bands[column].round(2).to_list(),
            "error_y": {"array": bands[f"{column}_margin"].round(2).to_list(), "thickness": 1, "width": 3},
            "marker": marker(number, size=9),
            "hovertemplate": "%{y:.0f} at %{x:.1f} m/s<extra></extra>",
        }
        for number, (column, name) in enumerate(names.items())
    ]
    slow, *_, fast = bands.to_dicts()
    reading = (
        "A measure of the driver should stay level as traffic speeds up. From the slowest fifth of drivers to the "
        f"fastest, the paper's label goes from {slow['label']:.0f}% to {fast['label']:.0f}% aggressive, and the mean "
        f"score from {slow['score']:.0f} to {fast['score']:.0f}."
    )
    if data.model is None:
        reading += " The score was adjusted for traffic on this same data, so its line is no independent test."
    y = axis("Mean score, or % aggressive", range=[0, 100])
    plot = figure(
        lines, axis("Speed of the traffic (m/s)"), y, legend={"title": {"text": "Bars: 95% intervals", "side": "top"}}
    )
    return Block("traffic", "Do the label and the score follow the traffic?", reading, plot, wide=True)


def _tests(validation: pl.DataFrame | None) -> Block | None:
    if validation is None or validation.is_empty():
        return None
    rows = [
        (
            row["note"],
            shown(row["value"], "z.2f") + (" m" if row["measure"].endswith("_m") else ""),
            shown_interval(row["low"], row["high"], "z.2f"),
            shown(row["vehicles"]),
        )
        # Single traits and identification have blocks of their own.
        for row in validation.drop_nulls("value").iter_rows(named=True)
        if not row["measure"].endswith(tuple(TRAIT_NAMES))
        and not row["measure"].startswith(("identification_", "verification_"))
    ]
    if not rows:
        return None
    reading = (
        "Tests on this data that need no label. A good score repeats between the two "
        "halves of a vehicle's driving. In picking one of two vehicles, 0.5 is chance."
    )
    finding = None
    for row in validation.filter(measure="split_half").drop_nulls("value").iter_rows(named=True):
        finding = (
            f"Scores from the two halves of a vehicle's driving correlate at {shown(row['value'], 'z.2f')} "
            f"({interval_note(row['low'], row['high'], 'z.2f')})."
        )
    table = Table(["Test", "Result", "95% interval", "Drivers"], rows, numeric=(1, 2, 3), stacks=True)
    return Block("validation", "Does the score describe the driver?", reading, table=table, wide=True, finding=finding)
