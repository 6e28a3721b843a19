"""NGSIM's columns about the vehicles ahead and behind, for made-up traffic."""

import polars as pl

STANDING_STILL = 9999.99


def with_headways(rows: pl.DataFrame) -> pl.DataFrame:
    """Add `Preceding`, `Following` and both headways to a complete scene. As in NGSIM, 0 stands for nobody."""

    def neighbour(value: pl.Expr, places: int) -> pl.Expr:
        frame, lane = pl.col("Frame_ID"), pl.col("Lane_ID")
        return pl.when(frame == frame.shift(places), lane == lane.shift(places)).then(value).otherwise(0)

    vehicle, position, spacing = pl.col("Vehicle_ID"), pl.col("Local_Y"), pl.col("Space_Headway")
    return (
        rows.sort("Frame_ID", "Lane_ID", "Local_Y", "Vehicle_ID")
        .with_columns(
            Preceding=neighbour(vehicle.shift(-1), -1),
            Following=neighbour(vehicle.shift(1), 1),
            Space_Headway=neighbour(position.shift(-1) - position, -1).round(2),
        )
        .with_columns(Time_Headway=(spacing / pl.col("v_Vel")).fill_nan(0).clip(0, STANDING_STILL).round(2))
    )
