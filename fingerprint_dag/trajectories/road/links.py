"""A position along the road, for simulators' files that give only the distance from the start of each link.

A road is a chain of links that lie end to end. As in the plane, only the main road has traffic whose speed and density
are known. Here the busiest road of the other vehicles counts too, as its other carriageway.
"""

import polars as pl

# Two routes may differ by this much between the same places, and links overlap by it: little beside `neighbourhood_m`.
_SAME_PLACE_M = 10
# With fewer of its rows in their place, as on a ring, a link's traffic is unknown.
_PLACED_SHARE = 0.9


def chain_links(rows: pl.DataFrame, tick_s: float) -> pl.DataFrame:
    """With `position_m` and `on_road`, if the rows have `edge_position_m` and no other place.

    Each vehicle's position goes on by the distance that it drives, whichever route it takes.
    """
    if {"position_m", "x_m"} & set(rows.columns) or not {"edge", "edge_position_m"} <= set(rows.columns):
        return rows
    known = (rows["edge"].is_not_null() & rows["edge_position_m"].is_not_null()).arg_true()
    places = rows.select(
        pl.selectors.by_name("vehicle", "frame", "edge", "edge_position_m", "speed_mps", require_all=False)
    )
    places = _with_crossings(places[known].with_columns(pl.col("edge").rank("dense")), tick_s)
    places = _on_carriageways(places.join(_roads(places), "edge", "left", maintain_order="left"))
    return rows.with_columns(column.clear(rows.height).scatter(known, column) for column in places)


def _with_crossings(places: pl.DataFrame, tick_s: float) -> pl.DataFrame:
    """Where a vehicle enters a link, with the `previous` one and the `offset` from its start to that of this one."""
    edge, moved, seconds = pl.col("edge"), pl.col("edge_position_m").diff(), pl.col("frame").diff() * tick_s
    same_vehicle = pl.col("vehicle").diff() == 0
    places = places.with_columns(
        previous=pl.when(same_vehicle, edge != edge.shift()).then(edge.shift()),
        rate=pl.when(same_vehicle, edge == edge.shift()).then(moved / seconds),
    )
    speed = pl.mean_horizontal(pl.col("rate").forward_fill(), pl.col("rate").backward_fill()).over("vehicle")
    if "speed_mps" in places:
        speed = ((pl.col("speed_mps") + pl.col("speed_mps").shift()) / 2).fill_null(speed)
    places = places.with_columns(offset=pl.when(pl.col("previous").is_not_null()).then(speed * seconds - moved))
    return places.with_columns(pl.col("offset").median().over("previous", "edge"))


def _roads(places: pl.DataFrame) -> pl.DataFrame:
    """For each link, its `road` and its `start` along that. Where links fork or join, a road follows most vehicles."""
    place = pl.col("edge_position_m")
    extents = places.group_by("edge").agg(first=place.min(), last=place.max())
    joints = (
        places.drop_nulls("offset")
        .group_by("previous", "edge")
        .agg(pl.col("offset").first(), pl.len())
        .join(extents.select("edge", "first"), "edge")
        .join(extents.select("last", previous="edge"), "previous")
        .filter(pl.col("offset") + pl.col("first") > pl.col("last") - _SAME_PLACE_M)  # not in mid-link, as a ramp is
        .sort("len", "previous", "edge", descending=True)
    )
    onward: dict[int, tuple[int, float]] = {}
    entered = set()
    for previous, edge, offset in joints.select("previous", "edge", "offset").iter_rows():
        if previous not in onward and edge not in entered:
            onward[previous] = edge, offset
            entered.add(edge)
    found: dict[int, tuple[int, int, float]] = {}
    for road in sorted(extents["edge"], key=lambda edge: (edge in entered, edge)):  # a ring has no first link
        edge, start = road, 0.0
        while edge not in found:
            found[edge] = edge, road, start
            edge, offset = onward.get(edge, (edge, 0.0))
            start += offset
    return pl.DataFrame(list(found.values()), {"edge": pl.UInt32, "road": pl.UInt32, "start": pl.Float64}, orient="row")


def _on_carriageways(places: pl.DataFrame) -> pl.DataFrame:
    """`position_m` and `on_road`. The position of the vehicles of the second road falls, which is direction -1."""
    driven, along, way = pl.col("driven"), pl.col("start") + pl.col("edge_position_m"), pl.col("way")
    places = places.with_columns(
        driven=pl.col("edge_position_m") + pl.col("offset").fill_null(0).cum_sum().over("vehicle"),
        way=0,
        own_road=False,
    )
    for direction in (1, -1):
        on_busiest = ((pl.col("road") == pl.col("road").filter(way == 0).mode().min()) & (way == 0)).fill_null(False)
        places = places.with_columns(on_busiest=on_busiest).with_columns(
            way=pl.when(pl.col("on_busiest").any().over("vehicle")).then(direction).otherwise(way),
            own_road=pl.col("own_road") | pl.col("on_busiest"),
        )
    shift = pl.when("own_road").then(along - driven).quantile(0.5, "lower").over("vehicle")
    places = places.with_columns(position_m=driven + shift.fill_null(0))
    in_place = pl.col("own_road") & ((pl.col("position_m") - along).abs() < _SAME_PLACE_M)
    return places.select(
        pl.col("position_m") * way.replace(0, 1), on_road=in_place & (in_place.mean().over("edge") >= _PLACED_SHARE)
    )
