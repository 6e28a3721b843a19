"""What the table holds between the stages of cleaning. After the last, it becomes `schema.FRAMES`.

They are the columns of `sources.parts`, under their public names. One that may be null may also be absent.
Checking costs more than cleaning a short trip, so it is done only with FINGERPRINT_CHECK_STAGES set, as tests do.
"""

import dataframely as dy
import polars as pl


class _Stage(dy.Schema):
    """A vehicle's rows are adjacent, and in order of frame. What is unknown is null, never NaN."""

    vehicle = dy.Integer(primary_key=True, min=0)  # a row of the table of ids
    frame = dy.Integer(primary_key=True)

    position_m = dy.Float(nullable=True)
    lateral_m = dy.Float(nullable=True)
    x_m = dy.Float(nullable=True)
    y_m = dy.Float(nullable=True)
    latitude = dy.Float(nullable=True)
    longitude = dy.Float(nullable=True)
    heading_rad = dy.Float(nullable=True)

    speed_mps = dy.Float(nullable=True)
    accel_mps2 = dy.Float(nullable=True)
    lateral_accel_mps2 = dy.Float(nullable=True)
    yaw_rate_radps = dy.Float(nullable=True)
    steering_rad = dy.Float(nullable=True)
    pedal = dy.Float(nullable=True)
    brake = dy.Float(nullable=True)

    lane = dy.Integer(nullable=True)
    lanelet = dy.Integer(nullable=True)
    edge = dy.Any()  # its name, and from `Tracks` on its number
    edge_position_m = dy.Float(nullable=True)
    speed_limit_mps = dy.Float(nullable=True)
    junction = dy.Bool(nullable=True)
    on_ramp = dy.Bool(nullable=True)
    changes_lane = dy.Bool(nullable=True)

    leader = dy.Integer(nullable=True, min=-1)  # as `vehicle`; -1 says that there is none
    spacing_m = dy.Float(nullable=True)
    gap_m = dy.Float(nullable=True)
    time_headway_s = dy.Float(nullable=True)
    leader_speed_mps = dy.Float(nullable=True)
    range_rate_mps = dy.Float(nullable=True)

    vehicle_class = dy.Integer(nullable=True, alias="class")
    length_m = dy.Float(nullable=True)
    width_m = dy.Float(nullable=True)

    @dy.rule()
    def in_order(cls) -> pl.Expr:
        step = pl.col("vehicle").diff()
        return ((step > 0) | ((step == 0) & (pl.col("frame").diff() > 0))).fill_null(True)


class Samples(_Stage):
    """From `merging`: one row for each of the source's own samples. `frame` counts `Conventions.tick_s`."""


class Tracks(_Stage):
    """From `tracks` or `logs`: one row for each tenth of a second, with no jump and no impossible value."""

    track = dy.UInt32()
    on_road = dy.Bool(nullable=True)  # on the main road, along which `position_m` runs
    distance_m = dy.Float(nullable=True, min=0)  # driven on this trip, where satellites give the place

    @dy.rule()
    def unbroken(cls) -> pl.Expr:
        follows = (pl.col("frame").diff() == 1) & (pl.col("vehicle").diff() == 0)
        return (pl.col("track") > pl.col("track").shift()).fill_null(True) | (follows & (pl.col("track").diff() == 0))


class InTraffic(Tracks):
    """From `road` and `traffic`: `position_m` rises as the vehicle drives, and leaders and lane changes are settled."""

    direction = dy.Int8(nullable=True, is_in=[-1, 1])
    speed_mps = dy.Float(nullable=True, min=0)
    sidestep = dy.Bool(nullable=True)  # a lane's width in one frame
    edge_lane = dy.Integer(nullable=True)  # counted on the edge, while `lane` is counted along the road
    lane_change = dy.Bool(nullable=True)
    complete = dy.Bool()  # every vehicle around it is in the data
    leader = dy.Integer(nullable=True, min=0)
    spacing_m = dy.Float(nullable=True, min_exclusive=0)
    gap_m = dy.Float(nullable=True, min_exclusive=0)
    leader_speed_mps = dy.Float(nullable=True, min=0)


_STAGES = {stage.__name__: stage for stage in (Samples, Tracks, InTraffic)}


def check_stage(name: str, rows: pl.DataFrame) -> None:
    """Raises dataframely's error, which counts the rows that break each rule."""
    columns = _STAGES[name].columns()
    if undeclared := set(rows.columns) - set(columns):
        raise dy.exc.SchemaError(f"{name} does not declare {', '.join(sorted(undeclared))}.")
    absent = (pl.lit(None, each.dtype).alias(key) for key, each in columns.items() if each.nullable and key not in rows)
    _STAGES[name].validate(rows.with_columns(absent))
