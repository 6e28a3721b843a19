"""Every setting, defined once. `settings.toml`, `--set` and Dagster's launchpad all fill this model."""

from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator, model_validator

MAPPABLE = (
    *("vehicle", "frame", "time", "recording", "position", "lateral", "x", "y", "speed", "accel", "lane"),
    *("class", "length", "width", "leader", "spacing", "time_headway"),
)
TIME_OF_DAY = r"^([01]?\d|2[0-4]):[0-5]\d(:[0-5]\d)?$"


def _odd(frames: int) -> int:
    if frames % 2 == 0:
        raise ValueError("must be odd, so that smoothing shifts nothing in time")
    return frames


Window = Annotated[int, Field(ge=3, le=101), AfterValidator(_odd)]


class Group(BaseModel):
    """Settings that one stage depends on. A stage is redone when its group, or one upstream, changes."""

    # Defaults are validated so that 80 and 80.0 give one digest.
    model_config = ConfigDict(
        frozen=True, extra="forbid", use_attribute_docstrings=True, allow_inf_nan=False, validate_default=True
    )

    @classmethod
    def values_in(cls, settings: BaseModel) -> dict[str, Any]:
        return settings.model_dump(include=set(cls.model_fields))


class SourceSettings(Group):
    """How files are read."""

    site: str | None = Field(None, min_length=1)
    """The site of files that name none and whose date gives none."""
    time_zone: str | None = None
    """The zone of clocks at sites other than NGSIM's four, such as `Europe/Berlin`. It gives `time_of_day`."""
    ngsim_units: Literal["auto", "feet", "metres"] = "auto"
    """The unit of files with NGSIM's column names. `auto` tells by the vehicles' sizes, and takes feet without any."""
    column_map: dict[str, str] = Field({})
    """For a table in no known format: our name for each quantity, and the column that holds it."""
    map_length_unit: Literal["metres", "feet"] = "metres"
    """The unit of the mapped lengths. Acceleration is in that unit per second squared."""
    map_speed_unit: Literal["m/s", "km/h", "ft/s", "mph"] | None = None
    """The unit of the mapped speed, if it is not the length unit per second."""
    map_time_unit: Literal["s", "ms"] = "s"
    """The unit of the mapped time."""
    map_rate_hz: float = Field(10, gt=0, le=1000)
    """Frames a second, where `frame` is mapped and `time` is not."""
    map_reference: Literal["front", "centre"] = "front"
    """The point of the vehicle that mapped positions refer to."""
    map_classes: dict[str, str] = Field({})
    """The values of the mapped class column, each with `motorcycle`, `car` or `truck`."""

    @field_validator("time_zone")
    @classmethod
    def _known_zone(cls, zone: str | None) -> str | None:
        try:
            return zone and ZoneInfo(zone).key
        except (KeyError, OSError, ValueError):
            raise ValueError(f"{zone!r} is no time zone; write it like Europe/Berlin") from None

    @field_validator("column_map")
    @classmethod
    def _complete_map(cls, columns: dict[str, str]) -> dict[str, str]:
        if unknown := sorted(set(columns) - set(MAPPABLE)):
            raise ValueError(f"{unknown[0]!r} cannot be mapped; the names are {', '.join(MAPPABLE)}")
        timed, moving = {"frame", "time"} & set(columns), {"position", "x", "speed"} & set(columns)
        if columns and not ("vehicle" in columns and timed and moving):
            raise ValueError("map vehicle, then frame or time, then position, x and y, or speed")
        if ("x" in columns) != ("y" in columns) or {"x", "position"} <= set(columns):
            raise ValueError("map either position (along the road) or both x and y (in the plane)")
        return columns

    @field_validator("map_classes")
    @classmethod
    def _known_classes(cls, classes: dict[str, str]) -> dict[str, str]:
        if unknown := sorted(set(classes.values()) - {"motorcycle", "car", "truck"}):
            raise ValueError(f"{unknown[0]!r} is not motorcycle, car or truck")
        return classes


