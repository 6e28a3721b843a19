"""Whether groups of drivers differ: one comparison for each attribute."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import polars as pl

from fingerprint_dag.drivers.observation.events import EVENT_KINDS
from fingerprint_dag.drivers.reference.traits import TRAITS
from fingerprint_dag.errors import FingerprintError
from fingerprint_dag.report.blocks import Block, listing, shown, shown_interval
from fingerprint_dag.report.plotting import MUTED, Figure, axis, figure, marker, plain, rows_axis, with_intervals
from fingerprint_dag.report.population import SCORE
from fingerprint_dag.schema import RecordingInfo
from fingerprint_dag.study.comparison.compare import compare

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
    **{f"{kind.name}_per_km": f"{kind.label.capitalize()} per km" for kind in EVENT_KINDS},
    "high_drac_per_km": "High needed deceleration per km",
    "lane_change_per_km": "Lane changes per km",
}


def comparison_blocks(
    drivers: pl.DataFrame, attributes: Sequence[str], recordings: Sequence[RecordingInfo]
) -> list[Block]:
    varying = [name for name in attributes if drivers[name].drop_nulls().n_unique() > 1]
    blocks = {
        name: _comparison(f"comparison-{number}", drivers, name, recordings) for number, name in enumerate(varying, 1)
    }
    made = [block for block in blocks.values() if block]
    if skipped := [name for name, block in blocks.items() if not block]:
        reading = (
            f"{listing(skipped)}: this page takes 2 to {MOST_GROUPS} groups of at least {FEWEST_IN_GROUP} drivers. "
            "The command “fingerprint compare” takes the groups that you choose."
        )
        made.append(Block("not-compared", "Which attributes are not compared?", reading, wide=True))
    return made


def _comparison(name: str, drivers: pl.DataFrame, by: str, recordings: Sequence[RecordingInfo]) -> Block | None:
    sizes = Counter(drivers[by].drop_nulls().sort())
    groups = [group for group, size in sizes.most_common() if size >= FEWEST_IN_GROUP]
    if not 2 <= len(groups) <= MOST_GROUPS:
        return None
    in_full, baseline = len(groups) <= MOST_GROUPS_IN_FULL, groups[0]
    try:
        table = compare(
            drivers, by, baseline, groups=groups, measures=() if in_full else [SCORE], recordings=recordings
        )
    except FingerprintError:
        return None
    table = table.drop_nulls(["effect_size", "low"]).with_columns(
        label=pl.col("measure").replace(LABELS), clear=pl.col("low") * pl.col("high") > 0
    )
    if table.is_empty():
        return None
    clear, finding = table.filter("clear").sort(pl.col("effect_size").abs()), None
    for row in clear.tail(1).iter_rows(named=True):
        finding = (
            f"By {by}, the largest clear difference is in {row['label'].lower()}: {shown(row['difference'], '+.2f')} "
            f"for “{row['group']}” against “{row['baseline']}” (95% interval "
            f"{shown_interval(row['low'], row['high'], '+.2f')})."
        )
    reading = [
        f"Each group is set against the largest, “{baseline}”. The intervals hold for all {table.height} differences "
        f"at once, and {clear.height or 'none'} of them exclude{'s' * (clear.height == 1)} 0.",
        *table["design"].unique(maintain_order=True).head(1),
        *([f"Groups of under {FEWEST_IN_GROUP} drivers are left out."] if len(groups) < len(sizes) else []),
        *(["A row marked * is adjusted for what sets the groups apart."] if table["note"].count() else []),
    ]
    plot = _forest(table, by, in_full)
    return Block(name, f"Do drivers differ by {by}?", " ".join(reading), plot, finding=finding)


def _forest(table: pl.DataFrame, by: str, in_full: bool) -> Figure:
    """A row for each measure and a series for each group or, with the score alone, a row for each group."""
    rows, series = ("label", "group") if in_full else ("group", "label")
    star = pl.when(pl.col("note").is_not_null().any().over(rows)).then(pl.lit("*")).otherwise(pl.lit(""))
    table = table.with_columns(tick=pl.col(rows) + star)
    parts = table.partition_by(series, maintain_order=True)
    dots = [
        with_intervals(
            {
                "name": plain(f"{by}: {part[series][0]}" if in_full else part[series][0]),
                "y": [plain(tick, 22) for tick in part["tick"]],
                "orientation": "h",
                "offsetgroup": str(number),
                "marker": marker(number, size=8),
                "text": [
                    f"{shown(difference, '+.2f')} ({shown_interval(low, high, '+.2f')})"
                    for difference, low, high in part["difference", "low", "high"].rows()
                ],
                "hovertemplate": "%{y}: %{text}<extra></extra>",
            },
            "x",
            *part["effect_size", "effect_low", "effect_high"],
        )
        for number, part in enumerate(parts)
    ]
    title = f"Effect size (SD) against “{plain(table['baseline'][0])}”,<br>with 95% intervals"
    if table["note"].count():
        title += "<br>* may hide a difference"
    order = [plain(tick, 22) for tick in table["tick"].unique(maintain_order=True)]
    x, y = axis(title, zeroline=True, zerolinecolor=MUTED), rows_axis() | {"categoryarray": order}
    # A group of very few people has a vast interval, which would shrink the others to dots.
    reach = float(np.abs(table["effect_size"].to_numpy()).max()) + WIDEST_MARGIN_SD
    x["autorangeoptions"] = {"clipmin": -reach, "clipmax": reach}
    return figure(dots, x, y, 150 + max(30, 11 * len(parts)) * len(order), scattermode="group", scattergap=0.3)
