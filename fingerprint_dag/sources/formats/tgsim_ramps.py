"""TGSIM's centre lines, which come in a file for each run and mark where each lane is a ramp."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import polars as pl
import xxhash

from fingerprint_dag.sources.decoding.containers import Member
from fingerprint_dag.sources.files import tgsim_centre_lines
from fingerprint_dag.sources.formats.metadata import companion_table
from fingerprint_dag.sources.layout import Layout

_LANES = range(-20, 21)
_COLUMNS = ("x", "y", "ramp")
_RAMP_CODES = (1, 2)  # on and off; 3 is a weaving section
# One folder may hold the lines of several sites. Those of another site do not run through the vehicles.
_WITHIN_LANE_M = 3
_LAYOUT = Layout(
    "TGSIM's centre lines",
    {f"{name}_{lane}": [f"{name}_{lane}"] for name in _COLUMNS for lane in _LANES},
    [[f"x_{lane}" for lane in _LANES]],
)


class CentreLines:
    def __init__(self, companions: Mapping[str, Member]) -> None:
        self._lines: dict[str, list[tuple[int, np.ndarray]]] = defaultdict(list)
        digest = xxhash.xxh3_64()
        for name, run in tgsim_centre_lines(companions).items():
            table = companion_table(companions[name], _LAYOUT)
            for lane in _LANES:
                if {*(columns := [f"{column}_{lane}" for column in _COLUMNS])} <= {*table.columns}:
                    points = table.select(pl.col(columns).cast(pl.Float64, strict=False)).drop_nulls().to_numpy()
                    if np.isin(points[:, 2], _RAMP_CODES).any():
                        self._lines[run].append((lane, points))
                        digest.update(f"{run} {lane}".encode() + points.tobytes())
        self.version = digest.hexdigest()

    def with_ramps(self, rows: pl.DataFrame, run: str) -> pl.DataFrame:
        """With `ramp`, if the lines of this run mark any."""
        if run not in self._lines or "lane" not in rows.columns:
            return rows
        places, ramp = rows.select("x", "y").to_numpy(), np.zeros(rows.height, dtype=bool)
        for lane, points in self._lines[run]:
            along = int(np.ptp(points[:, 1]) > np.ptp(points[:, 0]))
            line = points[points[:, along].argsort()]
            across = np.interp(places[:, along], line[:, along], line[:, 1 - along])
            marked = np.interp(places[:, along], line[:, along], np.isin(line[:, 2], _RAMP_CODES), 0, 0) > 0.5
            ramp |= (
                marked & (np.abs(places[:, 1 - along] - across) < _WITHIN_LANE_M) & (rows["lane"].to_numpy() == lane)
            )
        return rows.with_columns(ramp=ramp)