class CleaningSettings(Group):
    """How rows are cleaned, and which are studied."""

    max_accel_mps2: float = Field(10.668, gt=0)
    """Rows with a larger acceleration, of either sign, are dropped (35 ft/s²)."""
    max_speed_mps: float = Field(42.672, gt=0)
    """Rows with a higher speed are dropped (140 ft/s)."""
    min_lane_stay_frames: int = Field(10, ge=1, le=1000)
    """A shorter stay in a lane is tracking flicker. 1 keeps every stay."""
    derivation_frames: Window = 21
    """The odd length of the Savitzky-Golay window that derives speed and acceleration where a source has none."""
    traffic: Literal["auto", "complete", "subset"] = "auto"
    """Whether the files hold every vehicle on the road. Leaders are derived only where they do."""
    vehicle_classes: list[Literal["motorcycle", "car", "truck"]] = Field(["car"], min_length=1)
    """The classes to study. A vehicle of unknown class is taken for a car."""
    sites: list[str] = Field([])
    """The sites to study; empty for all."""
    lanes: list[int] = Field([])
    """The lanes to study; empty for all."""
    start_time: str | None = Field(None, pattern=TIME_OF_DAY)
    """Study frames from this local time on, as `07:55` or `07:55:30`. With no clock, frame 0 is at 00:00."""
    end_time: str | None = Field(None, pattern=TIME_OF_DAY)
    """Study frames before this local time."""
    start_position_m: float | None = None
    """Study the road from this position on, in the source's own direction (`Local_Y`, in metres)."""
    end_position_m: float | None = None
    """Study the road up to this position."""

    @model_validator(mode="after")
    def _sound_stretch(self) -> Self:
        start, end = self.start_position_m, self.end_position_m
        if start is not None and end is not None and start >= end:
            raise ValueError("start_position_m must be below end_position_m")
        return self


class SegmentSettings(Group):
    """How tracks are cut."""

    segment_frames: int = Field(300, ge=2, le=6000)
    """The length of a segment, in frames of 0.1 s: a whole number of sub-windows."""
    sub_window_frames: int = Field(25, ge=2)
    """The length of a sub-window."""
    step_frames: int = Field(50, ge=1, le=100_000)
    """From the start of one segment to the next: a whole number of sub-windows."""

    @property
    def windows_per_segment(self) -> int:
        return self.segment_frames // self.sub_window_frames

    @model_validator(mode="after")
    def _whole_sub_windows(self) -> Self:
        for name in ("segment_frames", "step_frames"):
            if getattr(self, name) % self.sub_window_frames:
                raise ValueError(f"{name} must be a multiple of sub_window_frames ({self.sub_window_frames})")
        return self


class FeatureSettings(Group):
    """The limits inside the 27 features."""

    hard_accel_mps2: float = Field(1.524, gt=0)
    """Acceleration beyond this, of either sign, counts in `hard_accel_pct` and `hard_brake_pct` (5 ft/s²)."""
    critical_headway_s: float = Field(1.0, gt=0)
    """A time headway under this counts in `critical_headway_pct`."""


class LabelSettings(Group):
    """The rule that gives the proxy labels."""

    accel_var_percentile: float = Field(80, ge=0, le=100)
    """A segment is aggressive where `accel_var` is above this percentile."""
    lane_change_percentile: float = Field(80, ge=0, le=100)
    """A segment is aggressive where `lane_change_count` is above this percentile."""
    time_headway_percentile: float = Field(20, ge=0, le=100)
    """A segment is aggressive where `time_headway_mean` is below this percentile."""
    accel_var_threshold: float | None = Field(None, ge=0)
    """A fixed threshold in m²/s⁴, in place of the percentile."""
    lane_change_threshold: float | None = Field(None, ge=0)
    """A fixed count, in place of the percentile."""
    time_headway_threshold: float | None = Field(None, ge=0)
    """A fixed threshold in seconds, in place of the percentile."""
    thresholds_per_site: bool = False
    """Take the percentiles within each site, rather than over all sites."""


