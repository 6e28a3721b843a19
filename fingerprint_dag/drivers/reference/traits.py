"""The traits: what each measures in a sample, and the conditions under which drivers are compared."""

from dataclasses import dataclass

import polars as pl

from fingerprint_dag.trajectories.context import MOVING_MPS

SETTLING_S = 15
SWING_SAMPLES = 5


@dataclass(frozen=True, eq=False)
class Trait:
    name: str  # its column in the drivers table
    label: str
    sign: int  # 1 where a high value raises the score, 0 where it only describes
    high: str  # what a driver with a high value does, compared with others
    low: str
    styles: tuple[str, str] | None  # the names of styles that are high and low in it; None if it shapes no style
    value: pl.Expr  # of a sample; null where the sample is no evidence
    conditions: tuple[str, ...]
    weight: pl.Expr | None = None  # of a sample, up to 1
    limit: float = float("inf")  # a sample counts as no further than this from what is expected
    within: str = "road"  # position is learnt for each "road", or for each "line" of it
    least_reliability: float = 0  # for it to count in the score


speed, accel, gap, closing = pl.col("speed_mps"), pl.col("accel_mps2"), pl.col("gap_m"), pl.col("closing_mps")
# Tracking noise outlasts the smoothing window, so intensities are taken from acceleration sustained for 2.5 s.
sustained = accel.rolling_mean(5, min_samples=1, center=True).over("track")
ambient_speed = pl.coalesce("traffic_speed_mps", speed)
moving = speed >= MOVING_MPS

# After a change of leader, the gap is the one the driver was handed, and only slowly becomes the one they want.
settled = (pl.col("behind_leader_s") / SETTLING_S).clip(0.05, 1).fill_null(1)
in_lane = pl.when("crossing").then(0.2).otherwise(1)  # between lanes, a driver minds two leaders
caught_up = 1 / (1 + (closing.fill_null(0).clip(0) / 2) ** 2)  # a gap that is closing fast is not yet the chosen one
rolling = (speed / MOVING_MPS).clip(0.01, 1)  # the gap at a red light is chosen once, however long the wait
# The two terms that hold a driver back in the Intelligent Driver Model. Near the speed of free flow, everybody's gap
# grows whatever their taste, and the second term allows for that.
free_speed = pl.col("free_speed_mps")
freedom = (speed / free_speed) ** 4
closeness = (((3 + speed) / (gap + 1)) ** 2 + freedom).log() / 2
# The fourth difference of position passes swings of five to ten seconds, which are the driver's own. Tracking noise is
# quicker, and the traffic's waves are slower.
swing = pl.when(pl.col("track").shift(2 * SWING_SAMPLES) == pl.col("track").shift(-2 * SWING_SAMPLES)).then(
    sum(
        factor * pl.col("position_m").shift(step * SWING_SAMPLES)
        for step, factor in enumerate((1, -4, 6, -4, 1), start=-2)
    )
)
near_provocation = pl.col("provoked").cast(pl.UInt8).rolling_max(2 * SWING_SAMPLES + 1, center=True) > 0
# Habits of speed and lane show by the metre, and a minute in a queue shows little of them.
under_way = (speed / 15).clip(0.05, 1)

CONDITIONS = {
    "speed": speed,
    "constrained_speed": pl.min_horizontal(speed, 0.7 * free_speed),
    "ambient_speed": ambient_speed,
    "passage_speed": ambient_speed.cast(pl.Float64).mean().over("vehicle"),
    "traffic_speed": pl.col("traffic_speed_mps"),
    "density": pl.col("density_per_km"),
    "closing": closing,
    "leader_accel": pl.col("leader_accel_mps2"),
    "closeness": closeness,
    "position_m": pl.col("position_m"),
    "lane": pl.col("lane"),
}
_ROAD = ("position_m", "lane")
_FOLLOWING = ("speed", "closing", "leader_accel", "position_m")

TRAITS = (
    Trait(
        "close_following",
        "Close following",
        1,
        "keeps a shorter gap for the speed",
        "keeps a longer gap for the speed",
        ("close follower", "distant follower"),
        closeness,
        # Not the closing speed: it is a consequence of the gap that the driver keeps.
        ("constrained_speed", "ambient_speed", "road"),
        weight=settled * in_lane * caught_up * rolling,
        limit=0.7,
    ),
    Trait(
        "acceleration_intensity",
        "Acceleration intensity",
        1,
        "speeds up harder",
        "speeds up more gently",
        ("brisk starter", "gentle starter"),
        pl.when(moving & (sustained > 0)).then(sustained.clip(None, 3)),
        _FOLLOWING,
        weight=under_way,
    ),
    Trait(
        "braking_intensity",
        "Braking intensity",
        1,
        "brakes harder when nobody forces it",
        "brakes more gently",
        ("hard braker", "gentle braker"),
        pl.when(moving & (sustained < 0) & ~pl.col("provoked")).then(-sustained.clip(-3)),
        _FOLLOWING,
        weight=under_way,
    ),
    Trait(
        "relative_speed",
        "Speed against neighbours",
        1,
        "gains more on the surrounding traffic",
        "gains less on the surrounding traffic",
        ("fast mover", "slow mover"),
        # In a queue, a driver has the speed of their lane. Only near free flow do they choose it.
        freedom - (pl.col("traffic_speed_mps") / free_speed) ** 4,
        ("traffic_speed", *_ROAD),
        weight=under_way,
        limit=0.4,  # a fourth power runs away on a faster road
    ),
    Trait(
        "lane_changing",
        "Chosen lane changes",
        1,
        "changes lane more often",
        "changes lane less often",
        ("lane changer", "lane holder"),
        pl.when(moving).then("chosen_changes"),
        ("speed", "density", "position_m"),
        weight=under_way,
    ),
    Trait(
        "tight_merging",
        "Tight gaps accepted",
        1,
        "changes lane into smaller gaps",
        "changes lane into larger gaps",
        ("tight merger", "roomy merger"),
        -pl.col("accepted_gap_s").clip(0.1, 5).log(),
        ("speed", "density"),
    ),
    Trait(
        "unsteady_speed",
        "Unsteady speed",
        1,
        "surges and eases off more",
        "holds a steadier speed",
        ("restless", "steady"),
        pl.when(~near_provocation).then(swing.abs().sqrt()),
        _FOLLOWING,
        weight=under_way,
        least_reliability=0.2,  # below this it mostly repeats the noise of the two intensities
    ),
    Trait(
        "closing_in",
        "Closing in",
        0,
        "closes in on the vehicle ahead faster",
        "closes in on the vehicle ahead more slowly",
        ("fast closer", "slow closer"),
        pl.when(closing > 0).then(closing.clip(None, 9).sqrt()),
        ("speed", "closeness", *_ROAD),
        weight=settled * under_way,
    ),
    Trait(
        "lane_offset",
        "Place in the lane",
        0,
        "keeps further to the side of the lane where lateral position is higher (in NGSIM, the right)",
        "keeps further to the side of the lane where lateral position is lower (in NGSIM, the left)",
        None,
        pl.when(~pl.col("crossing")).then("offset_m"),
        ("position_m",),
        weight=under_way,
        limit=0.6,
        within="line",
    ),
    Trait(
        "lane_wandering",
        "Wandering in the lane",
        0,
        "moves about more within the lane",
        "holds a steadier line",
        ("wanderer", "line holder"),
        pl.when(moving & ~pl.col("crossing")).then(pl.col("lateral_speed_mps").abs().sqrt()),
        ("speed", *_ROAD),
        weight=under_way,
    ),
)
TRAIT_NAMES = [trait.name for trait in TRAITS]
