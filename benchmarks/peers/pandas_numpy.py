"""The job in pandas, with Arrow's threaded CSV parser and vectorised NumPy."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from benchmarks.peers import job
from benchmarks.peers.job import FOOT, WINDOW, WINDOWS_PER_SEGMENT, WINDOWS_PER_STEP

Columns = dict[str, np.ndarray]
# The other columns may hold thousands separators, so Arrow is left to find their types.
TYPES = (
    dict.fromkeys(["Local_X", "v_length", "v_Width", "v_Vel", "v_Acc"], pa.float32())
    | dict.fromkeys(["Vehicle_ID", "Frame_ID", "Global_Time"], pa.int64())
    | {"v_Class": pa.int8(), "Lane_ID": pa.int16(), "Location": pa.dictionary(pa.int32(), pa.string())}
)


def run(source: Path, out: Path) -> None:
    frames = clean(source)
    starts = np.flatnonzero(_changes(frames["track"].to_numpy()))
    counts = np.diff(starts, append=len(frames)) // WINDOW
    place = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
    first_rows = np.repeat(starts, counts) + place * WINDOW
    moments = _moments(frames, first_rows[:, None] + np.arange(WINDOW))

    fits = place + WINDOWS_PER_SEGMENT <= np.repeat(counts, counts)
    first_windows = np.flatnonzero(fits & (place % WINDOWS_PER_STEP == 0))
    members = first_windows + np.arange(WINDOWS_PER_SEGMENT)[:, None]
    pools = {"max": np.fmax, "min": np.fmin}
    pooled = {name: pools.get(name[-3:], np.add).reduce(values[members]) for name, values in moments.items()}
    segments = _features(frames.take(first_rows[first_windows]), pooled)
    write_tables(out, frames, segments, first_frame_columns(frames.take(first_rows)).assign(**moments))


def clean(source: Path) -> pd.DataFrame:
    """The cars' frames, in order and in SI units."""
    options = pa.csv.ConvertOptions(column_types=TYPES, include_columns=job.NEEDED_COLUMNS)
    raw = pa.csv.read_csv(source, convert_options=options).to_pandas(split_blocks=True, self_destruct=True)
    for name in raw.columns.drop("Location"):
        if not pd.api.types.is_numeric_dtype(raw[name]):  # thousands separators
            raw[name] = raw[name].str.replace(",", "").astype("float64[pyarrow]").astype(float)
    frame, vehicle = raw["Frame_ID"].to_numpy(), raw["Vehicle_ID"].to_numpy()
    recording, origins = pd.factorize(raw["Global_Time"].to_numpy() - 100 * frame)
    key = recording << 48 | vehicle << 24 | frame
    keep = (raw["v_Class"] == job.CAR) & (raw["v_Acc"].abs() <= job.MAX_ACCEL) & raw["v_Vel"].between(0, job.MAX_SPEED)
    rows = np.flatnonzero(keep)
    rows = rows[key[rows].argsort()]
    key = key[rows]
    distinct = _changes(key)
    rows, key = rows[distinct], key[distinct]
    step = np.diff(key, prepend=-job.LONGEST_STEP - 1)
    resumed = np.flatnonzero((step > 1) & (step <= job.LONGEST_STEP))
    later = np.repeat(resumed, step[resumed] - 1)  # for each missing frame, the row after it
    count = np.arange(len(later)) - np.searchsorted(later, later) + 1
    before, after, weight, bridged = rows[later - 1], rows[later], count / step[later], later + np.arange(len(later))
    rows, key = (
        np.insert(rows, later, np.where(weight < 0.5, before, after)),
        np.insert(key, later, key[later - 1] + count),
    )
    starts_track = np.diff(key, prepend=-2) != 1

    def alike(name: str) -> np.ndarray:
        low, high = raw[name].to_numpy()[before], raw[name].to_numpy()[after]
        return (low < 2 * high) & (high < 2 * low)

    one_leader = (raw["Preceding"].to_numpy()[before] == raw["Preceding"].to_numpy()[after]) & alike("Space_Headway")
    interpolated = dict.fromkeys(["Local_Y", "Local_X", "v_Vel", "v_Acc"], True) | {
        "Space_Headway": one_leader,
        "Time_Headway": one_leader & alike("Time_Headway"),
    }

    def column(name: str, dtype: type, unit: float = 1) -> np.ndarray:
        source = raw.pop(name).to_numpy(dtype)
        values = source[rows]
        between = source[before] + weight * (source[after] - source[before])
        values[bridged] = np.where(interpolated.get(name, False), between, values[bridged])
        return values * unit

    recording = key >> 48
    firsts = rows[_changes(recording)]
    site, sites = pd.factorize(raw.pop("Location").take(firsts).astype(str))
    started = pd.to_datetime(np.where(origins < job.SHORT_CLOCK, origins * 1000, origins), unit="ms", utc=True)
    started = started.tz_convert(job.TIME_ZONE).tz_localize(None)
    lane, lane_change = _settle_lanes(column("Lane_ID", np.int16), starts_track)
    spacing, headway = column("Space_Headway", np.float32, FOOT), column("Time_Headway", np.float32)
    leader = column("Preceding", np.int32)
    return pd.DataFrame(
        {
            "site": pd.Categorical.from_codes(site[_changes(recording).cumsum() - 1], sites),
            "recording": pd.Categorical.from_codes(recording, started.strftime("%Y-%m-%d %H:%M:%S.%f")),
            "vehicle_id": column("Vehicle_ID", np.int32),
            "frame": (key & (1 << 24) - 1).astype(np.int32),
            "track": starts_track.cumsum(dtype=np.int32),
            "position_m": column("Local_Y", np.float32, FOOT),
            "lateral_m": column("Local_X", np.float32, FOOT),
            "speed_mps": column("v_Vel", np.float32, FOOT),
            "accel_mps2": column("v_Acc", np.float32, FOOT),
            "lane": lane,
            "lane_change": lane_change,
            "length_m": column("v_length", np.float32, FOOT),
            "width_m": column("v_Width", np.float32, FOOT),
            "leader_id": pd.arrays.IntegerArray(leader, leader == 0),
            "spacing_m": np.where(spacing > 0, spacing, np.nan),
            "time_headway_s": np.where((spacing > 0) & (headway > 0) & (headway < job.STANDING_STILL), headway, np.nan),
        },
        copy=False,
    )