class FoldSettings(Group):
    """What every model depends on."""

    folds: int = Field(5, ge=2, le=20)
    """Cross-validation folds, split by vehicle."""
    seed: int = Field(0, ge=0, lt=2**31)
    """Seeds the folds and the training."""
    fill_missing_headway: bool = False
    """Give models 1000 (feet, seconds) for missing headway statistics, as the paper does."""


class NetworkSettings(Group):
    """What only the transformer and the LSTM depend on."""

    recipe: Literal["default", "paper"] = "default"
    """How the networks are trained. It gives the values of the settings below that are left empty."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where the networks are trained; `auto` takes a CUDA device if there is one."""
    train_steps: int | None = Field(None, ge=1, le=1_000_000)
    """Optimizer steps for each fit, in place of the recipe's own number or its epochs."""
    paper_epochs: int = Field(50, ge=1, le=10_000)
    """Passes over the training segments under the paper's recipe."""
    batch_size: int | None = Field(None, ge=1, le=65_536)
    """Segments in a step."""
    learning_rate: float | None = Field(None, gt=0, le=1)
    """The peak rate under the default recipe, and the constant one under the paper's."""
    weight_decay: float | None = Field(None, ge=0, le=1)
    """Decoupled weight decay."""
    dropout: float | None = Field(None, ge=0, le=0.9)
    """The share of activations dropped in training."""
    warm_up_share: float = Field(0.1, gt=0, lt=1)
    """Under the default recipe, the share of the steps over which the learning rate rises."""
    max_gradient_norm: float = Field(1, gt=0)
    """Under the default recipe, longer gradients are cut to this length."""
    candidates_per_example: int = Field(3, ge=1, le=10)
    """Under the default recipe, examples are picked from this many times as many, mostly near a threshold."""
    context_weight: float = Field(0.03, gt=0, le=1)
    """Under the default recipe, the scale of the inputs that the label does not rest on, beside those that it does."""
    swap_share: float = Field(0.7, ge=0, le=1)
    """Under the default recipe, the share of examples that mix the sub-windows of two segments."""
    hide_share: float = Field(0.05, ge=0, le=0.5)
    """Under the default recipe, how often each optional column is hidden from an example."""
    network_width: int = Field(64, ge=4, le=1024, multiple_of=2)
    """The width of the embedding, and of the LSTM's state."""
    network_layers: int = Field(2, ge=1, le=12)
    """Encoder blocks, and LSTM layers."""
    attention_heads: int = Field(4, ge=1, le=32)
    """Attention heads in each block; they must divide `network_width`."""
    feed_forward_width: int = Field(128, ge=4, le=4096)
    """The width of each block's feed-forward layer."""

    @model_validator(mode="after")
    def _whole_heads(self) -> Self:
        if self.network_width % self.attention_heads:
            raise ValueError(f"network_width must be a multiple of attention_heads ({self.attention_heads})")
        return self


class BaselineSettings(Group):
    """What only logistic regression, the forest and boosting depend on."""

    baseline_rows: int = Field(40_000, ge=100)
    """A baseline is fitted on at most this many segments, drawn at random."""
    logistic_c: float = Field(0.1, gt=0)
    """The inverse strength of logistic regression's L2 penalty."""
    forest_trees: int = Field(100, ge=1, le=5000)
    """Trees in the random forest."""
    forest_tree_rows: int = Field(10_000, ge=10)
    """Each tree is grown on at most this many rows."""
    boosting_rounds: int = Field(150, ge=1, le=10_000)
    """Trees in gradient boosting."""
    boosting_learning_rate: float = Field(0.1, gt=0, le=1)
    """How much each of those trees counts."""


