"""The paper's way: a pandas loop over vehicles, their segments and each segment's sub-windows.

It would take hours on all of NGSIM, so the loop covers a slice of the vehicles, and `extrapolation.json` scales it up.
Reading and cleaning cover the whole file, and are borrowed from the vectorised peer, which flatters the loop.
"""

import json
import time
from dataclasses import asdict, dataclass
from pathlib import Path

import pandas as pd

from benchmarks.peers import job
from benchmarks.peers.job import WINDOW, WINDOWS_PER_SEGMENT, WINDOWS_PER_STEP
from benchmarks.peers.pandas_numpy import clean, first_frame_columns, write_tables

SEGMENT, STEP = WINDOW * WINDOWS_PER_SEGMENT, WINDOW * WINDOWS_PER_STEP
EXTRAPOLATION_FILE = "extrapolation.json"


@dataclass(frozen=True)
class Extrapolation:
    loop_seconds: float
    segments_done: int
    segments_in_all: int
    seconds_not_run: float  # add this to the measured time of the run


def run(source: Path, out: Path) -> None:
    run_slice(source, out)


def run_slice(source: Path, out: Path, vehicles: int = 40) -> Extrapolation:
    """Write the tables with the segments of the first tracks only. Their labels take thresholds from the slice."""
    frames = clean(source)
    lengths = frames.groupby("track").size()
    lengths = lengths[lengths >= SEGMENT]
    chosen = frames[frames["track"].isin(lengths.index[:vehicles])]

    began = time.perf_counter()
    segments, windows = [], []
    for _, track in chosen.astype(dict.fromkeys(job.QUANTITIES.values(), float)).groupby("track"):
        for start in range(0, len(track) - SEGMENT + 1, STEP):
            segment = track.iloc[start : start + SEGMENT]
            segments.append(_features(segment))
            windows += [_features(segment.iloc[first : first + WINDOW]) for first in range(0, SEGMENT, WINDOW)]
    loop_seconds = time.perf_counter() - began

    write_tables(out, frames, _table(frames, segments), _table(frames, windows))
    in_all = int(((lengths - SEGMENT) // STEP + 1).sum())
    result = Extrapolation(loop_seconds, len(segments), in_all, loop_seconds * (in_all / len(segments) - 1))
    (out / EXTRAPOLATION_FILE).write_text(json.dumps(asdict(result)))
    return result


def _table(frames: pd.DataFrame, stretches: list[dict[str, float]]) -> pd.DataFrame:
    features = pd.DataFrame(stretches)
    return first_frame_columns(frames.take(features.pop("row"))).join(features)


def _features(stretch: pd.DataFrame) -> dict[str, float]:
    accel, speed = stretch["accel_mps2"], stretch["speed_mps"]
    spacing, headway = stretch["spacing_m"].dropna(), stretch["time_headway_s"].dropna()
    features = {"row": stretch.index[0]}
    for name, values in {"accel": accel, "speed": speed, "space_headway": spacing, "time_headway": headway}.items():
        variance = values.var(ddof=0)
        features |= {f"{name}_mean": values.mean(), f"{name}_var": variance, f"{name}_std": variance**0.5}
    highest, lowest, changes = accel.max(), accel.min(), stretch["lane_change"].sum()
    skew = ((accel - features["accel_mean"]) ** 3).mean() / features["accel_std"] ** 3 if highest > lowest else 0.0
    return features | {
        "accel_max": highest,
        "accel_min": lowest,
        "accel_skew": skew,
        "hard_accel_pct": 100 * (accel > job.HARD_ACCEL_MPS2).mean(),
        "hard_brake_pct": 100 * (accel < -job.HARD_ACCEL_MPS2).mean(),
        "speed_cv": features["speed_std"] / features["speed_mean"] if features["speed_mean"] else 0.0,
        "lane_change_count": changes,
        "lane_change_rate": 600 * changes / len(stretch),
        "lateral_std": stretch["lateral_m"].std(ddof=0),
        "space_headway_min": spacing.min(),
        "time_headway_min": headway.min(),
        "critical_headway_pct": 100 * (headway < 1).sum() / len(spacing) if len(spacing) else float("nan"),
    }


if __name__ == "__main__":
    job.main(run)
