"""Lane changes, told from tracking flicker, junctions and the start of a new edge."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.trajectories.quality import QualityReport
from fingerprint_dag.trajectories.runs import Runs, changes

_UNKNOWN = np.iinfo(np.int16).min
_JUNCTION = _UNKNOWN + 1
# It takes this many vehicles to show that a lane ends or begins.
_TELLING_VEHICLES = 5
# Of those on a ramp, the share that change lane. Tracks are lost there, and a weaving lane leads on to an exit.
_RAMP_SHARE = 0.8
# Longer than an acceleration lane, or highD's view of one. On a long enough road, everybody changes lane somewhere.
_LONGEST_RAMP_M = 500
# A source may flag a lane change a few frames before or after it names the new lanelet.
_SHORTEST_VISIT_FRAMES = 5


def settle_lanes(rows: pl.DataFrame, min_stay: int, quality: QualityReport) -> pl.DataFrame:
    """With `lane_change` as the source flags it, or else as lanes or lanelets show it, and the ramps of lanelets."""
    starts_track = changes(rows["track"].to_numpy())
    if "changes_lane" in rows:
        said = (rows["changes_lane"] & pl.Series(~starts_track)).set(rows["changes_lane"].is_null(), None)
        rows = rows.drop("changes_lane").with_columns(lane_change=said)
    elif name := next((name for name in ("lane", "lanelet") if name in rows), None):
        rows = _without_flicker(rows, name, starts_track, min_stay, quality)
    else:
        return rows
    quality.add("lane_changes", rows["lane_change"].sum())
    if "lanelet" in rows and rows["complete"].any():  # a subset may have been picked for changing lanes
        rows = _with_evident_ramps(rows, starts_track)
    return rows.drop("lanelet", strict=False)


def _without_flicker(
    rows: pl.DataFrame, name: str, starts_track: NDArray[np.bool_], min_stay: int, quality: QualityReport
) -> pl.DataFrame:
    """With `lane_change`, and with each short stay in a lane, other than a track's first, given to the lane before."""
    lanes = rows[name].fill_null(_UNKNOWN)
    lane = (lanes.set(rows["junction"].fill_null(False), _JUNCTION) if "junction" in rows else lanes).to_numpy()
    if rows[name].has_nulls():  # an empty cell continues the lane before it
        lane = lane[np.maximum.accumulate(np.where(starts_track | (lane != _UNKNOWN), np.arange(len(lane)), 0))]
    stays = Runs.starting(starts_track | changes(lane))
    entered = lane[stays.starts]
    is_first = starts_track[stays.starts] | np.roll(entered == _UNKNOWN, 1)
    is_real = is_first | (stays.lengths >= min_stay) | (entered == _JUNCTION)
    settled = entered[np.maximum.accumulate(np.where(is_real, np.arange(len(stays)), 0))]
    is_lane = settled > _JUNCTION
    change = np.zeros(len(lane), dtype=bool)
    change[stays.starts] = changes(settled) & ~is_first & is_lane & np.roll(is_lane, 1)
    quality.add("lane_flickers", (settled != entered).sum())
    rows = rows.with_columns(pl.Series(name, stays.spread(settled)), lane_change=change)
    if not is_lane.all():
        found = pl.col(name)
        rows = rows.with_columns(pl.when(found > _JUNCTION).then(found), pl.when(found != _UNKNOWN).then("lane_change"))
    return rows


def _with_evident_ramps(rows: pl.DataFrame, starts_track: NDArray[np.bool_]) -> pl.DataFrame:
    """With `on_ramp` from a lanelet whose lane nearly all soon leave sideways, and up to one that they just entered."""
    changed = rows["lane_change"].fill_null(False).to_numpy()
    starts_stay = starts_track | changed
    if "junction" in rows:
        starts_stay |= changes(rows["junction"].fill_null(False).to_numpy())
    stays, visits = (
        Runs.starting(starts_stay),
        Runs.starting(starts_stay | changes(rows["lanelet"].rle_id().to_numpy())),
    )
    stay, entered_sideways = stays.holding(visits.starts), changed[stays.starts]
    position = rows["position_m"].to_numpy()
    since, until = (
        position[visits.ends] - position[stays.starts[stay]],
        position[stays.ends[stay]] - position[visits.starts],
    )
    table = pl.DataFrame(
        {
            "stay": stay,
            "lanelet": rows["lanelet"][visits.starts].set(pl.Series(visits.lengths < _SHORTEST_VISIT_FRAMES), None),
            "entered": entered_sideways[stay] & (since < _LONGEST_RAMP_M),
            "left": np.append(entered_sideways[1:], False)[stay] & (until < _LONGEST_RAMP_M),
        }
    )

    def usual(move: str) -> pl.Expr:
        telling = (pl.col(move).mean() >= _RAMP_SHARE) & (pl.col("stay").n_unique() >= _TELLING_VEHICLES)
        return (telling.over("lanelet") & pl.col("lanelet").is_not_null()).alias(move)

    onward, backward = pl.col("left").cum_max(), pl.col("entered").cum_max(reverse=True)
    ramp = table.with_columns(usual("left"), usual("entered")).select((onward | backward).over("stay")).to_series()
    return _with_ramps(rows, pl.lit(pl.Series(visits.spread(ramp.to_numpy())))) if ramp.any() else rows


