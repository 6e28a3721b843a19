"""Whether groups of drivers differ: one comparison for each attribute."""

from collections import Counter
from collections.abc import Sequence

import polars as pl

from fingerprint_dag.drivers.observation.events import EVENT_KINDS
from fingerprint_dag.drivers.reference.scores import SCORE
from fingerprint_dag.drivers.reference.traits import TRAITS
from fingerprint_dag.errors import FingerprintError, TooLittleDataError
from fingerprint_dag.report.blocks import Block, Table, interval_note, shown, shown_interval
from fingerprint_dag.report.plotting import (
    MUTED,
    PHONE_LINE,
    PlotlyFigure,
    axis,
    figure,
    marker,
    plain,
    rows_axis,
    rows_height,
    with_intervals,
)
from fingerprint_dag.study.comparison.compare import compare
from fingerprint_dag.wording import counted, listed

FEWEST_IN_GROUP = 5
MOST_GROUPS = 20
MOST_GROUPS_IN_FULL = 4  # with more, a figure has room for the score alone
WIDEST_MARGIN_SD = 5
LABELS = {
    SCORE: "Score",
    **{trait.name: trait.label for trait in TRAITS},
    "mean_speed_mps": "Mean speed (m/s)",
    "traffic_speed_mps": "Traffic speed (m/s)",
    "median_time_gap_s": "Median time gap (s)",
    "idm_time_gap_s": "Desired time gap (s)",
    "aggressive_probability": "Paper's rule",
    **{kind.rate: f"{kind.label.capitalize()} per km" for kind in EVENT_KINDS},
    "high_drac_per_km": "High needed deceleration per km",
    "lane_change_per_km": "Lane changes per km",
}


def comparison_blocks(drivers: pl.DataFrame, attributes: Sequence[str]) -> list[Block]:
    varying = [name for name in attributes if drivers[name].drop_nulls().n_unique() > 1]
    made, skipped = [], []
    for number, name in enumerate(varying, 1):
        try:
            made.append(_comparison(f"comparison-{number}", drivers, name))
        except FingerprintError as error:
            skipped.append(f"{name}: {error}")
    if skipped:
        reading = " ".join([*skipped, "The command “fingerprint compare” takes the groups that you choose."])
        made.append(Block("not-compared", "Which attributes are not compared?", reading, wide=True))
    return made


def _comparison(name: str, drivers: pl.DataFrame, by: str) -> Block:
    sizes = Counter(drivers[by].drop_nulls().sort())
    groups = [group for group, size in sizes.most_common() if size >= FEWEST_IN_GROUP]
    if not 2 <= len(groups) <= MOST_GROUPS:
        raise TooLittleDataError(
            f"it has {counted(len(groups), 'group')} of {FEWEST_IN_GROUP} drivers or more, and this page takes 2 to "
            f"{MOST_GROUPS}."
        )
    in_full, baseline = len(groups) <= MOST_GROUPS_IN_FULL, groups[0]
    table = compare(drivers, by, baseline, groups=groups, measures=() if in_full else [SCORE])
    table = table.with_columns(label=pl.col("measure").replace(LABELS))
    if (drawn := table.drop_nulls(["effect_size", "low"])).is_empty():
        raise TooLittleDataError("too few people in its groups were measured for an interval.")
    clear, finding = drawn.filter(pl.col("low") * pl.col("high") > 0).sort(pl.col("effect_size").abs()), None
    for row in clear.tail(1).iter_rows(named=True):
        finding = (
            f"By {by}, the largest clear difference is in {row['label'].lower()}: {shown(row['difference'], '+.2f')} "
            f"for “{row['group']}” against “{row['baseline']}” ({interval_note(row['low'], row['high'], '+.2f')})."
        )
    unknown = drivers[by].null_count()
    no_interval = [f"“{group}”" for group in table["group"].unique(maintain_order=True) if group not in drawn["group"]]
    small = [f"“{group}” ({size})" for group, size in sizes.most_common()[len(groups) :]]
    notes = drawn["note"].drop_nulls().unique(maintain_order=True).to_list()
    reading = [
        f"Each group is set against the largest, “{baseline}”{'' if in_full else ', by the score alone'}. The "
        f"intervals hold for all {drawn.height} differences at once, and {clear.height or 'none'} of them "
        f"exclude{'s' * (clear.height == 1)} 0.",
        drawn["design"][0],
        *([f"Left out, with no {by}: {counted(unknown, 'driver')}."] if unknown else []),
        *([f"Left out, with under {FEWEST_IN_GROUP} drivers: {listed(small, MOST_GROUPS)}."] if small else []),
        *([f"Left out, with too few people or trips for an interval: {listed(no_interval)}."] if no_interval else []),
        *(["What has no interval is only in the table."] if drawn.height < table.height else []),
        *(["A hollow point has a caveat, and the table says which."] if notes else []),
        *(f"[{number}] {note}" for number, note in enumerate(notes, 1)),
    ]
    title = f"Do drivers differ by {by}?"
    return Block(name, title, " ".join(reading), _forest(drawn, by, in_full), _table(table, notes), finding=finding)


