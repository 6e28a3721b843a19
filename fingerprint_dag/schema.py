"""The tables that packages hand to each other. Everything is in SI units at 10 Hz."""

from dataclasses import dataclass, field
from typing import Final

import polars as pl
from pydantic import BaseModel

FRAME_RATE_HZ = 10
DAY_S = 86_400
METRES_PER_FOOT = 0.3048
# A source's rate must reach these to show how acceleration varies, and how long a lane change lasts.
ACCELERATION_RATE_HZ = 5
LANE_CHANGE_RATE_HZ = 2
SIMULATED_SITE = "simulated"
# Frames are 32-bit, so a value that equals a limit in the file can land this share beyond it.
ROUNDING = 1e-6
# For lazy queries on tables that are in memory already. Streaming costs a millisecond or more to start.
ENGINE: Final = "in-memory"

VEHICLE_KEY = ["site", "recording", "vehicle_id"]
SEGMENT_KEY = [*VEHICLE_KEY, "start_frame"]

VEHICLE_CLASS = pl.Enum(["motorcycle", "car", "truck", "other"])  # other: no motor vehicle

# One row is one cleaned frame. A vehicle's rows are adjacent and in frame order; what is unknown is null, never NaN.
FRAMES = pl.Schema(
    {
        "vehicle_id": pl.String(),
        "frame": pl.Int32(),
        "track": pl.UInt32(),  # an unbroken run of one vehicle's frames; rises down the table
        "studied": pl.Boolean(),  # constant in a track; false where the vehicle is only surrounding traffic
        "vehicle_class": VEHICLE_CLASS,
        "direction": pl.Int8(),  # the carriageway: vehicles interact only where this is equal
        "position_m": pl.Float64(),  # of the front centre, rising in the direction of travel
        "lateral_m": pl.Float32(),
        "speed_mps": pl.Float32(),
        "accel_mps2": pl.Float32(),
        "lane": pl.Int16(),  # with flicker removed
        "lane_change": pl.Boolean(),  # the first frame in a new lane; null where lanes are unknown
        "length_m": pl.Float32(),
        "width_m": pl.Float32(),
        "leader_id": pl.String(),
        "spacing_m": pl.Float32(),  # front to front; null with no leader
        "time_headway_s": pl.Float32(),  # null with no leader, and when standing still
        "gap_m": pl.Float32(),  # bumper to bumper, only where the source measures it
        "leader_speed_mps": pl.Float32(),  # only where the source measures it
        "on_ramp": pl.Boolean(),  # null where no ramp is known
        "traffic_complete": pl.Boolean(),  # it is on the road, and every vehicle around it is in the data
    }
)

# Where a frame or an event is. The plane is the source's own, or else lies around the middle of its fixes.
PLACE = pl.Schema(
    {
        "latitude": pl.Float64(),
        "longitude": pl.Float64(),
        "x_m": pl.Float64(),
        "y_m": pl.Float64(),
        "heading_deg": pl.Float32(),  # clockwise from north, or from +y
    }
)
TIME = pl.Datetime("ms", "UTC")

# Frames have each of these only where their source gives it.
OPTIONAL_FRAMES = pl.Schema(
    {
        **PLACE,
        "speed_limit_mps": pl.Float32(),
        "lateral_accel_mps2": pl.Float32(),  # this and the following are as logged, with any bias
        "yaw_rate_dps": pl.Float32(),
        "steering_deg": pl.Float32(),
        "pedal": pl.Float32(),
        "brake": pl.Float32(),
    }
)

# One row is a vehicle of which more is known than its frames say. The `attributes` follow, each under its own name.
VEHICLES = pl.Schema({"vehicle_id": pl.String(), "driver": pl.String(), "file": pl.String()})

# One row is one count or share, for a file or for a recording.
QUALITY = pl.Schema(
    {
        "file": pl.String(),
        "site": pl.String(),
        "recording": pl.String(),
        "measure": pl.String(),
        "value": pl.Float64(),
        "note": pl.String(),
    }
)


# In which joined recordings may differ.
OWN_FACTS = {"name", "clock_s", "epoch_s", "naive_s", "own_road", "passages", "rate_hz"}


