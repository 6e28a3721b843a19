"""The rows of the `quality` table that say how much of the data the segments and labels cover."""

from collections import Counter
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
    applies = any(labels[each.name].count() for each in CRITERIA)
    tables, derived = [], []
    for info, quality, tracks in recordings:
        longest = info.keyed(tracks).group_by("recording", "vehicle_id").agg(pl.max("frames"))
        too_short = Counter(longest.filter(pl.col("frames") < segment_frames)["recording"])
        counts: list[tuple[str, str, int, str | None]] = []
        for name in (names := [member.name for member in info.members]):
            counts.append((name, "vehicles_too_short", too_short[name], None))
            for criterion, count in by_recording.get((info.site, name), {}).items():
                note = f"The label's criterion {criterion} cannot be applied to some segments, and never marks those."
                counts.append((name, f"segments_without_{criterion}", count, note if count and applies else None))
        derived += [info.acceleration_derived] * longest["recording"].n_unique()
        rows = quality.vstack(pl.DataFrame([(None, info.site, *one) for one in counts], QUALITY, orient="row"))
        tables.append(rows.sort(pl.col("recording").cast(pl.Enum(names)), maintain_order=True))
    overall = []
    if any(derived) and not all(derived):
        overall.append({"measure": "recordings_with_derived_acceleration", "value": sum(derived), "note": _MIXED})
    if simulated_left_out:
        overall.append({"measure": "simulated_recordings_left_out", "value": simulated_left_out, "note": _LEFT_OUT})
    return pl.concat([*tables, pl.DataFrame(overall, QUALITY)])
