"""The frames in which two road users are on a collision course, or on one spot shortly after each other.

Each search first pairs whole seconds by their bounds, and then measures the frames of those that remain.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from fingerprint_dag.conflicts.boxes import (
    Boxes,
    Numbers,
    Rows,
    intersecting,
    share_a_spot,
    touching_lags,
    touching_times,
)
from fingerprint_dag.conflicts.movements import Movements
from fingerprint_dag.schema import FRAME_RATE_HZ
from fingerprint_dag.trajectories.runs import Runs, changes, row_keys
from fingerprint_dag.trajectories.traffic.context import CLOSING_MPS

LOOK_M = 15.0  # this far before a spot and after it, paths are clear of a junction's middle
# A collision is predicted along straight lines. Where the real paths pass with more room than this, it is an artefact
# of a bend or a turn, such as a head-on collision with the other carriageway.
_CLEAR_M = 0.5
_HALF_SECOND_S = 0.55  # from the middle frame of a second to the far end of its first
_HALF_FRAME_S = 0.5 / FRAME_RATE_HZ
_PAIRS_AT_ONCE = 150  # of seconds, each with 100 pairs of frames, so that they stay in the processor's cache


class Search:
    def __init__(self, movements: Movements) -> None:
        self.movements, seconds, boxes = movements, movements.seconds, movements.boxes
        middle = seconds.starts + seconds.lengths // 2
        self.second, self.vehicle = movements.frame[middle] // FRAME_RATE_HZ, movements.vehicle[middle]
        self._is_person = movements.is_person[middle]
        # Each second's box is that of its middle frame, grown by as much as the other frames depart from its motion.
        departures = [_departures(movements, block) for block in seconds.blocks()]
        along, across, self._drift_along, self._drift_across = map(np.concatenate, zip(*departures, strict=True))
        own = boxes[middle]
        self.boxes = replace(own, half_length=own.half_length + along, half_width=own.half_width + across)

    def collision_courses(self, horizon_s: float) -> pl.DataFrame:
        """Rows `one` and `other` of the same frame, and their `ttc_s`, which is 0 where the boxes overlap."""
        movements, end_s = self.movements, horizon_s + _HALF_SECOND_S
        wide = replace(
            self.boxes,
            half_length=self.boxes.half_length + self._drift_along * horizon_s,
            half_width=self.boxes.half_width + self._drift_across * horizon_s,
        )
        driving = (movements.speed > CLOSING_MPS) & ~movements.is_person  # people walk up to standing cars
        found, everybody = [], np.arange(len(self.second))
        for one, other in intersecting(wide.bounds(-_HALF_SECOND_S, end_s), self.second, everybody, range(1)):
            one, other = _those(self.vehicle[one] < self.vehicle[other], one, other)
            start, stop = touching_times(wide[one], wide[other])
            one, other = _those(np.maximum(start, -_HALF_SECOND_S) <= np.minimum(stop, end_s), one, other)
            one, other = self._same_frames(one, other)
            own, others = movements.boxes[one], movements.boxes[other]
            start, stop = touching_times(own, others)
            ttc, closing = start.clip(0), np.abs(own.velocity - others.velocity) > CLOSING_MPS
            matters = closing & (driving[one] | driving[other])
            one, other, ttc = _those((ttc < stop) & (ttc < horizon_s) & matters, one, other, ttc)
            real = share_a_spot(self._on_path(one, ttc), self._on_path(other, ttc), 2 * _HALF_FRAME_S)
            one, other, ttc = _those(real, one, other, ttc)
            found.append(pl.DataFrame({"one": one, "other": other, "ttc_s": ttc.astype(float)}))
        return pl.concat(found)

    def shared_ground(self, asked: Rows, lags: range, since: Rows) -> tuple[Rows, Rows]:
        """Pairs of two vehicles' seconds that may share a spot: one of the `asked`, and another `lags` later.

        `since` has the earliest second of the clock that is of interest to each.
        """
        found = []
        for one, other in intersecting(self.boxes.bounds(-_HALF_SECOND_S, _HALF_SECOND_S), self.second, asked, lags):
            has_driver = ~(self._is_person[one] & self._is_person[other])
            wanted = (self.vehicle[one] != self.vehicle[other]) & (self.second[other] >= since[one]) & has_driver
            one, other = _those(wanted, one, other)
            found.append(row_keys(one, other)[share_a_spot(self.boxes[one], self.boxes[other], _HALF_SECOND_S)])
        return np.divmod(np.sort(np.concatenate(found)), 1 << 32)  # in order, all later look-ups are twice as fast

    def came_apart(self, one: Rows, other: Rows) -> np.ndarray:
        """For pairs of seconds on shared ground, whether the two paths have only just met."""
        movements = self.movements
        one, other = movements.seconds.starts[one], movements.seconds.starts[other]
        return movements.are_apart(*movements.together(one, other, -LOOK_M), 0)

    def encroachments(self, one: Rows, other: Rows) -> pl.DataFrame:
        """In these pairs of seconds, rows `one` and `other` on one spot, and the least `lag_s` of the latter."""
        boxes, frame, found = self.movements.boxes, self.movements.frame, []
        for own, others in self._all_frames(one, other):
            own, others = _those(share_a_spot(boxes[own], boxes[others], _HALF_FRAME_S), own, others)
            least, most = touching_lags(boxes[own], boxes[others], _HALF_FRAME_S)
            between = (frame[others] - frame[own]) / FRAME_RATE_HZ
            own, others, lag = _those(least <= most, own, others, np.clip(0, between + least, between + most))
            found.append(pl.DataFrame({"one": own, "other": others, "lag_s": lag}))
        return pl.concat(found)

    def _on_path(self, rows: Rows, seconds: Numbers) -> Boxes:
        """Where each would be on its real path at its present speed. Past the track's end, that runs straight on."""
        movements = self.movements
        metres = movements.speed[rows] * seconds
        later = movements.rows_after(rows, metres)
        there, beyond = movements.boxes[later], metres - (movements.distance[later] - movements.distance[rows])
        return replace(
            there,
            centre=there.centre + there.heading * beyond,
            velocity=there.heading * movements.speed[rows],
            half_width=there.half_width + _CLEAR_M / 2,
        )

    def _rows_in(self, seconds: Rows) -> tuple[Rows, np.ndarray]:
        """For each of these seconds, the row of each tenth, and whether the track has it."""
        runs = self.movements.seconds
        start = runs.starts[seconds, None]
        place = np.arange(FRAME_RATE_HZ) - self.movements.frame[start] % FRAME_RATE_HZ
        return start + place, (place >= 0) & (place < runs.lengths[seconds, None])

    def _same_frames(self, one: Rows, other: Rows) -> tuple[Rows, Rows]:
        (own, has_own), (others, has_others) = self._rows_in(one), self._rows_in(other)
        return own[has_own & has_others], others[has_own & has_others]

    def _all_frames(self, one: Rows, other: Rows) -> Iterator[tuple[Rows, Rows]]:
        for block in np.array_split(np.arange(len(one)), len(one) // _PAIRS_AT_ONCE + 1):
            (own, has_own), (others, has_others) = self._rows_in(one[block]), self._rows_in(other[block])
            pair, i, j = np.nonzero(has_own[:, :, None] & has_others[:, None, :])
            yield own[pair, i], others[pair, j]


def _departures(movements: Movements, rows: slice) -> list[Numbers]:
    """For whole seconds, how far the place and the velocity depart from the middle frame's, along it and across."""
    boxes, seconds = movements.boxes[rows], Runs.starting(changes(movements.seconds.holding(np.r_[rows])))
    middle = seconds.spread(seconds.starts + seconds.lengths // 2)
    usual, elapsed_s = boxes[middle], (np.arange(len(middle)) - middle) / FRAME_RATE_HZ
    turn = np.abs(boxes.heading - usual.heading)
    astray = (boxes.centre - usual.centre - usual.velocity * elapsed_s) * usual.heading.conj()
    drift = (boxes.velocity - usual.velocity) * usual.heading.conj()
    grown = np.abs(astray.real) + turn * boxes.half_width, np.abs(astray.imag) + turn * boxes.half_length
    return [np.maximum.reduceat(each, seconds.starts) for each in (*grown, np.abs(drift.real), np.abs(drift.imag))]


def _those(wanted: np.ndarray, *columns: np.ndarray) -> list[np.ndarray]:
    return [column[wanted] for column in columns]
