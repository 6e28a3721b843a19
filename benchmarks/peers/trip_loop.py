"""Trips, events and rates from a folder of 1 Hz GPS logs, as an analyst would write our definitions.

Events are defined on frames at 10 Hz, so it interpolates, and filters with NumPy and SciPy where they are quicker than
Polars. It checks no units, clocks or sensors, reads no coordinates, and takes each file for one trip.
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl
from scipy.ndimage import median_filter, uniform_filter1d

# For each kind: the threshold, the fewest frames beyond it, and the longest lull within an event, in frames.
KINDS = {
    "hard_braking": (3, 3, 20),
    "hard_acceleration": (3, 3, 20),
    "hard_cornering": (4, 3, 20),
    "speeding": (2.78, 50, 0),
}
BEYOND = {kind: pl.col(kind) > threshold + 1e-5 for kind, (threshold, _, _) in KINDS.items()}  # not by rounding alone
# A Savitzky-Golay derivative over 21 frames, of the integral of the speed, is this weighted mean of the speed.
SMOOTHING = (110 - np.arange(-10, 11) ** 2) / 1540
COLUMNS = ["time", "speed_kmh", "heading", "speed_limit_kmh", "simulated_driver"]


def frames_beyond(row_frame: np.ndarray, speed: np.ndarray, heading_deg: np.ndarray, limit: np.ndarray) -> pl.DataFrame:
    """The frames of a log that are beyond any threshold. Speeds are in m/s."""
    frame = np.arange(row_frame[0], row_frame[-1] + 1)
    speed = np.interp(frame, row_frame, speed)
    accel, smooth = np.gradient(speed) * 10, np.convolve(np.pad(speed, 10, "edge"), SMOOTHING, "valid")
    heading = np.interp(frame, row_frame, np.exp(1j * np.radians(heading_deg)))
    turn = np.append(0, np.angle(heading[1:] * heading[:-1].conj()) * 10)
    sideways = np.where((smooth > 3) & (np.abs(turn) < smooth / 5), smooth * turn, 0)
    mean, median = uniform_filter1d(sideways, 7), median_filter(sideways, 21)
    nearest_row = np.interp(frame, row_frame, np.arange(len(row_frame)) + 0.5).astype(int)
    measures = {
        "frame": frame,
        "hard_braking": -accel,
        "hard_acceleration": accel,
        "hard_cornering": np.abs(np.where(np.abs(mean - median) < 0.5, mean, median)),
        "speeding": smooth - limit[nearest_row],
    }
    return pl.DataFrame(measures, nan_to_null=True).filter(pl.any_horizontal(BEYOND.values()))


def events_of(frames: pl.DataFrame) -> pl.DataFrame:
    """From the `frames_beyond` of each `recording`."""
    frame = pl.col("frame")
    return pl.concat(
        frames.filter(BEYOND[kind])
        .group_by("recording", spell=(frame.diff() > 1 + lull).fill_null(True).cum_sum())
        .agg(start=frame.first(), end=frame.last(), peak=pl.col(kind).max(), frames=pl.len())
        .filter(pl.col("frames") >= fewest)
        .select("recording", "start", "end", "peak", kind=pl.lit(kind))
        for kind, (_, fewest, lull) in KINDS.items()
    )


def main(folder: Path, out: Path) -> None:
    trips, frames = [], []
    for file in sorted(folder.glob("driver_*.csv")):
        log = pl.read_csv(file, columns=COLUMNS)
        frame = log["time"].str.to_datetime("%FT%TZ", time_unit="ms").to_physical().to_numpy() // 100
        speed, limit = (log[name].to_numpy() / 3.6 for name in ("speed_kmh", "speed_limit_kmh"))
        trips.append((file.stem, log["simulated_driver"][0], np.trapezoid(speed, frame) / 10_000))
        beyond = frames_beyond(frame, speed, log["heading"].to_numpy(), limit)
        frames.append(beyond.with_columns(recording=pl.lit(file.stem)))
    events = events_of(pl.concat(frames))
    counts = events.group_by("recording").agg((pl.col("kind") == kind).sum().alias(kind) for kind in KINDS)
    rates = (pl.col(*KINDS).fill_null(0) / pl.col("distance_km")).name.suffix("_per_km")
    table = pl.DataFrame(trips, ["recording", "driver", "distance_km"], orient="row")
    table.join(counts, "recording", "left").with_columns(rates).write_parquet(out / "trips.parquet")
    events.write_parquet(out / "events.parquet")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
