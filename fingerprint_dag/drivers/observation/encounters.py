"""What a recording's conflicts and passages of junctions say of each driver."""

from itertools import pairwise

import numpy as np
import polars as pl

from fingerprint_dag.conflicts.encounters import CONFLICTS, find_conflicts
from fingerprint_dag.conflicts.gaps import PASSAGES, find_passages
from fingerprint_dag.conflicts.movements import Movements, placed_between
from fingerprint_dag.conflicts.search import Search
from fingerprint_dag.drivers.observation.samples import sample_rows
from fingerprint_dag.schema import FRAME_RATE_HZ, PLACE, Recording
from fingerprint_dag.settings.observation import ObservationSettings

# Nearly every driver's critical gap lies in this range. The Highway Capacity Manual's base values are 4.1 to 7.5 s.
CRITICAL_GAPS_S = (4, 12)
SPAN_ROWS = 1_500_000  # the search takes some 300 bytes a row
SPAN_MARGIN_S = 120  # on each side; a passage looks back 80 s
_REACTIONS = ["low_ttc", "high_drac", "hard_braking", "hard_cornering"]


def find_encounters(
    recording: Recording, blocks: list[pl.DataFrame], settings: ObservationSettings
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """CONFLICTS and PASSAGES in these blocks of the frames' context. A long recording is searched a span at a time."""
    if not blocks:
        return CONFLICTS.to_frame(), PASSAGES.to_frame()
    context, frames, margin = pl.concat(blocks), recording.frames["frame"], SPAN_MARGIN_S * FRAME_RATE_HZ
    spans = -(-context.height // SPAN_ROWS)
    ends = [-np.inf, *(frames.quantile(number / spans) or 0 for number in range(1, spans)), np.inf]
    conflicts, passages, frame = [], [], pl.col("frame")
    for start, stop in pairwise(ends):
        met, passed = _search(recording, placed_between(recording, context, start - margin, stop + margin), settings)
        conflicts.append(met.filter(frame.is_between(start, stop, closed="left")))
        passages.append(passed.filter(frame.is_between(start, stop, closed="left")))
    return pl.concat(conflicts), pl.concat(passages)


def _search(
    recording: Recording, placed: pl.DataFrame, settings: ObservationSettings
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Where vehicles are missing, gaps are not known."""
    if placed.is_empty():
        return CONFLICTS.to_frame(), PASSAGES.to_frame()
    search = Search(Movements(recording, placed, settings))
    passages = find_passages(search) if recording.info.complete_traffic else PASSAGES.to_frame()
    return find_conflicts(search, recording.info.ramp_lanes, settings), passages


def conflict_events(conflicts: pl.DataFrame, vehicles: pl.Series, settings: ObservationSettings) -> pl.DataFrame:
    """An event for each of the two that is among `vehicles`: forced, but for the one who entered the other's way.

    Who merges or changes lane must end up before or behind somebody, so that is held to the limit of a cut-in.
    """
    pet, ttc = pl.col("pet_s"), pl.col("min_ttc_s")
    by_pet = pl.when(kind="crossing").then(settings.conflict_pet_s).otherwise(settings.cut_in_s) / pet
    severity = pl.max_horizontal(by_pet, settings.low_ttc_s / ttc)
    seconds = conflicts.drop_nulls("encroacher_id").filter(severity > 1)
    firsts = seconds.with_columns(
        vehicle_id="other_vehicle_id", other_vehicle_id="vehicle_id", speed_mps="other_speed_mps"
    )
    return (
        pl.concat([seconds, firsts])
        .filter(pl.col("vehicle_id").is_in(vehicles.implode()))
        .select(
            *("vehicle_id", "other_vehicle_id", "position_m", "lane", "speed_mps", *PLACE),
            kind=pl.lit("conflict"),
            start_frame="frame",
            end_frame="frame",
            duration_s=1 / FRAME_RATE_HZ,
            severity=severity.cast(pl.Float32),
            peak=pl.when(severity == by_pet).then(pet).otherwise(ttc).cast(pl.Float32),
            forced=(pl.col("vehicle_id") != pl.col("encroacher_id")) | pl.col("on_ramp"),
        )
    )


def with_reactions_excused(lasting: pl.DataFrame, conflicts: pl.DataFrame, reaction_s: float) -> pl.DataFrame:
    """Braking and swerving are forced around the moment of one of these conflict events that is."""
    if conflicts.is_empty():
        return lasting
    reaction = reaction_s * FRAME_RATE_HZ
    near = pl.col("moment").is_between(pl.col("start_frame") - reaction, pl.col("end_frame") + reaction)
    moments = conflicts.filter("forced").select("vehicle_id", moment="start_frame")
    excused = lasting.with_row_index().join(moments, "vehicle_id").filter(near, pl.col("kind").is_in(_REACTIONS))
    return lasting.with_columns(pl.col("forced") | pl.int_range(pl.len()).is_in(excused["index"].cast(int).implode()))


def with_critical_gaps(samples: pl.DataFrame, passages: pl.DataFrame, vehicles: pl.DataFrame) -> pl.DataFrame:
    """With `critical_gap_s` and `turn_deg` on the last sample of each wait at a junction.

    The shortest gap that a driver would take lies between the longest that they let pass and the one that they took.
    """
    if passages.is_empty():
        return samples.with_columns(critical_gap_s=pl.lit(None, pl.Float32), turn_deg=pl.lit(None, pl.Float32))
    rejected, accepted = (pl.col(name).fill_null(0).clip(*CRITICAL_GAPS_S) for name in ("rejected_s", "accepted_s"))
    numbered = passages.join(
        vehicles.select("vehicle_id").with_row_index("vehicle"), "vehicle_id", maintain_order="left"
    )
    values = np.full((2, samples.height), np.nan, dtype=np.float32)
    values[:, sample_rows(samples, numbered)] = numbered.select((rejected + accepted) / 2, "turn_deg").to_numpy().T
    return samples.hstack(pl.DataFrame({"critical_gap_s": values[0], "turn_deg": values[1]}, nan_to_null=True))
