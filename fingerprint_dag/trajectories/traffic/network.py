"""Leaders in a simulator's network of edges, found along each vehicle's own route."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.schema import FRAME_RATE_HZ
from fingerprint_dag.trajectories.runs import Rows, Runs, changes
from fingerprint_dag.trajectories.traffic.paths import LEADER_REACH_M


def ahead_in_network(rows: pl.DataFrame, usable: NDArray[np.bool_]) -> tuple[Rows, NDArray[np.float64]]:
    """For each row, the row of the next vehicle in its lane or in the lanes that this leads to, or -1; and how far."""
    edge, position = rows["edge"].fill_null(-1).to_numpy().astype(np.int64), rows["edge_position_m"].to_numpy()
    lane = (edge << 16) + rows["edge_lane"].fill_null(-1).to_numpy()
    lane = np.searchsorted(pl.Series(lane).unique().sort().to_numpy(), lane)
    moment = rows["frame"].to_numpy().astype(np.int64) * (lane.max() + 1)
    order = np.flatnonzero(usable & (edge >= 0) & ~np.isnan(position) & rows["edge_lane"].is_not_null().to_numpy())
    order = order[np.lexsort((position[order], (moment + lane)[order]))]
    places = (moment + lane)[order]
    shared = ~changes(places)[1:]
    ahead = np.full(rows.height, -1)
    ahead[order[:-1][shared]] = order[1:][shared]
    spacing = np.where(ahead >= 0, position[ahead] - position, np.nan)

    routes = _Routes(rows, lane, edge)
    row = order[ahead[order] < 0]
    current, visit, seen = lane[row], routes.visits.holding(row), -position[row]
    while len(row):
        current, length = routes.onward(current, visit)
        going = seen + length < LEADER_REACH_M
        row, current, visit, seen = (one[going] for one in (row, current, visit + 1, seen + length))
        last, occupied = _found(places, moment[row] + current)
        occupied &= order[last] != row
        ahead[row[occupied]] = order[last[occupied]]
        spacing[row[occupied]] = seen[occupied] + position[order[last[occupied]]]
        row, current, visit, seen = (one[~occupied] for one in (row, current, visit, seen))
    return ahead, spacing


class _Routes:
    """The edges that each vehicle visits in turn, and which lanes join, as the vehicles' own crossings show."""

    def __init__(self, rows: pl.DataFrame, lane: Rows, edge: Rows) -> None:
        starts_track = changes(rows["track"].to_numpy())
        self.visits = Runs.starting(starts_track | changes(edge))
        last, entry = self.visits.ends, (self.visits.ends + 1) % rows.height
        position, speed = rows["edge_position_m"].to_numpy(), rows["speed_mps"].to_numpy()
        straight_on = ~starts_track[entry] & ~rows["changes_lane"].fill_null(True).to_numpy()[entry]
        self._next_edge = np.where(starts_track[entry], -1, edge[entry])
        self._left = np.where(straight_on, lane[last], -1)
        self._entered = lane[entry]
        self._length = position[last] + speed[entry] / FRAME_RATE_HZ - position[entry]
        crossings = {"link": (self._left << 32) + self._next_edge, "lane": self._entered, "length_m": self._length}
        links = (
            pl.DataFrame(crossings, nan_to_null=True)
            .filter(straight_on)
            .group_by("link")
            .agg(pl.col("lane").first(), pl.col("length_m").median(), is_certain=pl.col("lane").n_unique() == 1)
            .filter("is_certain")
            .sort("link")
        )
        self._links = [links[name].to_numpy() for name in ("link", "lane", "length_m")]

    def onward(self, lane: Rows, visit: Rows) -> tuple[Rows, NDArray[np.float64]]:
        """The lane that each leads to on the vehicle's next edge, and how much later it begins; NaN if none is known.

        Where the vehicle leaves that lane before its end, other vehicles have to show where it leads.
        """
        own = self._left[visit] == lane
        entered, length = self._entered[visit], np.where(own, self._length[visit], np.nan)
        links, lanes, lengths = self._links
        if len(links):
            link, shown = _found(links, (lane << 32) + self._next_edge[visit])
            shown &= ~own
            entered[shown], length[shown] = lanes[link[shown]], lengths[link[shown]]
        return entered, length


def _found(keys: NDArray, wanted: NDArray) -> tuple[Rows, NDArray[np.bool_]]:
    """The first place of each wanted key among the sorted ones, and whether it is there."""
    place = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    return place, keys[place] == wanted
