"""Whether one vehicle is in another's path, from their places and headings in the plane.

Two vehicles in one lane lie on an arc, whose chord points halfway between their headings.
"""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.trajectories.road.plane import headings, points
from fingerprint_dag.trajectories.runs import Floats, Rows

_NEIGHBOURS = 16
LEADER_REACH_M = 100  # no leader is sought further ahead, or on an edge that begins further ahead
_QUERY_ROWS = 30_000
_HALF_LANE_M = 1.6  # of SUMO's default lane, which is a narrow one
_WIDEST_TURN = np.radians(60)  # a vehicle that is turned further from the follower crosses its way
# A leader that the source names is doubted only if it is well clear of the arc, since roads are not all arcs.
_NAMED_ASIDE_M = 2.5
_NAMED_ASIDE_SHARE = 0.2
_NAMED_TURN = np.radians(120)


class Arcs:
    def __init__(self, rows: pl.DataFrame) -> None:
        self._rows = rows.select("frame", "x_m", "y_m", "heading_rad", "lateral_m", "direction")

    def arcs(self, follower: Rows, leader: Rows) -> tuple[Floats, Floats, Floats]:
        """How far ahead each leader is, how far aside of the follower's arc, and how far turned from it."""
        behind, before = self._rows[follower], self._rows[leader]
        own, other = headings(behind), headings(before)
        own, other = np.where(np.isnan(own), other, own), np.where(np.isnan(other), own, other)
        turn = np.angle(other * own.conj())
        straight = points(before) - points(behind)
        chord = straight * own.conj() * np.exp(-0.5j * turn)
        ahead = np.where(np.isnan(turn), np.abs(straight), chord.real / np.sinc(turn / (2 * np.pi)))
        # On the main road, the lateral position is surer than two headings.
        beside = (
            (before["lateral_m"] - behind["lateral_m"]).set(before["direction"] != behind["direction"], None).to_numpy()
        )
        return ahead, np.abs(np.where(np.isnan(beside), chord.imag, beside)), np.abs(turn)

    def are_apart(self, follower: Rows, leader: Rows) -> NDArray[np.bool_]:
        """Whether each named leader is plainly behind, aside or oncoming."""
        ahead, aside, turn = self.arcs(follower, leader)
        return (ahead <= 0) | (aside > _NAMED_ASIDE_M + _NAMED_ASIDE_SHARE * ahead) | (turn > _NAMED_TURN)

    def nearest_ahead(self, followers: Rows, usable: NDArray[np.bool_]) -> tuple[Rows, Floats]:
        """For each follower, the row of the nearest vehicle in its path, or -1; and how far that is."""
        from scipy.spatial import KDTree

        # Frames lie further apart than the reach, so that one tree holds them all.
        places = self._rows.select("x_m", "y_m", pl.col("frame") * (2.0 * LEADER_REACH_M)).to_numpy(order="c")
        placed = np.isfinite(places).all(axis=1)
        others = np.flatnonzero(usable & placed)
        found, spacing = np.full(len(followers), -1), np.full(len(followers), np.nan)
        asked, tree = np.flatnonzero(placed[followers]), KDTree(places[others], balanced_tree=False)
        for block in np.array_split(asked, len(asked) // _QUERY_ROWS + 1):
            _, near = tree.query(places[followers[block]], _NEIGHBOURS, distance_upper_bound=LEADER_REACH_M)
            pair, rank = np.nonzero(near < len(others))
            leader = others[near[pair, rank]]
            ahead, aside, turn = self.arcs(followers[block][pair], leader)
            aside = np.fmax(aside, self._aside_of_main_road(followers[block][pair], leader))
            in_path = np.flatnonzero((ahead > 0) & (aside < _HALF_LANE_M) & (turn < _WIDEST_TURN))
            nearest = in_path[np.unique(pair[in_path], return_index=True)[1]]
            found[block[pair[nearest]]], spacing[block[pair[nearest]]] = leader[nearest], ahead[nearest]
        return found, spacing

    def _aside_of_main_road(self, follower: Rows, leader: Rows) -> Floats:
        """How far a leader that has turned off is from the line of a follower that has not; NaN for other pairs."""
        on_road = self._rows["lateral_m"].is_not_null()
        pairs = (on_road[follower] & ~on_road[leader]).to_numpy()
        behind, before = self._rows[follower[pairs]], self._rows[leader[pairs]]
        aside = np.full(len(follower), np.nan)
        aside[pairs] = np.abs(((points(before) - points(behind)) * headings(behind).conj()).imag)
        return aside