def first_frame_columns(firsts: pd.DataFrame) -> pd.DataFrame:
    """The keys and the three features that come from a stretch's first frame."""
    started = pd.to_datetime(firsts["recording"].cat.categories)
    clock_s = (started - started.normalize()).total_seconds().to_numpy()[firsts["recording"].cat.codes]
    names = {"frame": "start_frame", "length_m": "vehicle_length", "width_m": "vehicle_width"}
    table = firsts[["site", "recording", "vehicle_id", *names]].rename(columns=names).reset_index(drop=True)
    return table.assign(time_of_day=(clock_s + table["start_frame"] / 10) / 86_400 % 1)


def write_tables(out: Path, frames: pd.DataFrame, segments: pd.DataFrame, windows: pd.DataFrame) -> None:
    """Label the segments, and write the four tables."""
    accel, lanes, headway = segments["accel_var"], segments["lane_change_count"], segments["time_headway_mean"]
    criteria = pd.DataFrame(
        {
            "high_accel_var": accel > accel.quantile(0.8),
            "many_lane_changes": lanes > lanes.quantile(0.8),
            "short_time_headway": headway.astype("Float64") < headway.quantile(0.2),
        }
    )
    labels = segments[job.SEGMENT_KEY].assign(aggressive=criteria.fillna(False).any(axis=1), **criteria)
    out.mkdir(parents=True, exist_ok=True)
    tables = {"trajectories": frames, "segment_features": segments, "sub_window_sums": windows, "labels": labels}
    for name, table in tables.items():
        # Trying a dictionary on columns of measurements doubles the time to write them.
        table.to_parquet(out / f"{name}.parquet", index=False, compression=None, use_dictionary=["site", "recording"])


def _changes(values: np.ndarray) -> np.ndarray:
    return np.concatenate([[True], values[1:] != values[:-1]])


def _settle_lanes(lane: np.ndarray, starts_track: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    stays = np.flatnonzero(starts_track | _changes(lane))
    lengths = np.diff(stays, append=len(lane))
    is_real = starts_track[stays] | (lengths >= job.MIN_LANE_STAY)
    settled = np.repeat(lane[np.maximum.accumulate(stays * is_real)], lengths)
    return settled, _changes(settled) & ~starts_track


def _moments(frames: pd.DataFrame, rows: np.ndarray) -> Columns:
    moments = {"lane_changes": frames["lane_change"].to_numpy()[rows].sum(axis=1)}
    for name, column in job.QUANTITIES.items():
        values = frames[column].to_numpy()[rows]
        if name == "accel":
            moments["accel_max"], moments["accel_min"] = values.max(axis=1), values.min(axis=1)
            moments["hard_accels"] = (values > job.HARD_ACCEL_MPS2).sum(axis=1)
            moments["hard_brakes"] = (values < -job.HARD_ACCEL_MPS2).sum(axis=1)
        if name == "time_headway":
            moments["critical"] = (values < 1).sum(axis=1)
        moments[f"{name}_n"] = np.full(len(rows), WINDOW)
        if name.endswith("headway"):
            moments[f"{name}_min"] = np.fmin.reduce(values, axis=1)
            missing = np.isnan(values)
            moments[f"{name}_n"] -= missing.sum(axis=1)
            values[missing] = 0
        values = values.astype(float)
        moments[f"{name}_1"], moments[f"{name}_2"] = np.einsum("ij->i", values), np.einsum("ij,ij->i", values, values)
        if name == "accel":
            moments["accel_3"] = np.einsum("ij,ij,ij->i", values, values, values)
    return moments


@np.errstate(invalid="ignore", divide="ignore")
def _features(firsts: pd.DataFrame, moments: Columns) -> pd.DataFrame:
    table = {name: values for name, values in moments.items() if name.endswith(("_max", "_min"))}
    for name in job.QUANTITIES:
        mean, square = moments[f"{name}_1"] / moments[f"{name}_n"], moments[f"{name}_2"] / moments[f"{name}_n"]
        variance = np.where(square - mean**2 <= 1e-13 * square, 0, square - mean**2)
        table |= {f"{name}_mean": mean, f"{name}_var": variance, f"{name}_std": np.sqrt(variance)}
    del table["lateral_mean"], table["lateral_var"]
    frames, mean, variance = moments["accel_n"], table["accel_mean"], table["accel_var"]
    third = moments["accel_3"] / frames - mean * (3 * variance + mean**2)
    return first_frame_columns(firsts).assign(
        **table,
        accel_skew=np.where(variance == 0, 0, third / (variance * table["accel_std"])),
        hard_accel_pct=100 * moments["hard_accels"] / frames,
        hard_brake_pct=100 * moments["hard_brakes"] / frames,
        speed_cv=np.where(table["speed_mean"] == 0, 0, table["speed_std"] / table["speed_mean"]),
        lane_change_count=moments["lane_changes"],
        lane_change_rate=600 * moments["lane_changes"] / frames,
        critical_headway_pct=100 * moments["critical"] / moments["space_headway_n"],
    )


if __name__ == "__main__":
    job.main(run)
