"""Sums over a stretch of frames. They are taken once per sub-window, and a segment's are added up from those."""

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from fingerprint_dag.schema import ACCELERATION_RATE_HZ, FRAME_RATE_HZ, ROUNDING, Recording
from fingerprint_dag.settings import Settings
from fingerprint_dag.trajectories.runs import BLOCK_ROWS

QUANTITIES = {
    "accel": "accel_mps2",
    "speed": "speed_mps",
    "lateral": "lateral_m",
    "space_headway": "spacing_m",
    "time_headway": "time_headway_s",
}
# All that is read of the frames.
MOMENT_COLUMNS = [*QUANTITIES.values(), "lane_change", "length_m", "width_m", "frame", "vehicle_id"]
_ACCEL_DETAIL = ["accel_squares", "accel_cubes", "accel_max", "accel_min", "hard_accel_frames", "hard_brake_frames"]


def window_moments(recording: Recording, windows: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """The moments of each row of `windows`, which is a whole result of `cut_windows`."""
    step = max(BLOCK_ROWS // settings.sub_window_frames, 1)
    blocks = (windows.slice(start, step) for start in range(0, max(windows.height, 1), step))
    moments = pl.concat((_moments(recording, block["row"].to_numpy(), settings) for block in blocks), rechunk=True)
    firsts = recording.frames.select("vehicle_id")[windows["row"]]
    is_fine = firsts.with_columns(is_fine=recording.info.is_sampled_at(ACCELERATION_RATE_HZ))["is_fine"]
    return moments if is_fine.all() else moments.with_columns(pl.when(is_fine).then(name) for name in _ACCEL_DETAIL)


def _moments(recording: Recording, rows: NDArray[np.integer], settings: Settings) -> pl.DataFrame:
    size = settings.sub_window_frames
    start, stop = (int(rows[0]), int(rows[-1]) + size) if len(rows) else (0, 0)
    frames, offsets = recording.frames[start:stop], rows - start

    def by_window(column: pl.Series) -> NDArray:
        values = column.to_numpy()
        return sliding_window_view(values, size)[offsets] if len(rows) else values.reshape(0, size)

    def count(flags: NDArray[np.bool_]) -> NDArray[np.int32]:
        return np.einsum("ij->i", flags, dtype=np.int32)

    moments: dict[str, NDArray] = {}
    values = {name: by_window(frames[column]) for name, column in QUANTITIES.items()}
    known = {name: ~np.isnan(values[name]) for name in QUANTITIES}
    for name in QUANTITIES:
        summands = np.where(known[name], values[name], 0).astype(np.float64)
        moments[f"{name}_frames"] = count(known[name])
        moments[f"{name}_sum"] = np.einsum("ij->i", summands)
        moments[f"{name}_squares"] = np.einsum("ij,ij->i", summands, summands)
        if name == "accel":
            moments["accel_cubes"] = np.einsum("ij,ij->i", summands * summands, summands)
    accel, hard, changes = values["accel"], settings.hard_accel_mps2 * (1 + ROUNDING), frames["lane_change"]
    firsts = frames.select("vehicle_id")[offsets]
    clock_s = firsts.with_columns(clock_s=recording.info.of_vehicle("clock_s", pl.Float64))["clock_s"].to_numpy()
    moments |= {
        "accel_max": _across(np.fmax, accel),
        **{f"{name}_min": _across(np.fmin, values[name]) for name in ("accel", "space_headway", "time_headway")},
        "hard_accel_frames": count(accel > hard),
        "hard_brake_frames": count(accel < -hard),
        "critical_frames": count(values["time_headway"] < settings.critical_headway_s * (1 - ROUNDING)),
        "leader_frames": count(known["space_headway"] | known["time_headway"]),
        "lane_frames": count(by_window(changes.is_not_null())),
        "lane_changes": count(by_window(changes.fill_null(False))),
        "first_length": frames["length_m"].to_numpy()[offsets],
        "first_width": frames["width_m"].to_numpy()[offsets],
        "first_clock_s": clock_s + frames["frame"].to_numpy()[offsets] / FRAME_RATE_HZ,
        "frames": np.full(len(rows), size, dtype=np.int32),
    }
    return _table(moments)


def pool_moments(moments: pl.DataFrame, members: NDArray[np.integer]) -> pl.DataFrame:
    """The moments of stretches made of sub-windows: `members[i]` lists the rows of `moments` in stretch i."""
    by_place = np.ascontiguousarray(members.T, dtype=np.intp)

    def pooled(column: pl.Series) -> NDArray:
        values = column.to_numpy()
        if column.name.startswith("first_"):
            return values[by_place[0]]
        pool = {"max": np.fmax, "min": np.fmin}.get(column.name[-3:], np.add)
        return pool.reduce(values[by_place], dtype=values.dtype)

    pools = _table({column.name: pooled(column) for column in moments})
    return pools if pools.schema == moments.schema else pools.cast(moments.schema)


def _across(pool: np.ufunc, windows: NDArray) -> NDArray:
    # NumPy reduces long rows far faster than short ones.
    return pool.reduce(np.ascontiguousarray(windows.T))


def _table(columns: dict[str, NDArray]) -> pl.DataFrame:
    return pl.DataFrame([pl.Series(name, values, nan_to_null=True) for name, values in columns.items()])
