"""A jump is not motion. One that is undone at once is a bad cell, and one that lasts starts a new track."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.trajectories.quality import QualityReport, quantity
from fingerprint_dag.trajectories.runs import Rows, Runs, changes
from fingerprint_dag.trajectories.tracks.sampling import LONGEST_BRIDGE_S, Sampling
from fingerprint_dag.trajectories.tracks.steps import UNDONE_SHARE, OddSteps, odd_steps

# Video tracking slips by less than these in one frame: on US-101, by up to 3.1 m and 7.9 m/s.
PLACE_JUMP_M = 3.5
_TRACKED_SPEED_JUMP_MPS = 10.0
_SPEED_JUMP_MPS = 2.0  # 2 g, in a speed that is measured
# Further than a lane change in one step, or a satellite fix that shifts.
TELEPORT_M = 10.0


def without_jumps(rows: pl.DataFrame, sampling: Sampling, exact: bool, quality: QualityReport) -> pl.DataFrame:
    """Without the rows that have a bad place or speed, and with `leg`, which rises at each lasting jump, if any."""
    starts = sampling.starts(rows)
    bad, lasting = np.zeros(rows.height, dtype=bool), np.zeros(rows.height, dtype=bool)
    places = _places(rows)
    for name, values in places.items():
        restarts = starts | changes(rows["edge"].fill_null(-1).to_numpy()) if name == "edge_position_m" else starts
        series = _Series(values, rows["frame"].to_numpy(), restarts, sampling)
        teleport = sampling.tolerance(TELEPORT_M)
        odd = series.odd_steps(TELEPORT_M if exact else PLACE_JUMP_M)
        unexplained = series.mark_bad_cells(odd, bad, teleport)
        breaks = np.abs(odd.excess) > teleport
        if name != "lateral_m" and "speed_mps" not in rows:  # nothing else says how the vehicle moved
            breaks |= _along(odd) > odd.limit
        lasting[series.rows(odd.rows[unexplained & breaks])] = True
    if "speed_mps" in rows:
        series = _Series(rows["speed_mps"].to_numpy(), rows["frame"].to_numpy(), starts, sampling)
        odd = series.odd_steps(_TRACKED_SPEED_JUMP_MPS if places else _SPEED_JUMP_MPS)
        lasting[series.rows(odd.rows[series.mark_bad_cells(odd, bad, 0)])] = True
    count_jumps(int(lasting.sum()), quality)
    if lasting.any():
        rows = rows.with_columns(leg=lasting.cumsum(dtype=np.int32))
    if not exact:
        rows = _without_sensor_spikes(rows, starts, sampling, quality)
    return quality.drop(rows, pl.Series(bad), "jump", "Rows whose place or speed is out of line were dropped.")


def count_jumps(count: int, quality: QualityReport) -> None:
    quality.add("jumps", count, "Some vehicles jump to another place or speed. Their tracks end there.")


def _places(rows: pl.DataFrame) -> dict[str, NDArray]:
    places = {name: rows[name].to_numpy() for name in ("position_m", "lateral_m", "edge_position_m") if name in rows}
    if "edge" not in rows:
        places.pop("edge_position_m", None)
    if "x_m" in rows and "y_m" in rows:
        places["point"] = rows["x_m"].to_numpy() + 1j * rows["y_m"].to_numpy()
    return places


def _along(odd: OddSteps) -> NDArray[np.floating]:
    """The size of each jump in the direction of travel."""
    if not np.iscomplexobj(odd.excess):
        return np.abs(odd.excess)
    return np.abs((odd.excess * np.exp(-1j * np.angle(odd.expected))).real)


def _without_sensor_spikes(
    rows: pl.DataFrame, starts: NDArray, sampling: Sampling, quality: QualityReport
) -> pl.DataFrame:
    """With the readings of a distance sensor blanked where they leave and come straight back."""
    tolerances = {"gap_m": PLACE_JUMP_M, "leader_speed_mps": _SPEED_JUMP_MPS} | (
        {} if _places(rows) else {"spacing_m": PLACE_JUMP_M}
    )
    for name in sorted(tolerances.keys() & rows.columns):
        restarts = starts | changes(rows["leader"].fill_null(-1).to_numpy()) if "leader" in rows else starts
        series = _Series(rows[name].to_numpy(), rows["frame"].to_numpy(), restarts, sampling)
        spikes = np.zeros(rows.height, dtype=bool)
        series.mark_bad_cells(series.odd_steps(tolerances[name]), spikes, np.inf)
        quality.add(f"{quantity(name)}_spikes", np.count_nonzero(spikes))
        rows = rows.with_columns(rows[name].set(pl.Series(spikes), None))
    return rows


class _Series:
    """The cells of one column that have a value, in runs that no long pause interrupts."""

    def __init__(
        self, values: NDArray, time: NDArray[np.integer], starts: NDArray[np.bool_], sampling: Sampling
    ) -> None:
        self._sampling, self._known = sampling, None
        self._brief = max(LONGEST_BRIDGE_S / sampling.tick_s, sampling.step) + sampling.step / 2
        if np.isnan(values).any():
            self._known = np.flatnonzero(~np.isnan(values))
            values, time, starts = values[self._known], time[self._known], changes(starts.cumsum()[self._known])
            starts[1:] |= np.diff(time) > self._brief + sampling.step
        self._values, self._time, self._runs = values, time, Runs.starting(starts)

    def rows(self, cells: Rows) -> Rows:
        """The table's rows that hold these cells."""
        return cells if self._known is None else self._known[cells]

    def odd_steps(self, tolerance: float) -> OddSteps:
        return odd_steps(self._values, self._time, self._runs, self._sampling.tolerance(tolerance))

    def mark_bad_cells(self, odd: OddSteps, bad: NDArray[np.bool_], far: float) -> NDArray[np.bool_]:
        """Marks in `bad` the cells that the odd steps cut off, and returns which steps that leaves unexplained.

        Cells are cut off for a moment at either end of a run, or between a jump and its return. Only a jump beyond
        `far` may take longer to return, as a receiver that has lost its fix does.
        """
        unexplained = np.ones(len(odd.rows), dtype=bool)
        run = self._runs.holding(odd.rows)
        firsts, stops, time = self._runs.starts[run], self._runs.ends[run] + 1, self._time
        for step, cell in enumerate(odd.rows):
            if not unexplained[step]:
                continue
            first, stop = firsts[step], stops[step]
            back = self._return(odd, step, stop, (stop - first) // 2 if abs(odd.excess[step]) > far else 0)
            if back is not None:
                cut = (cell, odd.rows[back])
            elif time[cell] - time[first] <= self._brief and cell - first <= stop - cell:
                cut = (first, cell)
            elif time[stop - 1] - time[cell - 1] <= self._brief:
                cut = (cell, stop)
            else:
                continue
            bad[self.rows(np.arange(*cut))] = True
            unexplained[step : (back or step) + 1] = False
        return unexplained

    def _return(self, odd: OddSteps, step: int, stop: int, longest: int) -> int | None:
        """The odd step that undoes this one: any that comes within a moment, or the next within `longest` cells."""
        cell, away = odd.rows[step], odd.excess[step]
        for later in range(step + 1, len(odd.rows)):
            is_brief = self._time[odd.rows[later]] - self._time[cell] <= self._brief
            if odd.rows[later] >= stop or not (is_brief or (later == step + 1 and odd.rows[later] - cell <= longest)):
                break
            away += odd.excess[later]
            if abs(away) < UNDONE_SHARE * abs(odd.excess[step]):
                return later
        return None