def _table(table: pl.DataFrame, notes: Sequence[str]) -> Table:
    rows = [
        (
            row["label"] + (f" [{notes.index(row['note']) + 1}]" if row["note"] in notes else ""),
            row["group"],
            shown(row["difference"], "+.2f"),
            shown_interval(row["low"], row["high"], "+.2f"),
            shown(row["effect_size"], "+.2f"),
        )
        for row in table.iter_rows(named=True)
    ]
    return Table(["Measure", "Group", "Difference", "95% interval", "Effect (SD)"], rows, (2, 3, 4), stacks=True)


def _forest(table: pl.DataFrame, by: str, in_full: bool) -> PlotlyFigure:
    """A row for each measure and a series for each group or, with the score alone, a row for each group."""
    rows, series = ("label", "group") if in_full else ("group", "label")
    # A group of very few people has a vast interval, which would shrink the others to dots.
    reach = table.select(pl.col("effect_size").abs().max()).item() + WIDEST_MARGIN_SD
    parts, traces = table.partition_by(series, maintain_order=True), []
    for number, part in enumerate(parts):
        look, y = marker(number, size=8), pl.Series([plain(tick, 16) for tick in part[rows]])
        beside = {"type": "scatter", "mode": "markers", "orientation": "h", "offsetgroup": str(number)}
        dots = {
            "name": plain(f"{by}: {part[series][0]}" if in_full else part[series][0], PHONE_LINE),
            "y": y.to_list(),
            "marker": look | {"symbol": [look["symbol"] + "-open" * bool(note) for note in part["note"]]},
            "text": [
                f"{shown(difference, '+.2f')} ({shown_interval(low, high, '+.2f')})"
                for difference, low, high in part["difference", "low", "high"].rows()
            ],
            "hovertemplate": "%{y}: %{text}<extra></extra>",
        }
        low, high = part["effect_low"], part["effect_high"]
        traces.append(with_intervals(beside | dots, "x", part["effect_size"], low.clip(-reach), high.clip(None, reach)))
        for side, end, cut in (("left", -reach, low < -reach), ("right", reach, high > reach)):
            arrows = {
                "x": [end] * int(cut.sum()),
                "y": y.filter(cut).to_list(),
                "hoverinfo": "skip",
                "showlegend": False,
            }
            traces += [beside | arrows | {"marker": look | {"symbol": f"arrow-{side}", "size": 10}}] * cut.any()
    title = f"Effect size (SD) against “{table['baseline'][0]}”, with 95% intervals."
    title += " Hollow: may hide a difference." * bool(table["note"].count())
    title += " Arrow: the interval goes on." * (len(traces) > len(parts))
    order = [plain(tick, 16) for tick in table[rows].unique(maintain_order=True)]
    x, y_axis = (
        axis(plain(title, PHONE_LINE), zeroline=True, zerolinecolor=MUTED),
        rows_axis() | {"categoryarray": order},
    )
    height = 190 + rows_height(order, max(30, 11 * len(parts)))
    return figure(traces, x, y_axis, height, scattermode="group", scattergap=0.3)
