"""Which drivers' motion a page holds, and how finely, so that its size stays bounded."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from fingerprint_dag.schema import FRAME_RATE_HZ

MOST_SAMPLES = 1_500_000  # each takes about 6 bytes of the page
MOST_TRACED = 12_500  # each has an explanation too, and a search for similar drivers
STEPS = (1, 2, 5, 10)  # in frames; coarser than a second, a manoeuvre is lost
HIGHEST_SCORES = 100
MOST_WANTED = 200


@dataclass(frozen=True)
class Thinning:
    step: int  # frames between samples
    traced: pl.Series  # for each driver: the page has their motion and their explanation
    in_diagram: pl.Series  # and so it has for those around them, so that a time-space diagram has no holes

    def notes(self, source_hz: float) -> list[str]:
        """What a reader loses. Frames between the samples of a slow source held nothing of their own."""
        notes = []
        if self.step > max(FRAME_RATE_HZ / source_hz, 1):
            notes.append(
                f"Motion is thinned to a sample every {self.step / FRAME_RATE_HZ:g} s. Scores and events come from "
                "every frame."
            )
        if not self.traced.all():
            notes.append(
                f"Motion and explanations are here for {self.traced.sum():,} of {len(self.traced):,} drivers: the "
                f"first to enter each recording, each person's first trips, and the {HIGHEST_SCORES} highest scores. "
                "The table has everyone."
            )
        return notes


def thin(drivers: pl.DataFrame, wanted: Sequence[int] = ()) -> Thinning:
    """Sample more coarsely first. Only where that is not enough, keep the same share of every recording.

    A recording of one vehicle has no share to give, so those count together for each person. Of the `wanted`
    rows, the first few are kept in any case.
    """
    frames = (pl.col("duration_s") * FRAME_RATE_HZ).round()
    total = drivers.select(frames.sum()).item()
    step = next((step for step in STEPS if total / step <= MOST_SAMPLES), STEPS[-1])
    alone = pl.len().over("site", "recording") == 1
    grouped = drivers.select(
        "site", "first_frame", frames=frames, group=pl.when(alone).then("driver").otherwise("recording"), alone=alone
    )
    entered_before = ((pl.col("first_frame").rank("ordinal") - 1) / pl.len()).over("site", "group", "alone")
    turns = grouped.with_row_index("row").sort(entered_before, maintain_order=True)
    fits = (pl.col("frames").cum_sum() <= MOST_SAMPLES * step) & (pl.int_range(pl.len()) < MOST_TRACED)
    early = turns.select(fits.sort_by("row")).to_series()
    highest = (drivers["aggressiveness_score"].rank("ordinal", descending=True) <= HIGHEST_SCORES).fill_null(False)
    first_wanted = pl.int_range(drivers.height, eager=True).is_in(wanted[:MOST_WANTED])
    return Thinning(step, early | highest | first_wanted, early)
