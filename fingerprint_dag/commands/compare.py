"""`fingerprint compare`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from fingerprint_dag.atomic import replacing
from fingerprint_dag.commands.console import say, show_table
from fingerprint_dag.commands.summary import note_how_made
from fingerprint_dag.drivers.people import period_of
from fingerprint_dag.exports import check_destination, check_unnamed, provenance, write_table
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.results import Results
from fingerprint_dag.study.comparison.compare import RATIOS, compare

FIGURE_SUFFIXES = (".png", ".svg", ".pdf")


def compare_groups(
    home: Home,
    overrides: Mapping[str, Any],
    by: str,
    baseline: str | None,
    pair: str | None,
    groups: Sequence[str],
    measures: Sequence[str],
    out: Path | None,
    figure: Path | None,
) -> None:
    if out:
        check_destination(home, out)
        if not figure:
            check_unnamed(figure := out.with_name(f"{out.name}.png"), out)
    if figure:
        check_destination(home, figure, FIGURE_SUFFIXES)
    results = Results.with_table(home, "drivers")
    note_how_made(results, "drivers", overrides)
    drivers = results.table("drivers")
    if "period" not in drivers and "start_date" in drivers:
        drivers = drivers.with_columns(period_of(results.plan.settings))
    table = compare(drivers, by, baseline, pair, groups, measures)
    title = f"By {by}{f', paired by {pair}' if pair else ''}{' (simulated data)' if results.plan.simulated else ''}"
    for group in table.partition_by("group", maintain_order=True):
        _show(group, title)
    say("\nThe 95% intervals hold for all rows at once, and * marks those that show a difference. d is Cohen's d.")
    if out:
        record = provenance(results.plan, results.rule() if "labels" in results.pieces else None)
        write_table([table], out, {"table": "comparison", "by": by, "pair": pair, **record})
        say(f"Wrote the table to {out}.")
    if figure:
        from fingerprint_dag.study.comparison.figure import comparison_figure

        with replacing(figure) as attempt:
            comparison_figure(table, title).savefig(attempt, format=figure.suffix[1:].lower())
        say(f"Wrote the figure to {figure}.")


def _show(group: pl.DataFrame, title: str) -> None:
    first, notes = group.row(0, named=True), group["note"].drop_nulls().unique(maintain_order=True).to_list()
    rows = [
        (
            row["measure"] + (f" [{notes.index(row['note']) + 1}]" if row["note"] else ""),
            *(row[name] for name in ("difference", "low", "high", "effect_size", "units")),
            "*" if row["low"] is not None and row["low"] * row["high"] > 0 else "",
        )
        for row in group.drop_nulls("difference").iter_rows(named=True)
    ]
    header = ["measure", "difference", "low", "high", "d", first["unit"], ""]
    show_table(f"{title}: {first['group']} less {first['baseline']}", header, rows)
    if ratios := group.filter(pl.any_horizontal(pl.col(*RATIOS).is_not_null())).select("measure", *RATIOS).rows():
        marked = [(*row, "*" if (row[2] or 1) > 1 or (row[3] or 1) < 1 else "") for row in ratios]
        show_table(
            f"Events per km: {first['group']} over {first['baseline']}", ["measure", "ratio", "low", "high", ""], marked
        )
    say(first["design"])
    if unknown := group.filter(pl.col("difference").is_null())["measure"].to_list():
        say(f"Not measured in both groups: {', '.join(unknown)}.")
    for number, note in enumerate(notes, start=1):
        say(f"[{number}] {note}")
