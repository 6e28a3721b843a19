"""How the score, the paper's label and models trained on the user's ratings agree with those ratings."""

import polars as pl

from fingerprint_dag.report.blocks import Block, Table, interval_note, present, shown, shown_interval
from fingerprint_dag.report.data import ReportData
from fingerprint_dag.report.plotting import PHONE_LINE, axis, figure, marker, plain, rows_axis, with_intervals
from fingerprint_dag.report.population import SCORE

MEASURES = {SCORE: "the score", "label_share": "the paper's label"}
STATISTICS = {"auc": "AUC", "rank_correlation": "rank correlation"}


def rating_blocks(data: ReportData) -> list[Block]:
    return present(_agreement(data.rating_agreement), _predictions(data.rating_metrics))


def _agreement(agreement: pl.DataFrame | None) -> Block | None:
    if agreement is None or (known := agreement.drop_nulls("value")).is_empty():
        return None
    rows = [
        (
            MEASURES[row["measure"]].capitalize() + (f", for “{row['rating']}”" if row["rating"] else ""),
            shown(row["value"], "z.2f"),
            shown_interval(row["low"], row["high"], "z.2f"),
            shown(row["units"]),
        )
        for row in known.iter_rows(named=True)
    ]
    best = known.sort(pl.col("measure") == SCORE, "value").row(-1, named=True)
    statistic = STATISTICS[best["statistic"]]
    reading = (
        "The AUC is how often a driver with this rating ranks above one with another. 0.5 is chance, and under 0.5 "
        "they rank lower."
        if best["rating"]
        else "A rank correlation of 1 is the same order as the ratings, and 0 is none."
    )
    rating = f"the rating “{best['rating']}”" if best["rating"] else "the ratings"
    finding = (
        f"Against {rating}, {MEASURES[best['measure']]} has {'an' if best['rating'] else 'a'} {statistic} of "
        f"{shown(best['value'], 'z.2f')} ({interval_note(best['low'], best['high'], 'z.2f')})."
    )
    head = ["Measure", statistic[0].upper() + statistic[1:], "95% interval", "Drivers"]
    table = Table(head, rows, numeric=(1, 2, 3), stacks=True)
    return Block("ratings", "Does the score agree with the ratings?", reading, table=table, finding=finding)


def _predictions(metrics: pl.DataFrame | None) -> Block | None:
    if metrics is None or (pooled := metrics.filter(fold="all")).is_empty():
        return None
    name, title, baseline = (
        ("accuracy", "Accuracy (0 to 1; higher is better)", "“majority” always gives the commonest rating")
        if pooled["accuracy"].count()
        else ("mean_absolute_error", "Mean absolute error (lower is better)", "“mean” always gives the mean rating")
    )
    trace = {"name": "out of fold, with 95% interval", "y": pooled["model"].to_list(), "marker": marker(0, size=10)}
    trace["hovertemplate"] = "%{y}: %{x:.2f}<extra></extra>"
    dots = with_intervals(trace, "x", pooled[name], pooled[f"{name}_low"], pooled[f"{name}_high"])
    reading = (
        f"Each model predicts the ratings of drivers that it has not seen, from the inputs that name it; {baseline}."
    )
    plot = figure([dots], axis(plain(title, PHONE_LINE)), rows_axis() | {"showgrid": True}, 126 + 32 * pooled.height)
    return Block("rating-models", "Can the ratings be predicted?", reading, plot)
