"""A position along the road, for simulators' files that give only the distance from the start of each link."""

from collections import defaultdict

import polars as pl


def chain_links(rows: pl.DataFrame, tick_s: float) -> pl.DataFrame:
    """With `position`, if the rows have `edge_position` and no other place, and their links lie end to end.

    The vehicles that pass from one link to the next show how far apart the two begin.
    """
    if {"position", "x"} & set(rows.columns) or not {"edge", "edge_position"} <= set(rows.columns):
        return rows
    edge, place = pl.col("edge"), pl.col("edge_position")
    if "speed" in rows.columns:
        travel = (pl.col("speed") + pl.col("speed").shift()) / 2 * pl.col("frame").diff() * tick_s
    else:
        travel = place.diff().shift()
    crossings = (
        rows.select("edge", previous=edge.shift(), step=travel - place.diff(), same=pl.col("vehicle").diff() == 0)
        .filter("same", edge != pl.col("previous"))
        .group_by("previous", "edge")
        .agg(pl.col("step").median(), pl.len())
        .drop_nulls()
        .sort("len", "previous", "edge", descending=True)
    )
    neighbours = defaultdict(list)
    for previous, entered, step, _ in crossings.iter_rows():
        neighbours[previous].append((entered, step))
        neighbours[entered].append((previous, -step))
    starts: dict[str, float] = {}
    for first in rows["edge"].drop_nulls().unique(maintain_order=True):
        queue = [] if first in starts else [first]
        starts.setdefault(first, 0.0)
        for link in queue:
            for other, step in neighbours[link]:
                if other not in starts:
                    starts[other] = starts[link] + step
                    queue.append(other)
    return rows.with_columns(position=place + edge.replace_strict(starts, default=None, return_dtype=pl.Float64))
