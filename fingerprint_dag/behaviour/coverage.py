"""The rows of the `quality` table that say how much of the data the segments and labels cover."""

from collections.abc import Iterable

import polars as pl

from fingerprint_dag.behaviour.labels import CRITERIA
from fingerprint_dag.schema import QUALITY, RecordingInfo

_MIXED = "Acceleration is reported in some recordings and derived in others, so their accel_var is not comparable."
_LEFT_OUT = "Simulated recordings are left out, since there are real ones. Set pool_simulated=true to pool them."


def with_coverage(
    recordings: Iterable[tuple[RecordingInfo, pl.DataFrame, pl.DataFrame]],
    labels: pl.DataFrame,
    segment_frames: int,
    simulated_left_out: int,
) -> pl.DataFrame:
    """The recordings' quality rows, with more. Each comes with those rows and with the `track_ends` that it studies."""
    unjudged = labels.group_by("site", "recording").agg(pl.col(each.name).null_count() for each in CRITERIA)
    by_recording = unjudged.rows_by_key(["site", "recording"], named=True, unique=True)
    tables, derived = [], []
    for info, quality, tracks in recordings:
        long_enough = tracks["vehicle_id"].filter(tracks["frames"] >= segment_frames).n_unique()
        counts: list[tuple[str, int, str | None]] = [
            ("vehicles_too_short", tracks["vehicle_id"].n_unique() - long_enough, None)
        ]
        for criterion, count in by_recording.get((info.site, info.name), {}).items():
            note = f"The label's criterion {criterion} cannot be applied to some segments, and never marks those."
            counts.append((f"segments_without_{criterion}", count, note if count else None))
        tables += [quality, pl.DataFrame([(None, info.site, info.name, *one) for one in counts], QUALITY, orient="row")]
        derived.append(info.acceleration_derived)
    overall = []
    if any(derived) and not all(derived):
        overall.append({"measure": "recordings_with_derived_acceleration", "value": sum(derived), "note": _MIXED})
    if simulated_left_out:
        overall.append({"measure": "simulated_recordings_left_out", "value": simulated_left_out, "note": _LEFT_OUT})
    return pl.concat([*tables, pl.DataFrame(overall, QUALITY)])