def with_named_ramps(rows: pl.DataFrame, names: Sequence[str]) -> tuple[pl.DataFrame, tuple[int, ...]]:
    """With `on_ramp` true on the named edges and lanes of edges, and the other names that are lane numbers."""
    edges = set()
    if names and "edge" in rows:
        edges = set(rows["edge"].unique())
        named = pl.col("edge").is_in(names)
        if "lane" in rows:
            named |= pl.format("{}_{}", "edge", "lane").is_in(names)
        rows = _with_ramps(rows, named)
    return rows, tuple(int(name) for name in names if name not in edges and name.removeprefix("-").isdecimal())


def _with_ramps(rows: pl.DataFrame, more: pl.Expr) -> pl.DataFrame:
    return rows.with_columns(
        on_ramp=more.fill_null(False) | (pl.col("on_ramp").fill_null(False) if "on_ramp" in rows else False)
    )


def number_lanes(rows: pl.DataFrame) -> pl.DataFrame:
    """Simulators count lanes from the right, anew on each edge. This numbers them along the road, 1 leftmost.

    The index on the edge stays as `edge_lane`. Entering an edge is a lane change only with a `sidestep`.
    """
    if "edge" not in rows or "lane" not in rows:
        return rows.drop("edge", strict=False)
    edge, lane, same_track = pl.col("edge"), pl.col("lane"), pl.col("track").eq_missing(pl.col("track").shift())
    if rows["lane"].has_nulls() or rows["edge"].has_nulls():
        rows = rows.with_columns(pl.col("edge", "lane").forward_fill().over("track"))
    new_edge = edge != edge.shift()
    moved = pl.when(new_edge).then("sidestep" if "sidestep" in rows else False).otherwise(lane != lane.shift())
    rows = rows.with_columns(changes_lane=pl.when(lane.is_not_null()).then((moved & same_track).fill_null(False)))
    moves = rows.select(
        "edge", "lane", "changes_lane", previous=edge.shift(), left=lane.shift(), crosses=new_edge & same_track
    ).filter(pl.col("crosses") | pl.col("changes_lane"))
    rows = _with_ramps(rows, _place(edge, lane).is_in(_ending_lanes(moves, rows).implode()))
    crossings = (
        moves.filter("crosses", ~pl.col("changes_lane"))
        .group_by("previous", "edge", step=pl.col("left") - lane)
        .len()
        .drop_nulls()
        .sort("len", "previous", "edge", "step", descending=True)
    )
    neighbours = defaultdict(list)
    for previous, entered, step, _ in crossings.iter_rows():
        neighbours[previous].append((entered, step))
        neighbours[entered].append((previous, -step))
    highest = dict(rows.group_by("edge").agg(lane.max()).drop_nulls().sort("edge").iter_rows())
    leftmost: dict[int, int] = {}  # for each edge, the index that lane 1 has or would have on it
    for start in highest:
        if start not in leftmost:
            offsets = _offsets(start, neighbours)
            top = max(highest[name] + offset for name, offset in offsets.items())
            leftmost |= {name: top - offset for name, offset in offsets.items()}
    number = edge.replace_strict(leftmost, default=None, return_dtype=pl.Int32) - lane + 1
    return rows.with_columns(edge_lane=lane, lane=number.cast(pl.Int16, strict=False))


def _place(edge: pl.Expr, lane: pl.Expr) -> pl.Expr:
    return edge.cast(pl.Int64) * (1 << 16) + lane


def _ending_lanes(moves: pl.DataFrame, rows: pl.DataFrame) -> pl.Series:
    """The lanes, such as an acceleration lane, from which nobody drives on although the edge goes on.

    One from which vehicles leave the network does not end: in Vissim, an exit may branch off the last link.
    """
    last_rows = rows[Runs.of(rows["track"]).ends].filter(pl.col("frame") < pl.col("frame").max())
    departures = last_rows.group_by(place=_place(pl.col("edge"), pl.col("lane"))).len("gone")
    onward, sideways = pl.col("crosses"), pl.col("sideways")
    return (
        moves.filter(onward.any().over("previous"))
        .group_by(place=_place(pl.col("previous"), pl.col("left")))
        .agg(onward.any(), sideways=pl.len())
        .join(departures, "place", "left")
        .filter(
            ~onward, sideways >= _TELLING_VEHICLES, sideways >= _RAMP_SHARE * (sideways + pl.col("gone").fill_null(0))
        )
    )["place"]


def _offsets(start: int, neighbours: dict[int, list[tuple[int, int]]]) -> dict[int, int]:
    """For each edge connected to `start`, what turns its lane indices into those of `start`."""
    offsets, queue = {start: 0}, [start]
    for edge in queue:
        for other, step in neighbours[edge]:
            if other not in offsets:
                offsets[other] = offsets[edge] + step
                queue.append(other)
    return offsets