class ObservationSettings(Group):
    """What episodes, lane changes and events depend on."""

    smoothing_frames: Window = 21
    """The odd length of the Savitzky-Golay window that gives traits and events their speed and acceleration."""
    neighbourhood_m: float = Field(100, ge=10, le=1000)
    """Vehicles this far ahead or behind are the surrounding traffic."""
    assumed_length_m: float = Field(4.5, gt=0, le=30)
    """The length of a leader whose own is unknown."""
    following_gap_m: float = Field(100, gt=0)
    """A vehicle follows its leader while the bumper gap is at most this."""
    shortest_episode_s: float = Field(5, ge=1)
    """Shorter spells behind one leader are not following episodes."""
    tailgating_s: float = Field(0.6, gt=0)
    """A time gap, bumper to bumper, under this is tailgating."""
    low_ttc_s: float = Field(2, gt=0)
    """A time to collision under this is an event."""
    high_drac_mps2: float = Field(3.35, gt=0)
    """Needing to decelerate harder than this to avoid a crash is an event."""
    hard_braking_mps2: float = Field(3, gt=0)
    """Smoothed deceleration beyond this is hard braking."""
    cut_in_s: float = Field(0.6, gt=0)
    """A lane change that leaves the new follower a time gap under this is a cut-in."""
    shortest_event_s: float = Field(0.3, ge=0)
    """Shorter spells of low time to collision, high needed deceleration or hard braking are not events."""
    shortest_tailgating_s: float = Field(2, ge=0)
    """Shorter spells of tailgating are not events."""
    reaction_s: float = Field(3, ge=0, le=30)
    """For this long after a leader cuts in or brakes sharply, what the follower does counts as forced."""


class ProfileSettings(Group):
    """What only traits, scores and styles depend on."""

    score_interval: float = Field(0.9, gt=0, lt=1)
    """The probability between `score_low` and `score_high`."""
    max_styles: int = Field(5, ge=2, le=8)
    """The largest number of styles tried."""


class OperationSettings(Group):
    """How a home is run. No table's numbers depend on these. Workers' addresses and passwords are not settings."""

    pool_simulated: bool = False
    """Allow simulated and real data in one set of tables, and a model from simulated data on real files."""
    mlflow_uri: str | None = Field(None, pattern=r"^https?://")
    """An MLflow server to use in place of the home's own database."""
    promotion_margin: float = Field(0.02, ge=0, le=1)
    """A new model becomes champion unless its out-of-fold F1 is more than this below the champion's."""
    settle_s: float = Field(10, ge=0)
    """The sensor waits until no input has changed for this long."""
    schedule_cron: str = "0 2 * * *"
    """When the schedule, once switched on, looks for changes (UTC)."""
    dagster_port: int = Field(3000, ge=1, le=65535)
    """Where `fingerprint ui` serves Dagster, on 127.0.0.1."""
    mlflow_port: int = Field(5000, ge=1, le=65535)
    """Where `fingerprint ui` serves MLflow, on 127.0.0.1."""
    mlflow_browser_url: str | None = Field(None, pattern=r"^https?://")
    """The MLflow server's address in links, where browsers reach it by another name than `mlflow_uri`."""
    training_queue: str | None = Field(None, pattern=r"^[A-Za-z0-9_-]+$")
    """With workers: the queue for the steps that train networks, such as `gpu`. Without it, any worker takes them."""
    lost_worker_s: int = Field(60, ge=2)
    """With workers: a lost worker's step goes to another after this long. Workers read it when they start."""


class Settings(
    OperationSettings,
    ProfileSettings,
    ObservationSettings,
    BaselineSettings,
    NetworkSettings,
    FoldSettings,
    LabelSettings,
    FeatureSettings,
    SegmentSettings,
    CleaningSettings,
    SourceSettings,
):
    """All groups as one flat model."""


def result_values(settings: Settings) -> dict[str, Any]:
    """The settings that results depend on. They hold no address or password, so they can be published."""
    return settings.model_dump(exclude=set(OperationSettings.model_fields))