class RecordingInfo(BaseModel, frozen=True):
    """What is true of a whole recording, or of all the recordings that `join_recordings` made one table of."""

    site: str
    name: str
    simulated: bool = False
    clock_s: float | None = None  # local seconds after midnight at frame 0
    epoch_s: float | None = None  # the Unix time of frame 0
    naive_s: float | None = None  # the same by the log's own clock, where it has dates of an unknown zone
    # Each vehicle logged itself. Its `accel_mps2` is then sharp enough for events, and null where it was not measured.
    own_sensors: bool = False
    satellite_fixes: bool = False  # tracked traffic whose places drift by a lane's width, each vehicle's in its own way
    complete_traffic: bool = True  # false where the files lack some vehicles; `traffic_complete` says where and when
    speed_derived: bool = False
    acceleration_derived: bool = False
    rate_hz: float = FRAME_RATE_HZ  # of the source; its frames are resampled from that
    max_speed_mps: float = 140 * METRES_PER_FOOT  # faster rows were dropped
    ramp_lanes: tuple[int, ...] = ()  # a move from or to one of these is forced by the road
    own_road: str | None = None  # where the site does not say which road this is, what tells it from others
    passages: tuple[int, ...] = ()  # of such a road: digests of its vehicles' driving, by which a model knows it again
    # By vehicle, its own recording. Where there are any, OWN_FACTS are true only of those.
    joined: dict[str, "RecordingInfo"] = {}

    @property
    def members(self) -> list["RecordingInfo"]:
        """The recordings that this describes, in order."""
        return list({info.name: info for info in self.joined.values()}.values()) or [self]

    def of_vehicle(self, fact: str, dtype: type[pl.DataType]) -> pl.Expr:
        """A field of the recording that each row's `vehicle_id` belongs to."""
        if not self.joined:
            return pl.lit(getattr(self, fact), dtype)
        values = pl.Series([getattr(info, fact) for info in self.joined.values()], dtype=dtype)
        return pl.col("vehicle_id").replace_strict(list(self.joined), values)

    def time_of(self, frame: str) -> pl.Expr:
        """The moment of each row's frame, in UTC."""
        epoch_ms = (self.of_vehicle("epoch_s", pl.Float64) * 1000).round().cast(pl.Int64)
        return (epoch_ms + pl.col(frame).cast(pl.Int64) * (1000 // FRAME_RATE_HZ)).cast(TIME).alias("time")

    def is_sampled_at(self, rate_hz: float) -> pl.Expr:
        """Whether each row's source has this rate or more, allowing for a logger that runs a little slow."""
        return self.of_vehicle("rate_hz", pl.Float64) >= 0.95 * rate_hz

    def keyed(self, table: pl.DataFrame) -> pl.DataFrame:
        """The table with `site` and `recording` in front."""
        return table.select(
            pl.lit(self.site).alias("site"), self.of_vehicle("name", pl.String).alias("recording"), pl.all()
        )


@dataclass(frozen=True)
class Recording:
    """One cleaned recording, or several that are joined: every vehicle in it, studied or not."""

    info: RecordingInfo
    frames: pl.DataFrame  # FRAMES, and some of OPTIONAL_FRAMES
    vehicles: pl.DataFrame = field(default_factory=VEHICLES.to_frame)

    def table(self) -> pl.DataFrame:
        """The recording's rows of the `trajectories` table."""
        clock_s = self.info.of_vehicle("clock_s", pl.Float64) + pl.col("frame") / FRAME_RATE_HZ
        rows = with_all_columns(self.frames).filter("studied")
        optional = with_all_columns(with_place(rows), OPTIONAL_FRAMES).select(
            self.info.time_of("frame"), *OPTIONAL_FRAMES
        )
        rows = rows.drop("studied", *OPTIONAL_FRAMES, strict=False)
        drivers = self.vehicles.select("vehicle_id", "driver")
        rows = rows.with_columns(time_of_day_s=clock_s % DAY_S).join(
            drivers, "vehicle_id", "left", maintain_order="left"
        )
        # With these, the table can be read back as input.
        source: dict[str, pl.Expr | bool] = {
            "rate_hz": self.info.of_vehicle("rate_hz", pl.Float64),
            "acceleration_derived": self.info.acceleration_derived,
            "simulated": self.info.simulated,
            "own_sensors": self.info.own_sensors,
            "satellite_fixes": self.info.satellite_fixes,
        }
        return self.info.keyed(rows.with_columns(**source).hstack(optional))


def with_all_columns(frames: pl.DataFrame, schema: pl.Schema = FRAMES) -> pl.DataFrame:
    """The frames with null for each column that they lack, as those stored by an earlier release do."""
    return frames.with_columns(pl.lit(None, dtype).alias(name) for name, dtype in schema.items() if name not in frames)


def with_place(frames: pl.DataFrame) -> pl.DataFrame:
    """With all of PLACE. Where the source measures along a road and across it, that is its plane."""
    if "x_m" not in frames:
        way = pl.when(pl.col("lateral_m").is_not_null()).then("direction")
        frames = frames.with_columns(x_m=pl.col("position_m") * way, y_m=pl.col("lateral_m").cast(pl.Float64) * way)
    return with_all_columns(frames, PLACE)
