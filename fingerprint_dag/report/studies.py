"""The evidence of a user's own studies: their ratings, and their experiments with other settings."""

import polars as pl

from fingerprint_dag.drivers.reference.scores import SCORE
from fingerprint_dag.report.blocks import Block, Table, interval_note, present, shown, shown_interval
from fingerprint_dag.report.data import ReportData
from fingerprint_dag.report.plotting import (
    PHONE_LINE,
    axis,
    figure,
    marker,
    plain,
    rows_axis,
    rows_height,
    with_intervals,
)
from fingerprint_dag.wording import counted, listed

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


def experiment_blocks(experiments: pl.DataFrame | None) -> list[Block]:
    if experiments is None:
        return []
    tables = experiments.sort("same_data", descending=True, maintain_order=True).partition_by(
        "experiment", maintain_order=True
    )
    return [_experiment(f"experiment-{number}", table) for number, table in enumerate(tables, 1)]


def _experiment(name: str, table: pl.DataFrame) -> Block:
    experiment, trained = table["experiment"][0], table.drop_nulls("f1")
    models = trained.partition_by("model", maintain_order=True)
    dots = [
        with_intervals(
            {
                "name": plain(rows["model"][0]),
                "y": [plain(variant, 16) for variant in rows["variant"]],
                "orientation": "h",
                "offsetgroup": str(number),
                "marker": marker(number, size=9),
                "hovertemplate": "F1 %{x:.3f}",
            },
            "x",
            *rows["f1", "f1_low", "f1_high"],
        )
        for number, rows in enumerate(models)
    ]
    clear = table.filter(pl.col("difference_low") * pl.col("difference_high") > 0)
    finding = f"In the experiment “{experiment}”, no variant differs clearly from the baseline."
    for row in clear.sort(pl.col("difference").abs()).tail(1).iter_rows(named=True):
        finding = (
            f"In the experiment “{experiment}”, the largest clear change in F1 is {shown(row['difference'], '+.3f')} "
            f"({interval_note(row['difference_low'], row['difference_high'], '+.3f')}), for the "
            f"{row['model']} model with {row['variant']}."
        )
    title, variants = f"What did the experiment “{experiment}” show?", trained["variant"].n_unique()
    failed = table.filter(pl.col("f1").is_null())["variant"].unique(maintain_order=True)
    untrained = f" No model could be trained for {listed(failed, 3)}." if len(failed) else ""
    if not models:
        return Block(name, title, untrained.strip(), wide=True)
    same_data = table["same_data"][0]
    data = "this page's files" if same_data else "other files than this page's, so it says nothing about these"
    reading = (
        f"{counted(variants, 'variant')} of the settings, on {data}. Of the paired "
        f"differences from the baseline, {clear.height} of {table['difference'].count()} are clear.{untrained}"
    )
    height = 140 + rows_height({label for each in dots for label in each["y"]}, max(48, 14 * len(models)))
    x = axis("Macro F1 (0 to 1),<br>with 95% intervals")
    plot = figure(dots, x, rows_axis() | {"showgrid": True}, height, scattermode="group", scattergap=0.4)
    return Block(
        name, title, reading, plot, wide=True, finding=finding if same_data and table["difference"].count() else None
    )
