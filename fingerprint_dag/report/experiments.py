"""What other settings do to the models' agreement with the paper's rule."""

import polars as pl

from fingerprint_dag.drivers.wording import counted
from fingerprint_dag.report.blocks import Block, interval_note, listing, shown
from fingerprint_dag.report.plotting import axis, figure, marker, plain, rows_axis, rows_height, with_intervals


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
    untrained = f" No model could be trained for {listing(failed, 3)}." if len(failed) else ""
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
