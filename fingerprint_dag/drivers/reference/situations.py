"""What a sample's surroundings say of it: whether the driver was stopping, held up or free to choose a speed."""

from typing import Any

import polars as pl

from fingerprint_dag.schema import ENGINE
from fingerprint_dag.trajectories.traffic.context import MOVING_MPS

STOP_SAMPLES = 16  # a stop shapes the driving for this long before and after it
COMPANY_SAMPLES = 60  # a leader seen this recently, or this soon, shows that the road is not empty
FREE_TIME_GAP_S = 4
FREE_GAP_M = 10  # on top of that

speed, accel, gap, closing = pl.col("speed_mps"), pl.col("accel_mps2"), pl.col("gap_m"), pl.col("closing_mps")
traffic_speed, leader_speed = pl.col("traffic_speed_mps"), (speed - closing).clip(0)
moving = speed >= MOVING_MPS
halting, unhindered = pl.col("halting"), pl.col("unhindered")
alone = unhindered & traffic_speed.is_null()


def with_situations(samples: pl.DataFrame) -> pl.DataFrame:
    """With the columns that look at neighbouring samples, so that each is computed once for all traits."""
    return (
        samples.lazy()
        .with_columns(
            # A signal or a queue decides a stop, and with it the speed on either side.
            halting=_near(~moving, STOP_SAMPLES),
            in_company=_near(gap < FREE_TIME_GAP_S * speed + FREE_GAP_M, COMPANY_SAMPLES),
            sustained=_sustained(accel),
            leader_sustained=_sustained(pl.col("leader_accel_mps2")),
        )
        .with_columns(unhindered=~halting & ~pl.col("in_company"))
        .collect(engine=ENGINE)
    )


def centred(samples: int) -> dict[str, Any]:
    """The arguments of a rolling window with this many samples on either side."""
    return {"window_size": 2 * samples + 1, "min_samples": 1, "center": True}


def _near(happens: pl.Expr, samples: int) -> pl.Expr:
    seen = happens.fill_null(False).cast(pl.UInt8)
    return seen.rolling_max(**centred(samples)).over("vehicle") > 0


def _sustained(acceleration: pl.Expr) -> pl.Expr:
    """Over 2.5 s, because tracking noise outlasts the smoothing window."""
    return acceleration.rolling_mean(**centred(2)).over("track")
